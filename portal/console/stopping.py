import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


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


def _interrupt_once(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
