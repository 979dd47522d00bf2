"""Passes over rows: declare per-block work and a merge, then run several as one graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.task_spec import TaskRef

from dkalign.blocks.engine import Graph, add_task, execute, tasks_share_memory, unique_name
from dkalign.blocks.forecast import Forecast, begin_pass
from dkalign.blocks.fused import Choice, add_block_tasks
from dkalign.blocks.plan import MAX_TASKS, Plan
from dkalign.blocks.rows import Rows
from dkalign.linalg.arrays import Array, Block, spans, stack

_MERGE_WIDTH = 4
_TASKS_PER_THREAD = 8
_FEWEST_BLOCKS, _MOST_BLOCKS = 4, 16  # In a task, where there are so many.
_RUNS = 32


@dataclass(frozen=True)
class Stage:
    """One pass, as observers see it.

    Apart from the data, `inputs` is everything that the result depends on. A pass that
    `writes` has effects beyond its result, so a checkpoint cannot stand in for it.
    """

    name: str
    tasks: int
    inputs: Any
    writes: bool = False
    forecast: Forecast = field(default_factory=Forecast)


class Observer:
    """Watches passes, to show progress or to checkpoint them. The defaults do nothing."""

    def around(self, stage: Stage, compute: Callable[[], list[Any]]) -> list[Any]:
        """Return the pass's results, which are plain data, by calling `compute` or otherwise."""
        return compute()

    def advance(self, stage: Stage) -> None:
        """One more of the stage's tasks has finished."""


_observers: ContextVar[tuple[Observer, ...]] = ContextVar("observers", default=())


@contextmanager
def observed_by(observer: Observer) -> Iterator[None]:
    """Show every pass in this context to `observer`. Outer observers wrap inner ones."""
    token = _observers.set((*_observers.get(), observer))
    try:
        yield
    finally:
        _observers.reset(token)


def run_stage(
    stage: Stage, build: Callable[[], tuple[Graph, Sequence[Any], Sequence[Any]]]
) -> list[Any]:
    """Run the `(graph, result keys, leaf keys)` that `build` gives, under the observers."""
    observers = _observers.get()
    stage = replace(stage, forecast=begin_pass(stage.name))

    # On a cluster, to be told of each task doubles the scheduler's work.
    watchers = [each for each in observers if type(each).advance is not Observer.advance]

    def advance() -> None:
        for observer in watchers:
            observer.advance(stage)

    def compute() -> list[Any]:
        return execute(*build(), advance if watchers else None)

    call: Callable[[], list[Any]] = compute
    for observer in reversed(observers):
        call = partial(observer.around, stage, call)
    return call()


class Reduction:
    """`function(start, *blocks)` on each block of equally long `rows`, merged in row order.

    With a `choice`, it is `function(positions, *blocks)` on only those rows of each block.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        *rows: Rows,
        choice: Choice | None = None,
    ) -> None:
        self.function, self.merge, self.rows, self.choice = function, merge, rows, choice

    def add_tasks(self, graph: Graph, name: str, count: int) -> list[Any]:
        prefix = unique_name(name)
        keys = [(prefix, index) for index in range(count)]
        add_block_tasks(graph, keys, self.function, self.rows, self.merge, choice=self.choice)
        return keys

    @property
    def inputs(self) -> tuple[Any, ...]:
        return self.function, self.choice, [rows.steps for rows in self.rows]

    def task_count(self, plan: Plan) -> int:
        blocks = len(self.rows[0].blocks)
        if self.rows[0].is_computed:  # A task would hold all of its blocks at once.
            return min(blocks, MAX_TASKS)
        # Each task ships a result, which may take as long as a block does.
        each = min(max(blocks // (_FEWEST_BLOCKS * plan.threads), 1), _TASKS_PER_THREAD)
        wanted = max(each * plan.threads, blocks // _MOST_BLOCKS)
        return min(blocks, wanted, MAX_TASKS)


def run(name: str, *reductions: Reduction, writes: bool = False) -> list[Any]:
    """One pass that computes all of the reductions."""
    plan = Plan.current()
    counts = [reduction.task_count(plan) for reduction in reductions]

    def build() -> tuple[Graph, list[Any], list[Any]]:
        graph: Graph = {}
        results, leaves = [], []
        for reduction, count in zip(reductions, counts, strict=True):
            keys = reduction.add_tasks(graph, name, count)
            results.append(add_merge_tree(graph, keys, reduction.merge))
            leaves += keys
        return graph, results, leaves

    return run_stage(Stage(name, sum(counts), [each.inputs for each in reductions], writes), build)


def run_on_merged(
    name: str, reductions: Sequence[Reduction], jobs: Sequence[Callable[[Any], Any]]
) -> list[Any]:
    """Each job's result for all of the reductions merged into one, which stays on the workers."""
    plan = Plan.current()
    counts = [reduction.task_count(plan) for reduction in reductions]

    def build() -> tuple[Graph, list[Any], list[Any]]:
        graph: Graph = {}
        leaves = []
        for reduction, count in zip(reductions, counts, strict=True):
            leaves += reduction.add_tasks(graph, name, count)
        merged = TaskRef(add_merge_tree(graph, leaves, reductions[0].merge))
        results = [add_task(graph, unique_name(name), job, merged).key for job in jobs]
        return graph, results, [*leaves, *results]

    inputs = [*(each.inputs for each in reductions), *jobs]
    return run_stage(Stage(name, sum(counts) + len(jobs), inputs), build)


