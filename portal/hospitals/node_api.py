"""The endpoints that only nodes call."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import Http404, HttpRequest, HttpResponseBase, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods
from pydantic import ValidationError

from federation.errors import ConferraError
from federation.protocol import VERSION, VERSION_HEADER, Enrolment, Heartbeat
from portal.audit.log import record
from portal.audit.models import Action
from portal.hospitals import nodes
from portal.hospitals.models import Node
from portal.registry.models import Task
from portal.web.errors import ConflictError
from portal.web.handler import refusal

View = Callable[..., HttpResponseBase]


def node_endpoint(method: str, *, enrolled: bool = True) -> Callable[[View], View]:
    """Checks the protocol version and the credential, and hands the view the node."""

    def decorate(view: View) -> View:
        @csrf_exempt
        @require_http_methods([method])
        @wraps(view)
        def checked(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            if (version := request.headers.get(VERSION_HEADER, "none")) != VERSION:
                return refusal(
                    426,
                    f"The hub speaks protocol {VERSION} and this node speaks {version[:10]}. "
                    "Install the same release of Conferra on both.",
                )
            if enrolled:
                arguments["node"] = _node_of(request)
                if arguments["node"] is None:
                    return refusal(
                        401, "This node's credential was revoked. Ask your admin for a new join code."
                    )
            try:
                return view(request, **arguments)
            except Http404 as error:
                return refusal(404, str(error))
            except ValidationError:
                return refusal(400, "The message is malformed.")
            except ConferraError as error:
                return refusal(409 if isinstance(error, ConflictError) else 400, str(error))

        return checked

    return decorate


def _node_of(request: HttpRequest) -> Node | None:
    """The server's guard has usually looked it up."""
    found: Node | None = getattr(request, "scope", {}).get("node")
    return found or nodes.node_of(request.headers.get("Authorization", ""))


@node_endpoint("POST", enrolled=False)
def enrol(request: HttpRequest) -> JsonResponse:
    hospital = nodes.enrol(enrolment := Enrolment.model_validate_json(request.body))
    record(request, Action.CREATED, hospital, f"node with key {enrolment.keys.fingerprint}", actor="(node)")
    return JsonResponse({"hospital": hospital.name})


@node_endpoint("POST")
def heartbeat(request: HttpRequest, node: Node) -> JsonResponse:
    nodes.record_heartbeat(node, Heartbeat.model_validate_json(request.body))
    return JsonResponse({})


@node_endpoint("GET")
def tasks(request: HttpRequest, node: Node) -> JsonResponse:
    return JsonResponse({task.name: task.definition for task in Task.objects.all()})
