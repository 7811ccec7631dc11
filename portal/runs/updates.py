"""Taking in what a node sends for its assignment."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from django.db import transaction
from django.db.models import Exists, F, QuerySet

from federation.calls import check_answer
from federation.errors import ConferraError
from federation.evaluation.figures import Figures
from federation.messages import PIECE_BYTES, copy_hashed, layout_bytes, read_tensors
from portal.hospitals.models import Node
from portal.hospitals.nodes import DASHBOARDS
from portal.runs import briefs, engine
from portal.runs.models import Assignment, Phase, Run
from portal.storage import store
from portal.web.errors import ConflictError
from portal.web.nudges import nudge

#: Room for the names and shapes at the head of a safetensors file.
HEADER_BYTES = 2**20

#: A check maps its whole update, and memory must not grow with the number of nodes.
_checking = threading.Lock()


class DamagedInTransitError(ConferraError):
    """Sending the same bytes again may work."""


def receive(
    assignment: Assignment, node: Node, read: Callable[[int], bytes], digest: str, figures: Figures | None
) -> None:
    if assignment.state == Assignment.State.RECEIVED and assignment.update_digest == digest:
        return
    if assignment.state != Assignment.State.AWAITED:
        raise _not_awaited()
    try:
        size = _store(assignment, read, digest)
    except FileNotFoundError:
        # The phase has closed meanwhile, perhaps on this very update's twin.
        size = None
    except DamagedInTransitError:
        raise
    except ConferraError as error:
        fail(assignment, f"The update was rejected. {error}")
        raise
    is_counted = size is not None and _count(assignment, node, digest, size, figures)
    if not is_counted and not Assignment.objects.filter(id=assignment.id, update_digest=digest).exists():
        raise _not_awaited()
    _tell(assignment.phase)


@transaction.atomic
def _count(assignment: Assignment, node: Node, digest: str, size: int, figures: Figures | None) -> bool:
    # The run's row is locked first, as in the engine, so that the two cannot deadlock.
    Run.objects.filter(id=assignment.phase.run_id).update(bytes_received=F("bytes_received") + size)
    # The node may have been revoked during a long upload.
    awaited = _awaited(assignment).filter(Exists(Node.objects.filter(id=node.id)))
    own = figures.model_dump() if figures else None
    if awaited.update(state=Assignment.State.RECEIVED, update_digest=digest, figures=own):
        return True
    transaction.set_rollback(True)
    return False


def fail(assignment: Assignment, problem: str) -> None:
    _awaited(assignment).update(state=Assignment.State.FAILED, problem=problem)
    _tell(assignment.phase)


def _awaited(assignment: Assignment) -> QuerySet[Assignment]:
    return Assignment.objects.filter(id=assignment.id, state=Assignment.State.AWAITED)


def _tell(phase: Phase) -> None:
    """After the commit, so that of two last updates at least one sees the other."""
    nudge(DASHBOARDS)
    if not (phase.seconds_left and phase.assignments.filter(state=Assignment.State.AWAITED).exists()):
        engine.worker.wake()


def _store(assignment: Assignment, read: Callable[[int], bytes], digest: str) -> int:
    phase, hospital = assignment.phase, assignment.hospital_id
    call, layout = briefs.brief_of(phase).call, briefs.layout_for(phase, hospital)
    with store().writing(assignment.update_file(digest)) as file:
        if copy_hashed(_pieces(read, layout_bytes(layout) + HEADER_BYTES), file) != digest:
            raise DamagedInTransitError("The update does not match its digest.")
        file.flush()
        with _checking:
            check_answer(call, layout, hospital, read_tensors(Path(file.name)))
        return file.tell()


def _pieces(read: Callable[[int], bytes], room: int) -> Iterator[bytes]:
    while piece := read(PIECE_BYTES):
        if (room := room - len(piece)) < 0:
            raise ConferraError("It is larger than this phase's updates are.")
        yield piece


def _not_awaited() -> ConflictError:
    return ConflictError(
        "This update is no longer awaited: the phase has closed, or already has one from here."
    )
