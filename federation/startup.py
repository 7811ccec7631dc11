"""Settings of the interpreter, for a process that loads torch."""

import atexit
import gc


def spare_the_collector() -> None:
    """The objects that the libraries make as they load never become garbage, and are slow to walk."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
