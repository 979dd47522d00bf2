"""The memory plan: what the workers can hold, how large a block may be, and what cannot fit."""

from __future__ import annotations

from dataclasses import dataclass

import dask
import psutil
from dask.system import CPU_COUNT
from dask.utils import format_bytes

from dkalign.blocks.engine import active_client, holds_task_thread, own_worker
from dkalign.blocks.placement import recent_workers
from dkalign.errors import InputError

MAX_TASKS = 10_000
"""A pass has at most about this many tasks, because each costs the scheduler time and memory."""

_INTERPRETER_BYTES = 200 * 2**20
_SPILL_SHARE = 0.6  # Dask starts to spill at this share of a worker's limit.
_BLOCK_BYTES = 16 * 2**20
_BLOCK_COPIES = 8  # Decoded, cast and normalised copies of a block, and its neighbours in line.
_MIN_BLOCK_ROWS = 1024
_MAX_BLOCK_ROWS = 2**16


@dataclass(frozen=True)
class Plan:
    """The resources of the active scheduler.

    `task_bytes` is what one task may use without making the smallest worker spill, and
    `client_bytes` what the calling process may hold.
    """

    threads: int
    task_bytes: int
    client_bytes: int

    @classmethod
    def current(cls) -> Plan:
        from distributed.system import MEMORY_LIMIT

        available = min(psutil.virtual_memory().available, MEMORY_LIMIT)
        client_bytes = int(available * 0.8)
        if (own := own_worker()) is not None:
            limit = own.memory_manager.memory_limit or available
            client_bytes = min(client_bytes, int(limit * _SPILL_SHARE))
            if holds_task_thread():
                return cls(1, _usable(limit) // own.state.nthreads, client_bytes)
        client = active_client()
        workers = list(recent_workers(client).values()) if client else []
        if not workers:
            threads = dask.config.get("num_workers", None) or CPU_COUNT
            return cls(threads, int(available * _SPILL_SHARE / threads), client_bytes)
        task_bytes = min(
            _usable(worker["memory_limit"] or available) // worker["nthreads"] for worker in workers
        )
        return cls(sum(worker["nthreads"] for worker in workers), task_bytes, client_bytes)

    def block_rows(self, n_rows: int, row_bytes: float) -> int:
        """Rows in a block: few enough for memory, and spread over every thread."""
        self.require_task(row_bytes * _BLOCK_COPIES, "One row", "Use fewer columns")
        fitting = min(_BLOCK_BYTES / max(row_bytes, 1), self.most_rows(row_bytes))
        spread = max(-(-n_rows // (2 * self.threads)), _MIN_BLOCK_ROWS)
        return max(int(min(fitting, spread, _MAX_BLOCK_ROWS)), 1)

    def most_rows(self, row_bytes: float) -> int:
        """The largest block that a task can work on."""
        return int(self.task_bytes / _BLOCK_COPIES / max(row_bytes, 1))

    def krylov_columns(self, length: int) -> int:
        """Vectors that a Krylov basis may hold, counting their images and a copy as it grows."""
        return self.client_bytes // (4 * 24 * length)

    def require_task(self, needed: float, what: str, remedy: str) -> None:
        if needed > self.task_bytes:
            raise InputError(
                f"{what} needs about {format_bytes(int(needed))} in each task, but a worker "
                f"thread can use {format_bytes(self.task_bytes)}. {remedy}, or give the workers "
                "more memory."
            )

    def require_client(self, needed: float, what: str, remedy: str) -> None:
        if needed > self.client_bytes:
            raise InputError(
                f"{what} needs about {format_bytes(int(needed))} in this process, but "
                f"{format_bytes(self.client_bytes)} is available. {remedy}."
            )


def _usable(limit: int) -> int:
    return int(max(limit * _SPILL_SHARE - _INTERPRETER_BYTES, limit * 0.1))
