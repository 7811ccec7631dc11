from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from portal.accounts.models import ApiToken, User
from portal.accounts.secrets import bearer_fingerprint


def token_of(authorization: str) -> ApiToken | None:
    tokens = ApiToken.objects.select_related("user").filter(user__is_active=True)
    return tokens.filter(fingerprint=bearer_fingerprint(authorization)).first()


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, ApiToken] | None:
        authorization = request.headers.get("Authorization", "")
        if bearer_fingerprint(authorization) is None:
            return None
        if (token := token_of(authorization)) is None:
            raise AuthenticationFailed("The token is unknown or was revoked.")
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