def add_merge_tree(graph: Graph, keys: Sequence[Any], merge: Callable[[Any, Any], Any]) -> Any:
    """Add tasks that merge the results at `keys` in order; return the last one's key."""
    while len(keys) > 1:
        prefix = unique_name("merge")
        keys = [
            add_task(graph, (prefix, index), _merge_all, merge, *map(TaskRef, keys[group])).key
            for index, group in enumerate(spans(len(keys), _MERGE_WIDTH))
        ]
    return keys[0]


def collect(name: str, rows: Rows) -> Block:
    """All of the rows, in this process."""
    return stack(run(name, Reduction(_listed, add, rows))[0])


def collect_in_place(name: str, rows: Rows) -> Array:
    """`collect` for dense rows of a known dtype. On threads it spares the second copy."""
    if not tasks_share_memory():
        return collect(name, rows)
    results = np.empty((len(rows), *rows.tail), rows.dtype)
    run(name, Reduction(partial(_store, results), add, rows), writes=True)
    return results


def take(name: str, rows: Rows, indices: Array) -> Block:
    """The rows at sorted `indices`, in this process."""
    return stack(run(name, Reduction(partial(pick, indices), add, rows))[0])


def glimpse(name: str, rows: Rows | Block, count: int) -> Block:
    """About `count` rows, in a few runs that are evenly spread, so that few blocks are read."""
    total, length = rows.shape[0], -(-count // _RUNS)
    runs = [(0, total)]
    if total > length * _RUNS:
        runs = [(at, at + length) for at in (np.arange(_RUNS) * total // _RUNS).tolist()]
    if not isinstance(rows, Rows):
        return rows if len(runs) == 1 else rows[np.concatenate([np.arange(*run) for run in runs])]
    tasks = min(len(runs), len(rows.sources) if rows.is_computed else Plan.current().threads)

    def build() -> tuple[Graph, list[Any], list[Any]]:
        graph: Graph = {}
        keys = [(prefix, index) for prefix in [unique_name(name)] for index in range(tasks)]
        add_block_tasks(graph, keys, _listed, [rows], add, runs)
        return graph, keys, keys

    return stack(reduce(add, run_stage(Stage(name, tasks, [rows.steps, runs]), build)))


def pick(indices: Array, start: int, block: Block) -> list[Block]:
    """Those of the sorted global `indices` that fall in a block, in a list to be added up."""
    first, last = np.searchsorted(indices, [start, start + block.shape[0]])
    return [block[indices[first:last] - start]]


def computed_once(rows: Rows) -> Rows:
    """The same rows with a task for each block, which all their uses in a pass then share."""
    if rows.is_computed and not rows.steps:
        return rows
    name, graph = unique_name("block"), Graph()
    keys = [(name, index) for index in range(len(rows.blocks))]
    add_block_tasks(graph, keys, _only, [rows])
    sources = tuple(map(TaskRef, keys))
    return replace(rows, sources=sources, edges=rows.bounds, steps=(), graph=graph, companion=None)


def to_dask(rows: Rows) -> Any:
    """The rows as a lazy Dask array."""
    return blockwise(_only, [rows], rows.tail, rows.dtype, sparse=rows.kind == "sparse")


def blockwise(
    function: Callable[..., Block],
    rows: Sequence[Rows],
    tail: tuple[int, ...],
    dtype: Any,
    lengths: Sequence[int] | None = None,
    sparse: bool = False,
) -> Any:
    """A lazy Dask array of `function(start, *blocks)`, with `lengths` rows if they change."""
    import dask.array as da

    name = unique_name("dkalign")
    graph: Graph = {}
    lengths = lengths or [stop - start for start, stop in rows[0].blocks]
    keys = [(name, index, *[0] * len(tail)) for index in range(len(lengths))]
    add_block_tasks(graph, keys, function, rows)
    meta = sp.csr_array((0, 0), dtype=dtype) if sparse else np.empty((0,) * (1 + len(tail)), dtype)
    return da.Array(graph, name, (tuple(lengths), *((size,) for size in tail)), meta=meta)


def _merge_all(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    return reduce(merge, results)


def _only(_start: int, block: Block) -> Block:
    return block


def _listed(_start: int, block: Block) -> list[Block]:
    return [block]


def _store(results: Array, start: int, block: Array) -> int:
    results[start : start + len(block)] = block
    return len(block)
