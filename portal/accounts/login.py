"""Logging in: a password or single sign-on, and then a code for those who have turned that on."""

import time
from typing import Any

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_GET

from portal.accounts.models import User
from portal.accounts.throttle import WINDOW_MINUTES, LoginAttempt
from portal.accounts.totp import CodeForm, device_of
from portal.audit.log import record
from portal.audit.models import Action

SECONDS_TO_GIVE_A_CODE = 300
_AWAITING_CODE = "awaiting_code"


class ThrottledForm(AuthenticationForm):
    error_messages = {"invalid_login": "The username or the password is wrong."}
    request: HttpRequest

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        username = self.cleaned_data["username"]
        attempt = LoginAttempt(username, self.request.META["REMOTE_ADDR"])
        if not attempt.begin():
            raise ValidationError(
                f"Too many failed logins. Try again in {WINDOW_MINUTES} minutes.", "throttled"
            )
        try:
            super().clean()
        except ValidationError:
            attempt.fail()
            # What is not a username may be a password in the wrong field, so it is not recorded.
            if user := User.objects.filter(username__iexact=username).first():
                record(self.request, Action.FAILED_LOGIN, user, "password", actor=user.username)
            raise
        attempt.succeed()
        return self.cleaned_data


class PasswordLogin(LoginView):
    form_class = ThrottledForm
    template_name = "accounts/login.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(has_sso=bool(settings.OIDC), **kwargs)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        return admit(self.request, form.get_user(), self.get_success_url())

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        status = 429 if form.has_error("__all__", "throttled") else 200
        return self.render_to_response(self.get_context_data(form=form), status=status)


def admit(request: HttpRequest, user: User, destination: str) -> HttpResponse:
    """Log in a user who has passed the first step, or ask for their code."""
    if device_of(user) is None:
        auth.login(request, user)
        return redirect(destination)
    request.session.cycle_key()
    request.session[_AWAITING_CODE] = {
        "user": user.id,
        "password": user.get_session_auth_hash(),
        "until": time.time() + SECONDS_TO_GIVE_A_CODE,
        "destination": destination,
    }
    return redirect("login-code")


def code_page(request: HttpRequest) -> HttpResponse:
    user = _user_awaiting_code(request)
    if user is None or (device := device_of(user)) is None:
        messages.error(request, "That took too long. Log in again.")
        return redirect("login")
    form = CodeForm(device, request.POST or None)
    if form.is_valid():
        destination = request.session.pop(_AWAITING_CODE)["destination"]
        auth.login(request, user)
        return redirect(destination)
    if form.has_error("code", "wrong"):
        record(request, Action.FAILED_LOGIN, user, "code", actor=user.username)
    return render(request, "accounts/code.html", {"form": form})


@require_GET
def session_state(request: HttpRequest) -> HttpResponse:
    """Lets a page report activity, and learn that its login has ended."""
    return HttpResponse(status=204 if request.user.is_authenticated else 401)


def _user_awaiting_code(request: HttpRequest) -> User | None:
    awaiting = request.session.get(_AWAITING_CODE)
    if not awaiting or awaiting["until"] < time.time():
        return None
    user = User.objects.filter(id=awaiting["user"], is_active=True).first()
    return (
        user if user and constant_time_compare(user.get_session_auth_hash(), awaiting["password"]) else None
    )
