"""How a node gets models outside a run."""

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import get_object_or_404
from pydantic import TypeAdapter

from federation.messages import digest_of, encode
from federation.methods import ArchitectureName
from federation.models.bundle import CARD_FILE, WEIGHTS_FILE
from federation.models.pretrained import pretrained_weights
from federation.protocol import DIGEST_HEADER
from portal.audit.log import record
from portal.audit.models import Action
from portal.hospitals.models import Node
from portal.hospitals.node_api import node_endpoint
from portal.registry.downloads import withholding
from portal.registry.models import ModelVersion, Task
from portal.web.errors import ConflictError
from portal.web.files import stream_file


@node_endpoint("GET")
def pretrained(request: HttpRequest, node: Node, architecture: str) -> HttpResponse:
    """Public weights, in the very bytes that a run sends."""
    weights = encode(pretrained_weights(TypeAdapter(ArchitectureName).validate_python(architecture)))
    return HttpResponse(weights, "application/octet-stream", headers={DIGEST_HEADER: digest_of(weights)})


@node_endpoint("GET")
def live_version(request: HttpRequest, node: Node, task: str) -> JsonResponse:
    return JsonResponse({"version": _released(node, task).id})


@node_endpoint("GET")
def card_file(request: HttpRequest, node: Node, task: str) -> HttpResponseBase:
    return stream_file(_released(node, task).folder / CARD_FILE)


@node_endpoint("GET")
def weights_file(request: HttpRequest, node: Node, task: str) -> HttpResponseBase:
    version = _released(node, task)
    record(request, Action.EXPORTED, version, f"weights to the node of {node.hospital}", actor="(node)")
    return stream_file(version.folder / WEIGHTS_FILE)


def _released(node: Node, task: str) -> ModelVersion:
    """The messages end up in a report in the hospital's PACS, so they name no other hospital."""
    version = get_object_or_404(Task, name=task).live_for(node.hospital)
    if version is None:
        raise ConflictError("This task has no live model.")
    if withholding(version):
        raise ConflictError("Not every hospital that helped to train the live model allows its download.")
    return version
