"""The node's work loop: ask, compute, send."""

import logging
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

import torch

from federation.home import home, is_disk_full, remove, write_whole
from federation.messages import Tensors, read_tensors, write_tensors
from federation.methods import ArchitectureName
from federation.models.deltas import Delta
from federation.node import approvals, definitions
from federation.node.approvals import Standing
from federation.node.cache import Cache
from federation.node.client import Hub, HubUnreachableError, ShutOutError, WorkRefusedError
from federation.node.keep import Keep
from federation.node.link import Link
from federation.node.outflows import phases_of
from federation.node.participant import Participant, Premises, read_request
from federation.node.run_images import RunImages
from federation.node.samples import Sample
from federation.node.sent import Contents
from federation.node.site import GlobalBackbone
from federation.node.sizes import sizes_of
from federation.node.state import NodeState, open_ledger
from federation.privacy.identity import Identity
from federation.protocol import Agenda, Problem, RefusalError, Work
from federation.strategies.catalogue import PHASES

logger = logging.getLogger(__name__)

#: Catches any nudge that a socket lost.
SLOW_POLL_SECONDS = 30
#: An admin may have changed a task's protocol.
TASKS_SECONDS = 300
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.1, 2


class _ConsentEndedError(WorkRefusedError):
    """The operator's mind changed while the work was under way."""


@dataclass(frozen=True)
class _Begun:
    """What a run has at this node."""

    images: RunImages
    keep: Keep


