from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from portal.accounts.models import ApiToken, User
from portal.accounts.secrets import bearer_fingerprint


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, ApiToken] | None:
        fingerprint = bearer_fingerprint(request.headers.get("Authorization", ""))
        if fingerprint is None:
            return None
        token = (
            ApiToken.objects.select_related("user")
            .filter(fingerprint=fingerprint, user__is_active=True)
            .first()
        )
        if token is None:
            raise AuthenticationFailed("The token is unknown or was revoked.")
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
