"""A node's answer to each call. Every privacy rule is enforced here, whatever the hub asks for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from federation.calls import SEALED, STAMP, Call, Stage, codec_for, offer_of
from federation.errors import ConferraError
from federation.evaluation.disclosed import own_figures
from federation.evaluation.figures import Figures
from federation.messages import Message, Tensors, digest_of, layout_of, part_of
from federation.methods import ArchitectureName
from federation.node.cache import Cache
from federation.node.keep import Keep
from federation.node.outflows import OUTFLOW_OF, Outflow, is_readable, phases_of
from federation.node.samples import Sample
from federation.node.site import GlobalBackbone, Site
from federation.plan import RunPlan
from federation.privacy.budget import Budget
from federation.privacy.identity import Identity
from federation.privacy.ledger import Entry, Ledger
from federation.privacy.masking import Session
from federation.privacy.pins import PinChecker
from federation.privacy.roll_call import Blinds, Releases, RollCall
from federation.progress import Progress
from federation.protocol import Permissions, Problem, RefusalError, Work
from federation.rounds import check_update
from federation.strategies.base import Question, Request
from federation.strategies.catalogue import PHASES


@dataclass(frozen=True)
class Premises:
    """What an answer may need. Images and weights are fetched only for the calls that use them."""

    plan: RunPlan
    permissions: Permissions
    samples: Callable[[], Sequence[Sample]]
    backbone: Callable[[], GlobalBackbone]
    cache: Cache
    progress: Progress
    keep: Keep
    pretrained: Callable[[ArchitectureName], GlobalBackbone]
    #: Is told the images behind an update, and the update before any mask. It may still refuse.
    witness: Callable[[Sequence[Sample], Tensors], None] = lambda samples, update: None


class Answer(NamedTuple):
    tensors: Tensors
    #: The hospital's own, if it may disclose them.
    figures: Figures | None = None


class Masked(Entry):
    """What a node sent under a session's masks, and on what terms the total may be read."""

    session: int
    digest: str
    is_roll_call: bool
    #: Exactly these hospitals must be in the total; None if any may drop out.
    hospitals: frozenset[int] | None


def read_request(request: Tensors, work: Work) -> tuple[Call, Question | None]:
    call = Call.from_tensors(part_of(request, "call"))
    if work.offers:
        rows = torch.frombuffer(bytearray(work.offers), dtype=torch.uint8).view(len(call.asked), -1)
        call = call.model_copy(update={"offers": rows})
    return call, PHASES[work.phase].from_tensors(part_of(request, "question")) if call.needs_images else None


