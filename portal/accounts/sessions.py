"""How long a login lasts. Its end is the session's stored expiry, so pages, REST and sockets agree on it."""

from collections.abc import Callable
from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.auth import SESSION_KEY, get_user
from django.contrib.sessions.backends.base import SessionBase
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from portal.accounts.models import User

#: Scripts send it with whatever they fetch, since they do so with nobody at the screen too.
BACKGROUND_HEADER = "X-Background"
_LATEST_END = "latest_end"
#: Each renewal is a database write.
_LEAST_GAIN = timedelta(seconds=10)

View = Callable[[HttpRequest], HttpResponse]


def begin(session: SessionBase) -> None:
    session.clear_expired()
    session[_LATEST_END] = (timezone.now() + timedelta(seconds=settings.SESSION_COOKIE_AGE)).isoformat()
    session.set_expiry(_end_if_idle(session))


def renew_on_activity(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if BACKGROUND_HEADER not in request.headers and _LATEST_END in request.session:
            end = _end_if_idle(request.session)
            if abs(end - request.session.get_expiry_date()) > _LEAST_GAIN:
                request.session.set_expiry(end)
        return response

    return middleware


def user_of_session(key: str | None) -> User | None:
    """Read afresh from the database, for code that runs outside Django's middleware."""
    request = HttpRequest()
    request.session = SessionStore(key)
    user = get_user(request)
    return user if isinstance(user, User) else None


def end_all(user: User) -> None:
    for session in Session.objects.all():
        if session.get_decoded().get(SESSION_KEY) == str(user.id):
            session.delete()


def _end_if_idle(session: SessionBase) -> datetime:
    idle_end = timezone.now() + timedelta(minutes=settings.IDLE_MINUTES)
    return min(idle_end, datetime.fromisoformat(session[_LATEST_END]))
