"""The node's work loop: ask, compute, send."""

import logging
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import torch

from federation.errors import ConferraError
from federation.home import home, is_disk_full, remove, write_whole
from federation.messages import digest_of, encode, read_tensors
from federation.methods import ArchitectureName
from federation.node.cache import Cache
from federation.node.client import Hub, HubUnreachableError, ShutOutError, WorkRefusedError
from federation.node.keep import Keep
from federation.node.link import Link
from federation.node.participant import Participant, Premises, read_request
from federation.node.samples import Sample, TrainingSet, read_folder
from federation.node.sent import Contents
from federation.node.site import GlobalBackbone
from federation.node.state import NodeState, open_ledger, report_file
from federation.privacy.identity import Identity
from federation.progress import Progress
from federation.protocol import Problem, RefusalError, Work
from federation.strategies.catalogue import PHASES

logger = logging.getLogger(__name__)

#: Catches any nudge that a socket lost.
SLOW_POLL_SECONDS = 30
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.1, 2


class WorkLoop:
    def __init__(self, hub: Hub, link: Link) -> None:
        self._hub, self._link = hub, link
        self._cache = Cache(home("node") / "cache.sqlite3")
        self._participant = Participant(Identity(NodeState.load().secret), open_ledger())
        self._training_sets: dict[int, TrainingSet] = {}
        self._backbones: dict[tuple[int, str], GlobalBackbone] = {}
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
                time.sleep(retry_seconds)
                retry_seconds = min(2 * retry_seconds, LONGEST_RETRY_SECONDS)
                continue
            if trouble:
                logger.info("Working again.")
                trouble, retry_seconds = "", FIRST_RETRY_SECONDS
            if not busy:
                self._link.report("")
                self._link.news.wait(SLOW_POLL_SECONDS)

    def _work_once(self) -> bool:
        awaited = self._hub.work()
        self._empty_outbox(keep={str(work.assignment) for work in awaited})
        work = next((work for work in awaited if not work.paused), None)
        if work is None:
            return False
        try:
            self._do(work)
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
        return True

    def _empty_outbox(self, keep: Collection[str] = ()) -> None:
        for stored in self._outbox.iterdir():
            if stored.stem not in keep:
                stored.unlink()

    def _do(self, work: Work) -> None:
        update = self._outbox / f"{work.assignment}.update"
        figures = update.with_suffix(".figures")
        # A retry, even after a restart, sends the stored bytes and never a second computation.
        if not update.exists():
            self._compute(work, update, figures)
        self._link.report("Sending the update")
        self._hub.send_update(work, update, figures.read_text())
        logger.info(
            "Run %s, round %s: sent %s (%s bytes).",
            work.run,
            work.round,
            work.phase,
            f"{update.stat().st_size:,}",
        )

    def _compute(self, work: Work, update_file: Path, figures_file: Path) -> None:
        def progress(activity: str, done: int, total: int) -> None:
            self._link.report(activity, done, total)
            if self._link.news.is_set():
                self._link.news.clear()
                # An outage is no reason to stop; only the hub's word is.
                with suppress(HubUnreachableError):
                    if all(other.assignment != work.assignment for other in self._hub.work()):
                        raise WorkRefusedError("The work was withdrawn.")

        def samples() -> list[Sample]:
            if work.run not in self._training_sets:
                self._training_sets = {work.run: self._read_folder(work, progress)}
            return self._training_sets[work.run].samples

        request_file = update_file.with_suffix(".request")
        self._hub.download(work, "request", work.request, request_file)
        call, question = read_request(request_file, work.phase)
        progress(PHASES[work.phase].activity, 0, 1)
        permissions = NodeState.load().permissions_for(work.plan.task.name)
        here = Premises(
            work.plan,
            permissions,
            samples,
            lambda: self._backbone(work, work.plan.architecture, work.backbone),
            self._cache,
            progress,
            self._keep(work),
            lambda name: self._backbone(work, name, work.pretrained[name]),
        )
        tensors, figures = self._participant.answer(call, question, here)
        write_whole(figures_file, figures.model_dump_json().encode() if figures else b"")
        contents = Contents(
            stage=call.stage, tensors={name: list(each.shape) for name, each in tensors.items()}
        )
        write_whole(Contents.file_beside(update_file), contents.model_dump_json().encode())
        write_whole(update_file, encode(tensors))

    def _read_folder(self, work: Work, progress: Progress) -> TrainingSet:
        task = work.plan.task
        folder = NodeState.load().folders.get(task.name)
        if folder is None:
            raise RefusalError(
                Problem.TASK_NOT_SERVED, f"Run: conferra-node add-task --task {task.name} --data DIR"
            )
        try:
            archive = read_folder(folder, task, self._cache, progress)
        except (WorkRefusedError, ShutOutError):
            raise
        except ConferraError as error:
            write_whole(report_file(task.name), f"{error}\n".encode(errors="replace"))
            raise RefusalError(Problem.NO_IMAGES, Problem.NO_IMAGES) from error
        write_whole(report_file(task.name), archive.report().encode(errors="replace"))
        if archive.skipped:
            logger.warning("%s files were skipped; `conferra-node status` lists them.", len(archive.skipped))
        if archive.notes:
            logger.warning(
                "%s values or box files are unreadable; `conferra-node status` lists them.",
                len(archive.notes),
            )
        return archive

    def _keep(self, work: Work) -> Keep:
        """A task has one run at a time, so what its earlier runs kept is spent."""
        runs = home("node", "keep", work.plan.task.name)
        # A run's number means something only to the hub that gave it.
        folder = runs / f"{work.run}-{digest_of(NodeState.load().credential.encode())[:12]}"
        for earlier in set(runs.iterdir()) - {folder}:
            remove(earlier)
        return Keep(folder)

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
            if not file.exists():
                for earlier in [] if is_pretrained else folder.iterdir():
                    earlier.unlink()
                self._link.report("Downloading the model")
                self._hub.download(work, f"backbones/{digest}", digest, file)
            self._backbones[work.run, digest] = GlobalBackbone.of(
                work.plan, name, read_tensors(file), digest if is_pretrained else None
            )
        return self._backbones[work.run, digest]
