"""The receiver and the answers, for as long as a node runs."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from federation.errors import ConferraError
from federation.home import is_disk_full, remove
from federation.node.client import ShutOutError
from federation.node.pacs import journal, settings
from federation.node.pacs.delivery import Courier
from federation.node.pacs.quiet import without_its_words
from federation.node.pacs.receiver import Receiver
from federation.node.pacs.settings import Purpose
from federation.node.pacs.spool import Spool
from federation.node.state import NodeState

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.25
AFTER_TROUBLE_SECONDS = 5


@contextmanager
def serving_pacs() -> Iterator[None]:
    # It loads torch: late, so that the node's heartbeat does not wait, and before any of our threads.
    from federation.node.pacs.answering import Answerer
    from federation.node.pacs.live import held_models
    from federation.node.pacs.recalls import Recalls

    with journal.running_lock():
        spool, stopping = Spool(NodeState.load().secret), threading.Event()
        receiver, answerer = Receiver(spool), Answerer(spool)
        courier = Courier(spool, Recalls(spool).is_recalled)

        def answer() -> None:
            chosen = settings.load()
            answerer.follow(set(chosen.titles_for(Purpose.OPINION).values()))
            for folder in spool.complete_series(chosen.series_seconds):
                if not stopping.is_set():
                    answerer.answer(folder)

        threads = [
            threading.Thread(target=_repeat, args=(step, stopping), name="pacs", daemon=True)
            for step in (lambda: receiver.follow(settings.load()), answer, courier.deliver)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        except ShutOutError:
            # The node stops before it would next ask whether it may hold them.
            for folder in held_models():
                remove(folder)
            raise
        finally:
            stopping.set()
            for thread in threads:
                # What is cut short is still in the spool.
                thread.join(2)
            receiver.stop()


def _repeat(step: Callable[[], None], stopping: threading.Event) -> None:
    """No trouble here may stop training, and most of it passes."""
    last = ""
    while not stopping.is_set():
        try:
            step()
            trouble = ""
        except ConferraError as error:
            trouble = str(error)
        except Exception as error:
            trouble = "The disk is full." if is_disk_full(error) else without_its_words(error)
        if trouble and trouble != last:
            logger.warning("PACS: %s", trouble)
        last = trouble
        stopping.wait(AFTER_TROUBLE_SECONDS if trouble else TICK_SECONDS)
