"""Tasks that read their blocks, apply the steps and compute, with nothing stored in between."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from dask.task_spec import TaskRef

from dkalign.blocks.engine import Graph, add_task, own_worker, share
from dkalign.blocks.rows import Paired, Rows, Step
from dkalign.linalg.arrays import Array, Block, row_range, stack
from dkalign.process import reuse_workers_memory

Choice = Callable[..., Array]
"""From a block's start and its other members: the places of the rows that a pass wants."""


class _Input(NamedTuple):
    """Stands for the task's n-th dependency."""

    position: int


@dataclass(frozen=True)
class Read:
    """How to get one block: its first row's index and its `(source, start, stop)` segments."""

    start: int
    segments: list[tuple[Any, int, int]]
    companion: Read | None

    def __call__(self, steps: Sequence[Step], inputs: Sequence[Block]) -> Block:
        return self._stepped(self._raw(inputs), steps, inputs, slice(None))

    def some(self, chosen: Array, steps: Sequence[Step], inputs: Sequence[Block]) -> Block:
        """Only the `chosen` rows, which are picked before as many steps as possible."""
        takes_any = [getattr(step, "takes_any_rows", False) for step in steps]
        needing = (at for at, takes in enumerate(takes_any, 1) if not takes)
        first = max(needing, default=0) if len(chosen) else len(steps)
        return self._stepped(self(steps[:first], inputs)[chosen], steps[first:], inputs, chosen)

    def _raw(self, inputs: Sequence[Block]) -> Block:
        parts = []
        for source, start, stop in self.segments:
            if isinstance(source, _Input):
                source = inputs[source.position]
            if sp.issparse(source):
                parts.append(row_range(sp.csr_array(source), start, stop))
            else:
                part = source[start:stop]
                parts.append(part if sp.issparse(part) else np.asarray(part))
        return stack(parts)

    def _stepped(
        self, block: Block, steps: Sequence[Step], inputs: Sequence[Block], chosen: Array | slice
    ) -> Block:
        for step in steps:
            if isinstance(step, Paired):
                assert self.companion is not None
                block = step.function(block, self.companion(step.steps, inputs)[chosen])
            else:
                block = step(block, self.start)
        return block


def plan_read(rows: Rows, start: int, stop: int, inputs: list[TaskRef]) -> Read:
    """Describe the read of `rows[start:stop]`, adding the tasks that it needs to `inputs`."""
    segments = []
    for source, first, last in rows.segments(start, stop):
        if isinstance(source, TaskRef):
            inputs.append(source)
            source = _Input(len(inputs) - 1)
        elif isinstance(source, np.ndarray):
            source, first, last = source[first:last], 0, last - first
        segments.append((source, first, last))
    companion = None if rows.companion is None else plan_read(rows.companion, start, stop, inputs)
    return Read(start, segments, companion)


@dataclass(frozen=True)
class _PassWork:
    """What every task of a pass has in common."""

    function: Callable[..., Any]
    merge: Callable[[Any, Any], Any] | None
    steps: tuple[tuple[Step, ...], ...]
    choice: Choice | None

    def __call__(self, reads: list[Read], inputs: Sequence[Block]) -> Any:
        first, pairs = reads[0], zip(reads[1:], self.steps[1:], strict=True)
        start, others = first.start, [read(steps, inputs) for read, steps in pairs]
        if self.choice is None:
            return self.function(start, first(self.steps[0], inputs), *others)
        chosen = self.choice(start, *others)
        rows = first.some(chosen, self.steps[0], inputs)
        return self.function(start + chosen, rows, *(each[chosen] for each in others))


@dataclass(frozen=True)
class _Fold:
    """One task: for each block in turn, one read from each set of rows."""

    reads: list[list[Read]]

    def __call__(self, work: _PassWork, *inputs: Block) -> Any:
        if own_worker() is not None:
            reuse_workers_memory()
        total = None
        for index, reads in enumerate(self.reads):
            result = work(reads, inputs)
            total = work.merge(total, result) if index and work.merge else result
            del result
        return total


def add_block_tasks(
    graph: Graph,
    keys: Sequence[Any],
    function: Callable[..., Any],
    rows: Sequence[Rows],
    merge: Callable[[Any, Any], Any] | None = None,
    blocks: Sequence[tuple[int, int]] | None = None,
    choice: Choice | None = None,
) -> None:
    """Add tasks that call `function(start, *blocks)` at the bounds of `rows[0]`, or of `blocks`.

    With fewer `keys` than blocks, each task takes a run of blocks and merges their results. With a
    `choice`, the function gets only those rows, and their positions in place of the start.
    """
    for each in rows:
        graph.update(each.graph)
    work = share(graph, _PassWork(function, merge, tuple(each.steps for each in rows), choice))
    blocks = rows[0].blocks if blocks is None else blocks
    for index, key in enumerate(keys):
        run = blocks[index * len(blocks) // len(keys) : (index + 1) * len(blocks) // len(keys)]
        inputs: list[TaskRef] = []
        reads = [[plan_read(each, start, stop, inputs) for each in rows] for start, stop in run]
        add_task(graph, key, _Fold(reads), work, *inputs)
