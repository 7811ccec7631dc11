"""Settings of the interpreter, for a process that loads torch."""

import atexit
import ctypes
import gc
import platform

#: From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    # The objects that the libraries make as they load never become garbage, and are slow to walk.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each layer's output goes back to the system, and the next batch faults it in page by page.
        for setting, megabytes in (_MMAP_THRESHOLD, 32), (_TRIM_THRESHOLD, 128):
            ctypes.CDLL(None).mallopt(setting, megabytes * 2**20)
