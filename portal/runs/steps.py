"""An exchange as a phase's files, so that a run resumes after a restart.

Files are named by their contents, so a worker that loses the race to open a phase overwrites nothing.
"""

from collections.abc import Callable
from pathlib import Path

from federation.calls import Call
from federation.coordinator import Exchange, Kept
from federation.messages import (
    Message,
    Tensors,
    digest_of,
    digest_of_tensors,
    encode,
    packed,
    part_of,
    pieces_of,
    read_tensors,
)
from federation.strategies.base import Held, Question, Request, Step
from federation.strategies.catalogue import PHASES, strategy_for
from portal.runs.models import Phase, Run
from portal.storage import store


class _AllHeld(Message):
    by_name: dict[str, Held]


def write_exchange(phase: Phase, exchange: Exchange, before: tuple[Phase, Step] | None) -> int:
    """Write what is new since `before`, and fill in the phase for the caller to save.

    Gives the size of the request.
    """
    step, call, question, run = exchange.step, exchange.call, exchange.question, phase.run
    phase.round, phase.stage, phase.step = step.round, call.stage, step.request.name
    phase.name, phase.activity = question.name, question.activity
    # Each node gets its own part of the offers with its work.
    common = call.model_copy(update={"offers": None}).tensors()
    request = encode(packed(call=common, question=question.tensors() if call.needs_images else {}))
    phase.request_digest = digest_of(request)
    store().write(phase.request_file, request)
    state = packed(
        kept=exchange.kept.tensors(),
        roll_call={} if isinstance(question, Request) else question.tensors(),
        call={} if call.offers is None else {"offers": call.offers},
    )
    _write(phase.state_file, state)
    if before and before[1] is step:
        phase.step_digest = before[0].step_digest
    else:
        held = _AllHeld(by_name=step.held).tensors()
        tensors = packed(request=step.request.tensors(), memory=step.memory.tensors(), held=held)
        phase.step_digest = _write_named(run.step_file, tensors)
    if before and before[1].backbone is step.backbone:
        phase.backbone_digest = before[0].backbone_digest
    else:
        phase.backbone_digest = write_backbone(run, step.backbone)
    return len(request)


def write_backbone(run: Run, tensors: Tensors) -> str:
    """After a request, which makes the run's folder."""
    return _write_named(run.backbone_file, tensors)


def _write_named(file_of: Callable[[str], Path], tensors: Tensors) -> str:
    if not store().exists(file := file_of(digest := digest_of_tensors(tensors))):
        _write(file, tensors)
    return digest


def _write(path: Path, tensors: Tensors) -> None:
    with store().writing(path) as file:
        file.writelines(pieces_of(tensors))


def read_exchange(phase: Phase) -> Exchange:
    stored = store().tensors(phase.step_file)
    request = _request(phase, stored)
    memory = strategy_for(phase.run.plan).memory.from_tensors(part_of(stored, "memory"))
    held = _AllHeld.from_tensors(part_of(stored, "held")).by_name
    step = Step(phase.round, request, read_tensors(store().cached(phase.backbone_file)), memory, held)
    return Exchange(step, *read_asked(phase, request))


def read_asked(phase: Phase, request: Request | None = None) -> tuple[Question, Call, Kept]:
    state, kind = store().tensors(phase.state_file), PHASES[phase.name]
    if issubclass(kind, Request):
        question: Question = request or _request(phase, store().tensors(phase.step_file))
    else:
        question = kind.from_tensors(part_of(state, "roll_call"))
    call = Call.from_tensors(part_of(store().tensors(phase.request_file), "call") | part_of(state, "call"))
    return question, call, Kept.from_tensors(part_of(state, "kept"))


def _request(phase: Phase, stored: Tensors) -> Request:
    request = PHASES[phase.step].from_tensors(part_of(stored, "request"))
    assert isinstance(request, Request)
    return request


def discard_spent_files(run: Run) -> None:
    """Updates can describe patients, so none outlives its phase, nor does what a crash left half made.

    Under the run's lock, since a worker that holds it may be writing the next phase's files.
    """
    # Listed first: a lock that is lost meanwhile then costs its next holder none of their new files.
    stored = set(store().children(run.folder))
    run.refresh_from_db(fields=["status", "pretrained"])
    if not run.is_active:
        store().remove(run.folder)
    elif phase := run.open_phase():
        needed = {phase.folder, phase.step_file, phase.backbone_file}
        for path in stored - needed - set(map(run.backbone_file, run.pretrained.values())):
            store().remove(path)
