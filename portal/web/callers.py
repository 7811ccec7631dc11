"""Who sent a request, from its headers alone. This sets the limits; views check an account again."""

from dataclasses import dataclass
from typing import Literal

from django.conf import settings
from django.http import parse_cookie

from portal.accounts.authentication import token_of
from portal.accounts.models import Role
from portal.accounts.sessions import user_of_session
from portal.hospitals.models import Node
from portal.hospitals.nodes import node_of
from portal.web.rates import network_of


@dataclass(frozen=True)
class Caller:
    kind: Literal["stranger", "account", "node"]
    #: What their requests are counted under.
    key: str
    is_clinician: bool = False
    node: Node | None = None


def identify(path: str, headers: dict[str, str], address: str) -> Caller:
    authorization = headers.get("authorization", "")
    if path.startswith("/node/"):
        if authorization and (node := node_of(authorization)):
            return Caller("node", str(node.hospital_id), node=node)
    else:
        token = token_of(authorization) if authorization else None
        session_key = parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME)
        if user := token.user if token else user_of_session(session_key):
            return Caller("account", str(user.id), user.role == Role.CLINICIAN)
    return Caller("stranger", network_of(address))
