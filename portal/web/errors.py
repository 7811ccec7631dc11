"""A ConferraError's message reaches the user, by REST and on a page alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib import messages
from django.http import HttpRequest
from rest_framework.response import Response
from rest_framework.views import exception_handler

from federation.errors import ConferraError


class ConflictError(ConferraError):
    """The request is well formed, but the present state does not allow it."""


def explain_error(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, ConferraError):
        return Response({"detail": str(error)}, status=409 if isinstance(error, ConflictError) else 400)
    return exception_handler(error, context)


@contextmanager
def errors_as_messages(request: HttpRequest) -> Iterator[None]:
    try:
        yield
    except ConferraError as error:
        messages.error(request, str(error))
