"""What follows from a login, a logout or a changed account, however it came about."""

from typing import Any

from django.contrib.auth.signals import user_logged_in, user_logged_out
from django.contrib.sessions.models import Session
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver
from django.http import HttpRequest

from portal.accounts import sessions
from portal.accounts.models import User
from portal.audit.log import record
from portal.audit.models import Action
from portal.web.nudges import nudge
from portal.web.sockets import session_group, user_group


@receiver(user_logged_in)
def _on_login(request: HttpRequest, user: User, **kwargs: Any) -> None:
    sessions.begin(request.session)
    record(request, Action.LOGGED_IN, user, actor=user.username)


@receiver(user_logged_out)
def _on_logout(request: HttpRequest, user: User | None, **kwargs: Any) -> None:
    if user:
        record(request, Action.LOGGED_OUT, user, actor=user.username)


@receiver(post_delete, sender=Session)
def _close_the_sessions_sockets(instance: Session, **kwargs: Any) -> None:
    nudge(session_group(instance.session_key))


@receiver(post_save, sender=User)
def _recheck_the_users_sockets(instance: User, **kwargs: Any) -> None:
    nudge(user_group(instance))
