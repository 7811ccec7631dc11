import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

#: Unwinding can block, on a log pipe that nobody reads or on a thread that waits for a service.
PATIENCE_SECONDS = 20


@contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C, SIGTERM and a closed terminal all unwind the block and end the process with success."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if number := getattr(signal, name, None):
            signal.signal(number, _interrupt_once)
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped.", flush=True)
        sys.stderr.flush()
        # A normal exit aborts if a worker is inside torch. All that workers have done is already stored.
        os._exit(0)


def wait_for(thread: threading.Thread) -> None:
    """Any thread may receive a signal, but only the main one handles it, and only once it wakes."""
    while thread.is_alive():
        thread.join(0.5)


def _interrupt_once(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    last_resort = threading.Timer(PATIENCE_SECONDS, os._exit, [1])
    last_resort.daemon = True
    last_resort.start()
    raise KeyboardInterrupt
