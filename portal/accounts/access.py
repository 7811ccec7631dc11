"""Who may use a page or an endpoint. Which rows they see is each model's `visible_to`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from portal.accounts.models import Role, User

View = Callable[..., HttpResponseBase]


def user_of(request: HttpRequest | Request) -> User:
    """The user of a request that has passed one of the checks below."""
    return cast(User, request.user)


def for_roles(*roles: Role) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @login_required
        @wraps(view)
        def checked(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            if user_of(request).role not in roles:
                raise PermissionDenied
            return view(request, **arguments)

        return checked

    return decorate


class _HasRole(BasePermission):
    readers: tuple[Role, ...]
    writers: tuple[Role, ...]

    def has_permission(self, request: Request, view: object) -> bool:
        roles = self.readers if request.method in SAFE_METHODS else self.writers
        return request.user.is_authenticated and user_of(request).role in roles


class IsAdmin(_HasRole):
    readers = writers = (Role.ADMIN,)


class IsClinician(_HasRole):
    readers = writers = (Role.CLINICIAN,)


class IsAdminOrOperator(_HasRole):
    readers = writers = (Role.ADMIN, Role.OPERATOR)


class AdminsWriteOthersRead(_HasRole):
    readers = tuple(Role)
    writers = (Role.ADMIN,)
