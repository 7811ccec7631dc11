"""Everything that a working node runs."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from federation.errors import ConferraError
from federation.home import home, sole_use
from federation.node.client import Hub, ShutOutError
from federation.node.link import Link
from federation.node.state import NodeState, state_file, state_lock
from federation.privacy.identity import Identity
from federation.startup import skip_gpu_compiler

logger = logging.getLogger(__name__)

STANDBY_SECONDS = 2


@contextmanager
def sole_worker() -> Iterator[None]:
    with ExitStack() as stack:
        # Taking over clears away half-written files, which must not be another process's.
        with state_lock():
            stack.enter_context(sole_use(home("node"), "node"))
        yield


def work() -> None:
    """Returns only by raising."""
    with sole_worker():
        hub = Hub(state := NodeState.load())
        with Link(hub) as link:
            skip_gpu_compiler()
            from federation.node.archive.watching import watching_folders
            from federation.node.loop import WorkLoop
            from federation.node.pacs.service import serving_pacs
            from federation.node.upkeep import keeping_up

            with watching_folders(), keeping_up(), serving_pacs():
                logger.info("Waiting for work. Ctrl-C stops the node.")
                WorkLoop(hub, link, Identity(state.secret)).run()


def work_when_possible() -> None:
    """For the console: stands by while the node has not joined, is shut out or has another worker."""
    reason, shut_out = "", None
    while True:
        try:
            # Trying in vain would hold the lock that joining needs. Joining writes the state anew.
            state = NodeState.stored()
            if state and state.hospital and (written := state_file().stat().st_mtime_ns) != shut_out:
                work()
        except ConferraError as error:
            if isinstance(error, ShutOutError):
                shut_out = written
            if str(error) != reason:
                logger.info("%s", reason := str(error))
        time.sleep(STANDBY_SECONDS)