class WorkLoop:
    def __init__(self, hub: Hub, link: Link, identity: Identity) -> None:
        self._hub, self._link = hub, link
        self._cache = Cache(home("node") / "cache.sqlite3")
        self._participant = Participant(identity, open_ledger())
        #: Both by `approvals.key_of`.
        self._begun: dict[str, _Begun] = {}
        self._announced: set[str] = set()
        self._backbones: dict[tuple[int, str], GlobalBackbone] = {}
        self._awaited: set[UUID] = set()
        self._tasks_due = 0.0
        self._outbox = home("node", "outbox")

    def run(self) -> None:
        """Returns only by raising, when the hub shuts this node out."""
        trouble, retry_seconds = "", FIRST_RETRY_SECONDS
        while True:
            self._link.news.clear()
            try:
                busy = self._work_once()
            except ShutOutError:
                self._empty_outbox()
                raise
            except Exception as error:
                # Neither is a failure: if it is mended before the deadline, the run loses nothing.
                if is_disk_full(error):
                    self._link.report("Waiting for disk space")
                    reason = "The disk is full."
                elif isinstance(error, HubUnreachableError | WorkRefusedError):
                    reason = str(error)
                else:
                    raise
                if reason != trouble:
                    logger.warning("%s Trying again.", trouble := reason)
                self._link.note(trouble=reason)
                time.sleep(retry_seconds)
                retry_seconds = min(2 * retry_seconds, LONGEST_RETRY_SECONDS)
                continue
            if trouble:
                logger.info("Working again.")
                trouble, retry_seconds = "", FIRST_RETRY_SECONDS
            if not busy:
                self._link.report("")
                self._link.note()
                self._link.news.wait(SLOW_POLL_SECONDS)

    def _hear(self, state: NodeState) -> Agenda:
        agenda = self._hub.agenda()
        active = {approvals.key_of(state, run): run for run in (*agenda.runs, *agenda.work)}
        approvals.note(state, list(active.values()), sizes_of)
        for key, run in active.items():
            if key not in self._announced and approvals.standing_of(state, run) is Standing.WAITING:
                logger.warning("Run %s waits for approval. See: conferra-node approve %s", run.run, run.run)
        if active.keys() - self._announced:
            # An admin who changes a protocol is likely to start a run next.
            self._tasks_due = 0.0
        self._announced, self._awaited = set(active), {work.assignment for work in agenda.work}
        self._begun = {key: begun for key, begun in self._begun.items() if key in active}
        numbers = {run.run for run in active.values()}
        self._backbones = {key: held for key, held in self._backbones.items() if key[0] in numbers}
        return agenda

    def _work_once(self) -> bool:
        awaited = self._hear(state := NodeState.load()).work
        if time.monotonic() > self._tasks_due:
            definitions.remember(self._hub.tasks().values())
            self._tasks_due = time.monotonic() + TASKS_SECONDS
        self._empty_outbox(keep={str(work.assignment) for work in awaited})
        for work in awaited:
            if not work.paused and (standing := approvals.standing_of(state, work)) is not Standing.WAITING:
                # The next phase brings a nudge, so only other work is a reason to ask at once.
                if self._attempt(work, state, standing) and self._awaited == {work.assignment}:
                    self._empty_outbox()
                    return False
                return True
        return False

    def _attempt(self, work: Work, state: NodeState, standing: Standing) -> bool:
        """Whether the hub has accepted an update."""
        self._link.note(work.run)
        try:
            _check_wanted(work, state, standing)
            self._do(work, state, standing)
            return True
        except _ConsentEndedError as error:
            logger.info("Run %s: %s", work.run, error)
        except (HubUnreachableError, ShutOutError):
            raise
        except WorkRefusedError as error:
            logger.warning("Run %s, %s: %s", work.run, work.phase, error)
            # Only takes effect if the hub still awaits the work, which would otherwise come back for ever.
            self._hub.report_failure(work, Problem.REFUSED)
        except RefusalError as error:
            logger.error("Run %s: %s", work.run, error)
            self._hub.report_failure(work, error.problem)
        except Exception as error:
            if is_disk_full(error):
                raise
            logger.exception("Run %s, %s failed.", work.run, work.phase)
            out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError)
            self._hub.report_failure(work, Problem.OUT_OF_MEMORY if out_of_memory else Problem.INTERNAL)
        return False

    def _empty_outbox(self, keep: Collection[str] = ()) -> None:
        for stored in self._outbox.iterdir():
            if stored.stem not in keep:
                stored.unlink()

    def _do(self, work: Work, state: NodeState, standing: Standing) -> None:
        update = self._outbox / f"{work.assignment}.update"
        beside, begun = Contents.file_beside(update), self._begin(work, state)
        # A retry, even after a restart, sends the stored bytes and never a second computation.
        if not (update.exists() and beside.exists()):
            try:
                self._compute(work, state, standing, begun, update)
            except Exception as error:
                # A withdrawal takes pictures from under a computation, which then fails in any way.
                if begun.images.drop_withdrawn():
                    self._backbones = {}
                    raise _withdrawn() from error
                raise
        elif begun.images.has_lost_any():
            raise _withdrawn()
        _check_consent_holds(work, NodeState.load(), standing)
        self._link.report("Sending the update")
        self._hub.send_update(work, update, Contents.model_validate_json(beside.read_bytes()))
        logger.info(
            "Run %s, round %s: sent %s (%s bytes).",
            work.run,
            work.round,
            work.phase,
            f"{update.stat().st_size:,}",
        )

    def _compute(self, work: Work, state: NodeState, standing: Standing, begun: _Begun, file: Path) -> None:
        task, unmasked = work.plan.task.name, {}

        def progress(activity: str, done: int, total: int) -> None:
            self._link.report(activity, done, total)
            if self._link.news.is_set():
                self._link.news.clear()
                # The nudge is spent, so unless the hub answers now, it must be asked again after this work.
                self._awaited = set()
                _check_consent_holds(work, now := NodeState.load(), standing)
                # An outage is no reason to stop; only the hub's word is.
                with suppress(HubUnreachableError):
                    if all(other.assignment != work.assignment for other in self._hear(now).work):
                        raise WorkRefusedError("The work was withdrawn.")

        def witness(samples: Sequence[Sample], update: Tensors) -> None:
            begun.images.record_use(samples)
            unmasked.update(_shapes(update))

        call, question = read_request(self._hub.request(work, file.with_suffix(".request")), work)
        progress(PHASES[work.phase].activity, 0, 1)
        permissions = state.permissions_for(task)
        if standing is Standing.APPROVED:
            permissions = permissions.model_copy(update={"unmasked": True})
        here = Premises(
            work.plan,
            permissions,
            lambda: begun.images.samples(state.folders.get(task), progress),
            lambda: self._global_backbone(work, question.backbone_delta if question else None),
            self._cache,
            progress,
            begun.keep,
            lambda name: self._backbone(work, name, work.pretrained[name]),
            witness,
        )
        tensors, figures = self._participant.answer(call, question, here)
        contents = Contents(
            stage=call.stage,
            tensors=unmasked or _shapes(tensors),
            digest=write_tensors(file, tensors),
            figures=figures.model_dump_json() if figures else "",
        )
        write_whole(Contents.file_beside(file), contents.model_dump_json().encode())

    def _begin(self, work: Work, state: NodeState) -> _Begun:
        if (key := approvals.key_of(state, work)) not in self._begun:
            # A task has one run at a time, so what its earlier runs kept is spent.
            runs = home("node", "keep", work.plan.task.name)
            folder = runs / f"{work.run}-{state.hub_key}"
            for earlier in set(runs.iterdir()) - {folder}:
                remove(earlier)
            self._begun[key] = _Begun(RunImages(work, state.url), Keep(folder))
        return self._begun[key]

    def _global_backbone(self, work: Work, delta: Delta | None) -> GlobalBackbone:
        name, key = work.plan.architecture, (work.run, work.backbone)
        if delta and key not in self._backbones:
            held = [each.module.state_dict() for each in reversed(self._backbones.values())]
            if tensors := delta.leading_to(work.backbone, held):
                self._backbones[key] = GlobalBackbone.of(work.plan, name, tensors, None)
        return self._backbone(work, name, work.backbone)

    def _backbone(self, work: Work, name: ArchitectureName, digest: str) -> GlobalBackbone:
        is_pretrained = digest == work.pretrained[name]
        self._backbones = {
            (run, held): backbone
            for (run, held), backbone in self._backbones.items()
            if run == work.run and (held == work.backbone or held in work.pretrained.values())
        }
        if (work.run, digest) not in self._backbones:
            folder = home("node", "backbones", "pretrained" if is_pretrained else "latest")
            file = folder / digest
            # Only pretrained weights are worth making durable, so only they are trusted when found.
            if not (is_pretrained and file.exists()):
                for earlier in [] if is_pretrained else folder.iterdir():
                    earlier.unlink()
                self._link.report("Downloading the model")
                self._hub.download(work, f"backbones/{digest}", digest, file, durable=is_pretrained)
            self._backbones[work.run, digest] = GlobalBackbone.of(
                work.plan, name, read_tensors(file), digest if is_pretrained else None
            )
        return self._backbones[work.run, digest]


def _check_wanted(work: Work, state: NodeState, standing: Standing) -> None:
    task = work.plan.task.name
    if task not in state.tasks:
        raise RefusalError(Problem.TASK_NOT_SERVED, f"Run: conferra-node add-task --task {task}")
    if standing is Standing.RULED_OUT:
        raise RefusalError(Problem.ONLY_PRIVATE, f"This node serves {task} only in private runs.")
    if standing is Standing.REFUSED:
        raise RefusalError(Problem.DECLINED, "The operator has refused it.")
    if work.phase not in phases_of(work.plan):
        raise RefusalError(Problem.UNSAFE, f"The phase {work.phase[:40]!r} does not belong in this run.")


def _check_consent_holds(work: Work, state: NodeState, before: Standing) -> None:
    if (now := approvals.standing_of(state, work)) not in (before, Standing.APPROVED):
        raise _ConsentEndedError(f"It is now {now}.")


def _withdrawn() -> RefusalError:
    return RefusalError(Problem.IMAGES_CHANGED, "A patient was withdrawn, so the update is not sent.")


def _shapes(tensors: Tensors) -> dict[str, list[int]]:
    return {name: list(tensor.shape) for name, tensor in tensors.items()}
