"""Run a task graph on whatever Dask scheduler is active.

Inside a worker's task, graphs run on that task's own thread. To wait there for other tasks would
hang once every thread waits, and to give the thread up each time would have the worker load all
of its queued blocks at once.
"""

from __future__ import annotations

import pickle
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeVar

import cloudpickle
import dask.threaded
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef
from threadpoolctl import ThreadpoolController

from dkalign.blocks.placement import spreading
from dkalign.linalg.arrays import spans

T = TypeVar("T")
Graph = dict[Any, Any]
PIECE_BYTES = 4 * 2**20
"""Data travels to a cluster in pieces of this size, well under Dask's large-graph limit."""
_INLINE_BYTES = 2**16
_staying_local: ContextVar[bool] = ContextVar("staying_local", default=False)
_has_seceded: ContextVar[bool] = ContextVar("has_seceded", default=False)


@contextmanager
def locally() -> Iterator[None]:
    """Keep passes off the cluster: for rows in memory that are quicker to use than to ship."""
    token = _staying_local.set(True)
    try:
        yield
    finally:
        _staying_local.reset(token)


def active_client() -> Any:
    """The `distributed.Client` that Dask would compute on, or None."""
    return None if _staying_local.get() or holds_task_thread() else _client_of(_scheduler())


def own_worker() -> Any:
    """The `distributed.Worker` whose task this is, or None."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.get_worker()
    return None


def holds_task_thread() -> bool:
    """Whether this is a task on one of a worker's few threads."""
    return not _has_seceded.get() and own_worker() is not None


def leave_task_thread() -> None:
    """Have the rest of this task, if it is one, free its worker's thread and use the cluster."""
    if holds_task_thread():
        from distributed import secede

        with suppress(KeyError):  # The caller has seceded already.
            secede()
        _has_seceded.set(True)  # Each task has a context of its own.


def _scheduler() -> Any:
    """To look for a client Dask imports `distributed`, without which none can have been made."""
    is_set = "distributed" in sys.modules or dask.config.get("scheduler", None)
    return get_scheduler() if is_set else None


def _client_of(scheduler: Any) -> Any:
    owner, distributed = getattr(scheduler, "__self__", None), sys.modules.get("distributed")
    return owner if distributed and isinstance(owner, distributed.Client) else None


def _local_scheduler() -> Any:
    if holds_task_thread():
        return dask.get
    scheduler = _scheduler()
    return dask.threaded.get if scheduler is None or _client_of(scheduler) else scheduler


def tasks_share_memory() -> bool:
    """Whether tasks run in this process, where they can write into the caller's arrays."""
    return active_client() is None and _local_scheduler() in (dask.threaded.get, dask.get)


def unique_name(prefix: str) -> str:
    """A task name that no earlier result can answer to, even if a store was rewritten since."""
    return f"{prefix.replace(' ', '-')}-{uuid.uuid4().hex}"


def add_task(graph: Graph, key: Any, function: Callable[..., Any], *args: Any) -> TaskRef:
    graph[key] = Task(key, function, *args)
    return TaskRef(key)


def share(graph: Graph, value: Any) -> TaskRef:
    """Put `value` in the graph once, for many tasks to refer to.

    On a cluster a large value is submitted in pieces rather than scattered, so that the scheduler
    can restore it when a worker dies.
    """
    key, client = unique_name("shared"), active_client()
    if client is None:
        graph[key] = DataNode(key, value)
        return TaskRef(key)
    payload = cloudpickle.dumps(value, protocol=5)
    if len(payload) < _INLINE_BYTES:
        return add_task(graph, key, _unpickle, payload)
    pieces = [
        client.submit(bytes, payload[part], key=unique_name("piece"))
        for part in spans(len(payload), PIECE_BYTES)
    ]
    graph.update({piece.key: piece for piece in pieces})
    return add_task(graph, key, _unpickle, *(TaskRef(piece.key) for piece in pieces))


def execute(
    graph: Graph,
    keys: Sequence[Any],
    leaves: Sequence[Any],
    advance: Callable[[], None] | None = None,
) -> list[Any]:
    """Compute `keys`, calling `advance` each time that one of `leaves` finishes."""
    client = active_client()
    if client is not None:
        return _execute_on_cluster(client, graph, keys, leaves, advance)
    graph, _ = cull(graph, list(keys))
    watched = set(leaves)

    def finished(key: Any, *_: Any) -> None:
        if advance and key in watched:
            advance()

    with (
        single_threaded_blas() if len(leaves) > 1 else nullcontext(),
        Callback(posttask=finished) if advance else nullcontext(),
    ):
        return list(_local_scheduler()(graph, list(keys)))


def _execute_on_cluster(
    client: Any,
    graph: Graph,
    keys: Sequence[Any],
    leaves: Sequence[Any],
    advance: Callable[[], None] | None,
) -> list[Any]:
    from distributed import as_completed

    # Watching the leaves themselves would keep every partial result in memory.
    name, graph = unique_name("tick"), dict(graph)
    ticks = [
        add_task(graph, (name, index), _forget, TaskRef(leaf)).key
        for index, leaf in enumerate(leaves if advance else ())
    ]
    wanted = [*keys, *ticks]
    with spreading(client, graph, leaves):
        futures = client.get(cull(graph, wanted)[0], wanted, sync=False)
    try:
        for tick in as_completed(futures[len(keys) :], loop=client.loop):
            if tick.status != "finished" or advance is None:
                break
            advance()
        return list(client.gather(futures[: len(keys)]))
    finally:
        for future in futures:
            future.release()


def side_by_side(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`function` of each item, on threads of this process, for work too small to ship."""
    if len(items) <= 1 or holds_task_thread():
        return [function(item) for item in items]
    name = unique_name("local")
    graph: Graph = {}
    keys = [add_task(graph, (name, i), partial(function, item)).key for i, item in enumerate(items)]
    with single_threaded_blas():
        return list(dask.threaded.get(graph, keys, callbacks=[]))  # Those of passes are global.


@contextmanager
def meanwhile(job: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Do a `job` on another thread. Call what this gives for its result.

    The job must make no pass and be short, for even an error waits for it.
    """
    if holds_task_thread():
        yield cache(job)
        return
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(copy_context().run, job).result


def _unpickle(*pieces: bytes) -> Any:
    return pickle.loads(b"".join(pieces))


def _forget(_: Any) -> None:
    return None


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the pools are listed)

    return ThreadpoolController()


_limit_lock = threading.Lock()
_limits: list[Any] = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """One BLAS thread a task. The limit is process-wide, so the last to leave lifts it."""
    with _limit_lock:
        _limits.append(_limits[0] if _limits else _thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limit_lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()
