"""Settings of the interpreter, for a process that loads torch."""

import atexit
import ctypes
import gc
import os
import platform
import sys

#: From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    # The objects that the libraries make as they load never become garbage, and are slow to walk.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    # Large tensors get huge pages, in which fresh memory is filled ten times as fast.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each layer's output goes back to the system, and the next batch faults it in page by page.
        for setting, megabytes in (_MMAP_THRESHOLD, 32), (_TRIM_THRESHOLD, 128):
            ctypes.CDLL(None).mallopt(setting, megabytes * 2**20)


def skip_gpu_compiler() -> None:
    """It must come before timm is imported."""
    import torch

    if not torch.cuda.is_available():
        # It compiles for GPUs and takes 70 MB. torchvision has it loaded, but does without it.
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]


def tune_server() -> None:
    """For a process that lives long and should stay small."""
    skip_gpu_compiler()
    if platform.libc_ver()[0] == "glibc":
        # Each of many threads would otherwise keep the most memory that it ever used.
        ctypes.CDLL(None).mallopt(_ARENA_MAX, 1)


def give_back_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
