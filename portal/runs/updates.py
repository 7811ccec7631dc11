"""Taking in what a node sends for its assignment."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from django.db import transaction
from django.db.models import F

from federation.calls import check_answer
from federation.errors import ConferraError
from federation.evaluation.figures import Figures
from federation.home import replacing
from federation.messages import layout_bytes, read_tensors
from portal.hospitals.nodes import DASHBOARDS
from portal.runs import engine, steps
from portal.runs.models import Assignment, Run
from portal.web.errors import ConflictError
from portal.web.files import CHUNK_BYTES
from portal.web.nudges import nudge

#: Room for the names and shapes at the head of a safetensors file.
HEADER_BYTES = 2**20


class DamagedInTransitError(ConferraError):
    """Sending the same bytes again may work."""


def receive(
    assignment: Assignment, read: Callable[[int], bytes], digest: str, figures: Figures | None
) -> None:
    if assignment.state == Assignment.State.RECEIVED and assignment.update_digest == digest:
        return
    if assignment.state != Assignment.State.AWAITED:
        raise _not_awaited()
    file = assignment.update_file(digest)
    try:
        call, layout = steps.expected_answer(assignment.phase, assignment.hospital_id)
        size = _store(read, file, digest, limit=layout_bytes(layout) + HEADER_BYTES)
        check_answer(call, layout, assignment.hospital_id, read_tensors(file))
    except FileNotFoundError:
        raise _not_awaited() from None
    except DamagedInTransitError:
        raise
    except ConferraError as error:
        file.unlink(missing_ok=True)
        fail(assignment, f"The update was rejected. {error}")
        raise
    with transaction.atomic():
        own = figures.model_dump() if figures else None
        if _settle(assignment, state=Assignment.State.RECEIVED, update_digest=digest, figures=own):
            Run.objects.filter(id=assignment.phase.run_id).update(bytes_received=F("bytes_received") + size)
        elif not Assignment.objects.filter(id=assignment.id, update_digest=digest).exists():
            raise _not_awaited()


def fail(assignment: Assignment, problem: str) -> None:
    _settle(assignment, state=Assignment.State.FAILED, problem=problem)


def _settle(assignment: Assignment, **fields: object) -> bool:
    settled = Assignment.objects.filter(id=assignment.id, state=Assignment.State.AWAITED).update(**fields)
    nudge(DASHBOARDS)
    engine.worker.wake()
    return bool(settled)


def _store(read: Callable[[int], bytes], path: Path, digest: str, limit: int) -> int:
    hasher = hashlib.sha256()
    with replacing(path) as file:
        while chunk := read(CHUNK_BYTES):
            hasher.update(chunk)
            file.write(chunk)
            if file.tell() > limit:
                raise ConferraError("It is larger than this phase's updates are.")
        if hasher.hexdigest() != digest:
            raise DamagedInTransitError("The update does not match its digest.")
        return file.tell()


def _not_awaited() -> ConflictError:
    return ConflictError(
        "This update is no longer awaited: the phase has closed, or already has one from here."
    )
