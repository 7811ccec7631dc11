"""An exchange as a phase's files, so that a run resumes after a restart."""

from functools import lru_cache
from pathlib import Path

from federation.calls import Call, answer_layout
from federation.coordinator import Exchange, Kept
from federation.home import remove, write_whole
from federation.messages import Layout, digest_of, encode, pack, part_of, read_tensors
from federation.strategies.base import Memory, Request, Step
from federation.strategies.catalogue import PHASES
from portal.runs.models import Phase, Run


def write_exchange(phase: Phase, exchange: Exchange, *, same_backbone_as: Phase | None) -> None:
    """Write the exchange's files and fill in the phase, which the caller then saves."""
    step, call, question = exchange.step, exchange.call, exchange.question
    phase.folder.mkdir(parents=True, exist_ok=True)
    phase.round, phase.stage, phase.step = step.round, call.stage, step.request.name
    phase.name, phase.activity = question.name, question.activity
    request = pack(call=call.tensors(), question=question.tensors() if call.needs_images else {})
    phase.request_digest = digest_of(request)
    write_whole(phase.request_file, request)
    parts = {"question": question, "request": step.request, "memory": step.memory, "kept": exchange.kept}
    write_whole(_state_file(phase), pack(**{name: part.tensors() for name, part in parts.items()}))
    if same_backbone_as:
        phase.backbone_digest = same_backbone_as.backbone_digest
    else:
        backbone = encode(step.backbone)
        phase.backbone_digest = digest_of(backbone)
        write_whole(phase.backbone_file, backbone)


def read_exchange(phase: Phase) -> Exchange:
    state = read_tensors(_state_file(phase))
    request = PHASES[phase.step].from_tensors(part_of(state, "request"))
    assert isinstance(request, Request)
    memory = Memory.from_tensors(part_of(state, "memory"))
    return Exchange(
        Step(phase.round, request, read_tensors(phase.backbone_file), memory),
        PHASES[phase.name].from_tensors(part_of(state, "question")),
        Call.from_tensors(part_of(read_tensors(phase.request_file), "call")),
        Kept.from_tensors(part_of(state, "kept")),
    )


def expected_answer(phase: Phase) -> tuple[Call, Layout]:
    return _expected_answer(phase, phase.request_digest)


@lru_cache(maxsize=16)
def _expected_answer(phase: Phase, request_digest: str) -> tuple[Call, Layout]:
    exchange = read_exchange(phase)
    layout = answer_layout(phase.run.plan, exchange.call, exchange.question, len(exchange.kept.offered))
    # Without its tensors, which would keep a deleted file mapped.
    return exchange.call.model_copy(update={"offers": None, "counted": None}), layout


def discard_spent_files(run: Run) -> None:
    """Updates can describe patients, so none outlives its phase."""
    phase = run.open_phase()
    if not run.is_active:
        remove(run.folder)
    elif phase is not None:
        for path in set(run.folder.iterdir()) - {phase.folder, phase.backbone_file}:
            remove(path)


def _state_file(phase: Phase) -> Path:
    return phase.folder / "state"