class Participant:
    def __init__(self, identity: Identity, ledger: Ledger) -> None:
        self.identity, self._ledger, self._pins = identity, ledger, PinChecker(ledger)

    def answer(self, call: Call, question: Question | None, here: Premises) -> Answer:
        tensors, figures = self._answer(call, question, here)
        return Answer(tensors | {STAMP: call.stamp(self._hospital(call))}, figures)

    def _hospital(self, call: Call) -> int:
        for peer in call.peers:
            if peer.keys == self.identity.public:
                return peer.hospital
        raise RefusalError(Problem.UNSAFE, "The call is meant for an earlier node of this hospital.")

    def _answer(self, call: Call, question: Question | None, here: Premises) -> Answer:
        plan = here.plan
        if not here.permissions.unmasked and (plan.why_unmasked or call.stage is Stage.PLAIN):
            raise RefusalError(
                Problem.NEEDS_CONSENT,
                f"{plan.why_unmasked or 'The hub asks for an update without a mask.'} "
                "That needs the operator's approval.",
            )
        if question and not question.view.belongs_to(plan):
            raise RefusalError(
                Problem.UNSAFE, "The hub asks about a fold, finding or network that is not in the run's plan."
            )
        with self._ledger.transaction():
            budget, releases = Budget(self._ledger, plan, call.release), Releases(self._ledger, plan)
            budget.check(here.permissions)
        if question:
            _check_described(plan, question, call.stage)
        match call.stage, question:
            case Stage.OFFER, _:
                return self._offer(call, plan, releases)
            case Stage.REVEAL, _:
                return self._reveal(call, plan, releases, budget)
            case Stage.MASK, Question():
                return self._mask(call, question, here, releases, budget)
            case Stage.PLAIN, Request():
                return self._plain(call, question, here, releases, budget)
        raise RefusalError(Problem.UNSAFE, "The hub's call makes no sense.")

    def _offer(self, call: Call, plan: RunPlan, releases: Releases) -> Answer:
        session = Session.begin(call.session, call.peers, self.identity)
        with self._ledger.transaction():
            self._pins.check(call.peers)
            self._ledger.put(session, plan.task.name)
        return Answer(offer_of(session.offer(self.identity), releases.unmasked()))

    def _mask(
        self, call: Call, question: Question, here: Premises, releases: Releases, budget: Budget
    ) -> Answer:
        plan, session = here.plan, self._session(call, here.plan)
        masks, samples = session.masks(self.identity, call.offers_by_peer), here.samples()
        hospitals = frozenset(session.peers[position].hospital for position in call.asked)
        if isinstance(question, Request):
            with self._ledger.transaction():
                if plan.epsilon is None:
                    current = releases.settle(call.release, call.counted)
                    samples, hospitals = (
                        releases.samples_in(current.release, samples),
                        current.hospitals or hospitals,
                    )
                budget.reserve(question, call.session)
            # The others' noise is enough without this hospital's, so not even a peer can take it off.
            noise = 1 if question.tolerates_dropouts else (len(hospitals) - 1) ** -0.5
            update, figures = _respond(question, here, self._hospital(call), samples, noise)
        elif isinstance(question, RollCall) and plan.epsilon is None:
            with self._ledger.transaction():
                update, figures = releases.count(question, call.session, samples, session.blind), None
        else:
            raise RefusalError(Problem.UNSAFE, "A private run has no roll call.")
        codec = codec_for(plan, question, len(session.peers))
        try:
            sealed = codec.encode(update.tensors())
        except ConferraError as error:
            raise RefusalError(Problem.BAD_VALUES, str(error)) from error
        codec.mask(sealed, masks)
        masked = Masked(
            session=call.session,
            digest=digest_of(sealed.numpy().data),
            is_roll_call=isinstance(question, RollCall),
            hospitals=None if question.tolerates_dropouts else hospitals,
        )
        before = self._ledger.get(Masked, plan.task.name)
        if before and before.session == call.session and before != masked and plan.epsilon is None:
            raise RefusalError(
                Problem.UNSAFE, "A second update under the same masks would show their difference."
            )
        with self._ledger.transaction():
            self._ledger.put(session, plan.task.name)
            self._ledger.put(masked, plan.task.name)
        return Answer({SEALED: sealed}, figures)

    def _reveal(self, call: Call, plan: RunPlan, releases: Releases, budget: Budget) -> Answer:
        session, masked = self._session(call, plan), self._ledger.get(Masked, plan.task.name)
        shares = session.reveal(call.asked)
        hospitals = frozenset(session.peers[position].hospital for position in call.asked)
        if masked is None or masked.session != call.session or masked.hospitals not in (None, hospitals):
            raise RefusalError(Problem.UNSAFE, "The total is not of the hospitals that it was agreed for.")
        with self._ledger.transaction():
            self._ledger.put(session, plan.task.name)
            if masked.is_roll_call:
                self._ledger.put(Blinds(keys=session.blinds(), hospitals=hospitals), plan.task.name)
            elif plan.epsilon is None:
                releases.note_unmasking()
            budget.note_reading(call.session)
        return Answer({SEALED: shares})

    def _plain(
        self, call: Call, request: Request, here: Premises, releases: Releases, budget: Budget
    ) -> Answer:
        plan, samples = here.plan, here.samples()
        with self._ledger.transaction():
            if plan.epsilon is None:
                if plan.secure_aggregation and not request.summable:
                    current = releases.settle(call.release, call.counted)
                else:
                    current = releases.settle_alone(call.release, self._hospital(call), samples)
                samples = releases.samples_in(current.release, samples)
                releases.note_unmasking()
            budget.reserve(request, call.session)
            budget.note_reading(call.session)
        update, figures = _respond(request, here, self._hospital(call), samples, noise=1)
        return Answer(update.tensors(), figures)

    def _session(self, call: Call, plan: RunPlan) -> Session:
        session = self._ledger.get(Session, plan.task.name)
        if session is None or (session.id, session.peers) != (call.session, call.peers):
            raise RefusalError(Problem.UNSAFE, "This node made no offer in that session.")
        return session


def _check_described(plan: RunPlan, question: Question, stage: Stage) -> None:
    """Consent covers only what the run's description lists."""
    if question.name not in phases_of(plan):
        raise RefusalError(Problem.UNSAFE, f"The phase {question.name} does not belong in this run.")
    if stage is Stage.PLAIN and not is_readable(plan, OUTFLOW_OF[question.name]):
        raise RefusalError(Problem.UNSAFE, f"The hub asks for {question.name} without the planned mask.")
    # A hospital's own model is handed in after the last round.
    if getattr(question, "round", 0) > plan.rounds_a_pass + (question.name == "hand-in"):
        raise RefusalError(Problem.UNSAFE, "The hub asks for more rounds than the run's plan has.")


def _respond(
    request: Request, here: Premises, hospital: int, samples: Sequence[Sample], noise: float
) -> tuple[Message, Figures | None]:
    site = Site(
        here.plan,
        samples,
        here.backbone(),
        here.cache,
        here.progress,
        here.keep,
        here.pretrained,
        hospital,
        noise,
    )
    update = request.respond(request.view.of_site(site))
    tensors = update.tensors()
    try:
        check_update(tensors, layout_of(tensors))
    except ConferraError as error:
        raise RefusalError(Problem.BAD_VALUES, str(error)) from error
    here.witness(samples, tensors)
    # A private run has no such phase: exact figures would lie outside its budget.
    return update, own_figures(update) if OUTFLOW_OF[request.name] is Outflow.EVALUATION else None
