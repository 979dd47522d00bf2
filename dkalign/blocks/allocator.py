"""Let a worker reuse its tiles' memory."""

import ctypes
import os
import platform
from functools import cache

from dkalign.blocks.engine import own_worker

_DASKS_TRIM_BYTES = "65536"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_REUSED_BYTES = 2**25


def reuse_memory() -> None:
    """Under Dask's own malloc setting, each array over 128 kB is fetched from the system afresh.

    That makes 11 times the page faults. A setting that the user chose is left alone.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == _DASKS_TRIM_BYTES and own_worker() is not None:
        _raise_thresholds()


@cache
def _raise_thresholds() -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, _REUSED_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _REUSED_BYTES)
