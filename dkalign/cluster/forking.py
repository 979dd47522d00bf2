"""Have one process import for all local workers, while the command imports for itself.

Workers are then forks of it. This module imports little, so that it can start that process at once.
"""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
_FOR_ALL = [
    *("dkalign.cluster.preloaded", "distributed", "scipy.linalg", "dkalign.jobs.predict"),
    *("dkalign.formats.tables.parquet", "dkalign.formats.text.delimited"),
]
# LightGBM's own import is little more than the first, and may fail where no fit needs it.
_FOR_FITS = ["sklearn.model_selection", "dkalign.estimators.tables", "dkalign.selection.training"]
_method: dict[str, str] = {}


def start_importing(command: str) -> None:
    """Only where forks are safe, and the program is ours: its one fork server cannot be changed."""
    if sys.platform != "linux" or "numpy" in sys.modules:
        return
    from multiprocessing import forkserver

    multiprocessing.set_forkserver_preload(_FOR_ALL + _FOR_FITS * (command in ("fit", "crossval")))
    # Its socket lies in the temporary folder, whose path may be too long for one.
    with suppress(OSError), environment_restored(), signals_deferred():
        os.environ.update(_ONE_THREAD | dict(os.environ))
        # It would look for modules in the working folder, and not where we found ours.
        os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(sys.path))
        forkserver.ensure_running()
        _method["distributed.worker.multiprocessing-method"] = "forkserver"


def start_method() -> dict[str, str]:
    """As a setting of Dask's."""
    return _method


@contextmanager
def environment_restored() -> Iterator[None]:
    """Starting workers would leave their thread and malloc settings in our own."""
    environment = dict(os.environ)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(environment)


@contextmanager
def signals_deferred() -> Iterator[None]:
    """A cluster that is half started cannot be closed. Workers inherit a block on Ctrl-C, which
    would otherwise have each print a traceback."""
    if os.name != "posix" or threading.current_thread() is not threading.main_thread():
        yield
        return
    resource_tracker.ensure_running()  # Starting it later would lift the block.
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
