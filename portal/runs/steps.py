"""A strategy's step as a phase's files, so that a run resumes after a restart."""

import shutil
from functools import lru_cache
from pathlib import Path

from federation.home import write_whole
from federation.messages import Layout, Tensors, digest_of, encode, layout_of, read_tensors
from federation.strategies.base import Memory, Request, Step
from federation.strategies.catalogue import PHASES
from portal.runs.models import Phase, Run


def write_step(phase: Phase, step: Step, *, same_backbone_as: Phase | None) -> None:
    """Write the step's files and fill in the phase, which the caller then saves."""
    phase.folder.mkdir(parents=True, exist_ok=True)
    phase.round, phase.name, phase.activity = step.round, step.request.name, step.request.activity
    request = encode(step.request.tensors())
    phase.request_digest = digest_of(request)
    write_whole(phase.request_file, request)
    write_whole(_memory_file(phase), encode(step.memory.tensors()))
    if same_backbone_as:
        phase.backbone_digest = same_backbone_as.backbone_digest
    else:
        backbone = encode(step.backbone)
        phase.backbone_digest = digest_of(backbone)
        write_whole(phase.backbone_file, backbone)


def read_step(phase: Phase) -> Step:
    memory = Memory.from_tensors(read_tensors(_memory_file(phase)))
    backbone: Tensors = read_tensors(phase.backbone_file)
    return Step(phase.round, _read_request(phase), backbone, memory)


def update_layout(phase: Phase) -> Layout:
    return _layout(phase, phase.request_digest)


@lru_cache(maxsize=16)
def _layout(phase: Phase, request_digest: str) -> Layout:
    return layout_of(_read_request(phase).blank(phase.run.plan).tensors())


def discard_spent_files(run: Run) -> None:
    """Updates can describe patients, so none outlives its phase."""
    phase = run.open_phase()
    if not run.is_active:
        shutil.rmtree(run.folder, ignore_errors=True)
    elif phase is not None:
        for path in set(run.folder.iterdir()) - {phase.folder, phase.backbone_file}:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()


def _read_request(phase: Phase) -> Request:
    return PHASES[phase.name].from_tensors(read_tensors(phase.request_file))


def _memory_file(phase: Phase) -> Path:
    return phase.folder / "memory"
