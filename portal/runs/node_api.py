"""How a node gets work and hands it in."""

from contextlib import suppress
from pathlib import Path
from uuid import UUID

from django.db.models import F
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import get_object_or_404
from pydantic import TypeAdapter

from federation.evaluation.own import OwnFigures
from federation.protocol import DIGEST_HEADER, FIGURES_HEADER, ActiveRun, Agenda, Digest, Failure, Work
from portal.hospitals.models import Node
from portal.hospitals.node_api import node_endpoint
from portal.runs import updates
from portal.runs.briefs import brief_of
from portal.runs.models import Assignment, Run
from portal.web.errors import ConflictError
from portal.web.files import stream_file
from portal.web.handler import refusal

_DIGEST = TypeAdapter(Digest)


@node_endpoint("GET")
def work(request: HttpRequest, node: Node) -> HttpResponse:
    active = {run.id: run for run in Run.objects.filter(hospitals=node.hospital_id, status__in=Run.ACTIVE)}
    awaited = Assignment.objects.filter(hospital=node.hospital_id, state=Assignment.State.AWAITED)
    work = []
    for assignment in awaited.select_related("phase").order_by("phase__run_id") if active else ():
        # If its files are gone, the phase has just closed.
        with suppress(FileNotFoundError):
            if run := active.get(assignment.phase.run_id):
                assignment.phase.run = run
                work.append(_work(assignment))
    runs = tuple(ActiveRun(run=run.id, started=run.created, plan=run.plan) for run in active.values())
    return HttpResponse(Agenda(runs=runs, work=tuple(work)).model_dump_json(), "application/json")


def _work(assignment: Assignment) -> Work:
    phase, run, brief = assignment.phase, assignment.phase.run, brief_of(assignment.phase)
    return Work(
        assignment=assignment.id,
        run=run.id,
        started=run.created,
        round=phase.round,
        phase=phase.name,
        plan=run.plan,
        paused=run.status == Run.Status.PAUSED,
        request=phase.request_digest,
        inline=brief.inline,
        offers=brief.offers_for(assignment.hospital_id),
        backbone=phase.backbone_digest,
        pretrained=run.pretrained,
    )


@node_endpoint("GET")
def request_file(request: HttpRequest, node: Node, assignment_id: UUID) -> HttpResponseBase:
    assignment = _own(node, assignment_id)
    return _send(assignment, assignment.phase.request_file)


@node_endpoint("GET")
def backbone_file(request: HttpRequest, node: Node, assignment_id: UUID, digest: str) -> HttpResponseBase:
    assignment = _own(node, assignment_id)
    return _send(assignment, assignment.phase.run.backbone_file(_DIGEST.validate_python(digest)))


@node_endpoint("PUT")
def update(request: HttpRequest, node: Node, assignment_id: UUID) -> JsonResponse:
    digest = _DIGEST.validate_python(request.headers.get(DIGEST_HEADER))
    own = request.headers.get(FIGURES_HEADER)
    try:
        updates.receive(
            _own(node, assignment_id),
            node,
            request.read,
            digest,
            OwnFigures.model_validate_json(own) if own else None,
        )
    except updates.DamagedInTransitError as error:
        return refusal(422, str(error))
    return JsonResponse({})


@node_endpoint("POST")
def failure(request: HttpRequest, node: Node, assignment_id: UUID) -> JsonResponse:
    updates.fail(_own(node, assignment_id), Failure.model_validate_json(request.body).problem)
    return JsonResponse({})


def _own(node: Node, assignment_id: UUID) -> Assignment:
    return get_object_or_404(node.hospital.assignments.select_related("phase__run"), id=assignment_id)


def _send(assignment: Assignment, file: Path) -> HttpResponseBase:
    with suppress(FileNotFoundError):
        if assignment.state == Assignment.State.AWAITED:
            response = stream_file(file)
            sent = F("bytes_sent") + int(response["Content-Length"])
            Run.objects.filter(id=assignment.phase.run_id).update(bytes_sent=sent)
            return response
    raise ConflictError("This work is no longer awaited.")
