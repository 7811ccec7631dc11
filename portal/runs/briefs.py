"""What the web side needs of an open phase's files, worked out once for all of its nodes."""

import threading
from dataclasses import dataclass
from functools import lru_cache

from federation.calls import Call, Stage, answer_layout
from federation.messages import Layout
from federation.protocol import INLINE_BYTES
from federation.strategies.catalogue import PHASES
from portal.runs import steps
from portal.runs.models import Phase
from portal.storage import store

#: A phase's nodes all ask at once, and each would otherwise build a blank update of its own.
_one_at_a_time = threading.RLock()


@dataclass(frozen=True)
class Brief:
    call: Call
    #: The request itself, if it is small enough to go with the work.
    inline: bytes | None
    #: None if each hospital's update has its own.
    layout: Layout | None

    def offers_for(self, hospital: int) -> bytes:
        offers = self.call.offers_for(hospital)
        return b"" if offers is None else offers.numpy().tobytes()


def brief_of(phase: Phase) -> Brief:
    with _one_at_a_time:
        return _brief(phase, phase.request_digest)


def layout_for(phase: Phase, hospital: int) -> Layout:
    if (alike := brief_of(phase).layout) is not None:
        return alike
    with _one_at_a_time:
        question, call, kept = steps.read_asked(phase)
        return answer_layout(phase.run.plan, call, question, len(kept.offered), hospital)


@lru_cache(maxsize=8)
def _brief(phase: Phase, request_digest: str) -> Brief:
    question, call, kept = steps.read_asked(phase)
    stream, size = store().open(phase.request_file)
    with stream:
        inline = stream.read() if size <= INLINE_BYTES else None
    is_alike = phase.stage != Stage.PLAIN or PHASES[phase.name].summable
    layout = answer_layout(phase.run.plan, call, question, len(kept.offered), 0) if is_alike else None
    # A tensor that is not copied would keep a deleted file mapped.
    offers = None if call.offers is None else call.offers.clone()
    return Brief(call.model_copy(update={"offers": offers, "counted": None}), inline, layout)
