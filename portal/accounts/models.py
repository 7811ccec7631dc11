import secrets

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.db.models.functions import Lower

from portal.accounts.secrets import fingerprint


class Role(models.TextChoices):
    ADMIN = "admin"
    CLINICIAN = "clinician"
    OPERATOR = "operator", "Hospital operator"


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(username__iexact=username)


class User(AbstractBaseUser):
    username = models.CharField(max_length=150, unique=True, validators=[UnicodeUsernameValidator()])
    role = models.CharField(max_length=16, choices=Role)
    hospital = models.ForeignKey(
        "hospitals.Hospital", models.PROTECT, null=True, blank=True, related_name="users"
    )
    is_active = models.BooleanField(default=True)
    #: The OpenID Connect issuer and subject, for an account that has no password.
    sso_identity = models.CharField(max_length=600, unique=True, null=True, blank=True)

    USERNAME_FIELD = "username"
    objects = UserManager()

    class Meta:
        ordering = ["username"]
        constraints = [
            models.CheckConstraint(
                name="only_admins_have_no_hospital",
                condition=models.Q(role=Role.ADMIN, hospital=None)
                | (~models.Q(role=Role.ADMIN) & models.Q(hospital__isnull=False)),
                violation_error_message="Clinicians and operators belong to a hospital; admins do not.",
            ),
            models.UniqueConstraint(
                Lower("username"),
                name="usernames_differ_beyond_case",
                violation_error_message="That username is taken.",
            ),
        ]

    def set_password(self, raw_password: str | None) -> None:
        """An account has one way in, so that a reset also shuts out whoever holds its single sign-on."""
        super().set_password(raw_password)
        self.sso_identity = None

    def reset_password(self) -> str:
        password = secrets.token_urlsafe(15)
        self.set_password(password)
        self.save()
        return password

    def issue_token(self, name: str) -> str:
        token = f"conferra_{secrets.token_urlsafe(32)}"
        self.tokens.create(name=name, fingerprint=fingerprint(token))
        return token


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=80)
    fingerprint = models.CharField(max_length=64, unique=True)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name
