"""Changing a password, and the one-time links that invite someone or reset one."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import views as auth
from django.contrib.auth.tokens import default_token_generator
from django.http import HttpRequest, HttpResponse
from django.urls import reverse, reverse_lazy
from django.utils.http import urlsafe_base64_encode

from portal.accounts import sso
from portal.accounts.models import User
from portal.audit.log import record
from portal.audit.models import Action
from portal.web.addresses import portal_address


def issue_link(request: HttpRequest, person: User) -> str:
    record(request, Action.ISSUED, person, f"login link for {person}")
    arguments = [urlsafe_base64_encode(str(person.pk).encode()), default_token_generator.make_token(person)]
    return portal_address(request) + reverse("set-password", args=arguments)


class ChangePassword(auth.PasswordChangeView):
    template_name = "accounts/password.html"
    success_url = reverse_lazy("account")

    def form_valid(self, form: Any) -> HttpResponse:
        _note_change(self.request, form.user)
        return super().form_valid(form)


class UseLink(auth.PasswordResetConfirmView):
    template_name = "accounts/password.html"
    success_url = reverse_lazy("login")

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(has_sso=bool(settings.OIDC), **kwargs)

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if "sso" in request.POST and self.user:
            return sso.connect(request, self.user, request.session[auth.INTERNAL_RESET_SESSION_TOKEN])
        return super().post(request, *args, **kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        _note_change(self.request, form.user)
        return super().form_valid(form)


def _note_change(request: HttpRequest, user: User) -> None:
    record(request, Action.CHANGED, user, "password", actor=user.username)
    messages.success(request, "Your password is set.")
