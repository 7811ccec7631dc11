"""An exchange as a phase's files, so that a run resumes after a restart."""

from functools import lru_cache
from pathlib import Path

from federation.calls import Call, Stage, answer_layout
from federation.coordinator import Exchange, Kept
from federation.home import remove, write_whole
from federation.messages import Layout, Message, Tensors, digest_of, encode, pack, part_of, read_tensors
from federation.strategies.base import Held, Question, Request, Step
from federation.strategies.catalogue import PHASES, strategy_for
from portal.runs.models import Phase, Run


class _AllHeld(Message):
    by_name: dict[str, Held]


def write_exchange(phase: Phase, exchange: Exchange, *, same_backbone_as: Phase | None) -> None:
    """Write the exchange's files and fill in the phase, which the caller then saves."""
    step, call, question = exchange.step, exchange.call, exchange.question
    phase.folder.mkdir(parents=True, exist_ok=True)
    phase.round, phase.stage, phase.step = step.round, call.stage, step.request.name
    phase.name, phase.activity = question.name, question.activity
    request = pack(call=call.tensors(), question=question.tensors() if call.needs_images else {})
    phase.request_digest = digest_of(request)
    write_whole(phase.request_file, request)
    parts: dict[str, Message] = {
        "question": question,
        "request": step.request,
        "memory": step.memory,
        "kept": exchange.kept,
    }
    parts["held"] = _AllHeld(by_name=step.held)
    write_whole(_state_file(phase), pack(**{name: part.tensors() for name, part in parts.items()}))
    if same_backbone_as:
        phase.backbone_digest = same_backbone_as.backbone_digest
    else:
        phase.backbone_digest = write_backbone(phase.run, step.backbone)


def write_backbone(run: Run, tensors: Tensors) -> str:
    backbone = encode(tensors)
    file = run.backbone_file(digest := digest_of(backbone))
    file.parent.mkdir(parents=True, exist_ok=True)
    if not file.exists():
        write_whole(file, backbone)
    return digest


def read_exchange(phase: Phase) -> Exchange:
    state = read_tensors(_state_file(phase))
    request = PHASES[phase.step].from_tensors(part_of(state, "request"))
    assert isinstance(request, Request)
    memory = strategy_for(phase.run.plan).memory.from_tensors(part_of(state, "memory"))
    held = _AllHeld.from_tensors(part_of(state, "held")).by_name
    step = Step(phase.round, request, read_tensors(phase.backbone_file), memory, held)
    return Exchange(step, *_asked(phase, state))


def _asked(phase: Phase, state: Tensors) -> tuple[Question, Call, Kept]:
    return (
        PHASES[phase.name].from_tensors(part_of(state, "question")),
        Call.from_tensors(part_of(read_tensors(phase.request_file), "call")),
        Kept.from_tensors(part_of(state, "kept")),
    )


def expected_answer(phase: Phase, hospital: int) -> tuple[Call, Layout]:
    # Summable updates all have one layout.
    is_alike = phase.stage != Stage.PLAIN or PHASES[phase.name].summable
    return _expected_answer(phase, phase.request_digest, 0 if is_alike else hospital)


@lru_cache(maxsize=16)
def _expected_answer(phase: Phase, request_digest: str, hospital: int) -> tuple[Call, Layout]:
    question, call, kept = _asked(phase, read_tensors(_state_file(phase)))
    layout = answer_layout(phase.run.plan, call, question, len(kept.offered), hospital)
    # Without its tensors, which would keep a deleted file mapped.
    return call.model_copy(update={"offers": None, "counted": None}), layout


def discard_spent_files(run: Run) -> None:
    """Updates can describe patients, so none outlives its phase."""
    phase = run.open_phase()
    if not run.is_active:
        remove(run.folder)
    elif phase is not None:
        needed = {phase.folder, phase.backbone_file, *map(run.backbone_file, run.pretrained.values())}
        for path in set(run.folder.iterdir()) - needed:
            remove(path)


def _state_file(phase: Phase) -> Path:
    return phase.folder / "state"
