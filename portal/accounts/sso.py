"""Single sign-on by OpenID Connect: the authorization code flow with PKCE, through Authlib.

The provider only says who someone is. An admin's link ties that identity to an account, so no claim
that a person can edit, such as an e-mail address, ever chooses one.
"""

import logging
from functools import cache
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.tokens import default_token_generator
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_GET, require_POST
from joserfc.errors import JoseError

from federation.errors import ConferraError
from portal.accounts.login import admit
from portal.accounts.models import User
from portal.audit.log import record
from portal.audit.models import Action
from portal.environment import Provider
from portal.web.addresses import portal_address

logger = logging.getLogger(__name__)

_PURPOSE = "sso_purpose"
# The errors of `requests` are OSErrors, and an answer that is not JSON is a ValueError.
_PROVIDER_ERRORS = (AuthlibBaseError, JoseError, OSError, ValueError, KeyError)


@require_POST
def start(request: HttpRequest) -> HttpResponse:
    destination = request.POST.get("next", "")
    if not (destination.startswith("/") and url_has_allowed_host_and_scheme(destination, None)):
        destination = reverse("home")
    return _leave_for_provider(request, {"destination": destination})


def connect(request: HttpRequest, user: User, link_token: str) -> HttpResponse:
    """For the holder of an admin's link, in place of choosing a password."""
    return _leave_for_provider(
        request, {"destination": reverse("home"), "user": user.id, "token": link_token}
    )


@require_GET
def finish(request: HttpRequest) -> HttpResponse:
    client, purpose = _client(_provider()), request.session.pop(_PURPOSE, {})
    try:
        if not purpose or purpose["state"] != request.GET.get("state"):
            raise ConferraError("This single sign-on was not begun here, or has expired. Try again.")
        identity = _identity(request, client)
        user = _tie(request, identity, purpose) if "user" in purpose else _owner(identity)
    except ConferraError as error:
        messages.error(request, str(error))
        return redirect("login")
    return admit(request, user, purpose["destination"])


def _provider() -> Provider:
    if settings.OIDC is None:
        raise Http404
    return settings.OIDC


@cache
def _client(provider: Provider) -> Any:
    return OAuth().register(
        "sso",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid", "code_challenge_method": "S256", "default_timeout": 10},
    )


def _leave_for_provider(request: HttpRequest, purpose: dict[str, Any]) -> HttpResponse:
    client, way_back = _client(_provider()), portal_address(request) + reverse("finish-sso")
    try:
        departure = client.create_authorization_url(way_back)
    except _PROVIDER_ERRORS:
        logger.exception("The single sign-on provider cannot be reached.")
        messages.error(request, "The single sign-on provider cannot be reached. Try again later.")
        return redirect("login")
    client.save_authorize_data(request, redirect_uri=way_back, **departure)
    request.session[_PURPOSE] = purpose | {"state": departure["state"]}
    # The content security policy forbids a form to redirect to another site, so a page stands between.
    response = render(request, "accounts/sso.html", {"address": departure["url"]})
    response["Refresh"] = f"0; url={departure['url']}"
    return response


def _identity(request: HttpRequest, client: Any) -> str:
    provider = _provider()
    expected = {"iss": {"values": [provider.issuer]}, "aud": {"values": [provider.client_id]}}
    try:
        subject = client.authorize_access_token(request, claims_options=expected)["userinfo"]["sub"]
    except _PROVIDER_ERRORS:
        logger.exception("A single sign-on failed.")
        raise ConferraError("The provider did not confirm who you are. Try again.") from None
    return f"{provider.issuer} {subject}"


def _owner(identity: str) -> User:
    if user := User.objects.filter(sso_identity=identity, is_active=True).first():
        return user
    raise ConferraError("No active account here uses that sign-on. Ask your admin for a link.")


@transaction.atomic
def _tie(request: HttpRequest, identity: str, purpose: dict[str, Any]) -> User:
    user = User.objects.filter(id=purpose["user"], is_active=True).first()
    if user is None or not default_token_generator.check_token(user, purpose["token"]):
        raise ConferraError("The link has expired or was already used. Ask your admin for a new one.")
    if User.objects.filter(sso_identity=identity).exclude(id=user.id).exists():
        raise ConferraError("Another account here already uses that sign-on.")
    user.sso_identity = identity
    # This spends the link, and leaves no way in for someone whom the provider has dropped.
    user.set_unusable_password()
    user.save()
    record(request, Action.CHANGED, user, "single sign-on", actor=user.username)
    return user
