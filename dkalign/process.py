"""Settings of the whole process: how it collects garbage, and how it reuses memory."""

import atexit
import ctypes
import gc
import os
import platform
from functools import cache

_YOUNG_OBJECTS = 50_000
_DASKS_TRIM_BYTES = "65536"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_REUSED_BYTES = 2**25
_CORES_PER_ARENA = 4


def tune_own_process() -> None:
    """For the command line and its workers, never for a user's program."""
    # Modules are never garbage, and searching them for it takes a fifth of a short run.
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    if not any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ):
        _raise_thresholds()
        # What one thread frees then serves the others, which spares two page faults in three.
        _set_malloc(_M_ARENA_MAX, max((os.cpu_count() or 1) // _CORES_PER_ARENA, 1))


def reuse_workers_memory() -> None:
    """Under Dask's own malloc setting, each array over 128 kB is fetched from the system afresh.

    That makes 11 times the page faults. A setting that the user chose is left alone.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == _DASKS_TRIM_BYTES:
        _raise_thresholds()


@cache
def _raise_thresholds() -> None:
    _set_malloc(_M_MMAP_THRESHOLD, _REUSED_BYTES)
    _set_malloc(_M_TRIM_THRESHOLD, 2 * _REUSED_BYTES)


def _set_malloc(parameter: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(parameter, value)
