"""Tasks that read their blocks, apply the steps and compute, with nothing stored in between."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from dask.task_spec import TaskRef

from dkalign.blocks.allocator import reuse_memory
from dkalign.blocks.engine import Graph, add_task, share
from dkalign.blocks.rows import Paired, Rows, Step
from dkalign.linalg.arrays import Block, stack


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
        reuse_memory()
        parts = []
        for source, start, stop in self.segments:
            if isinstance(source, _Input):
                source = inputs[source.position]
            if sp.issparse(source):
                source = sp.csr_array(source)
                parts.append(source if stop - start == source.shape[0] else source[start:stop])
            else:
                part = source[start:stop]
                parts.append(part if sp.issparse(part) else np.asarray(part))
        block = stack(parts)
        for step in steps:
            if isinstance(step, Paired):
                assert self.companion is not None
                block = step.function(block, self.companion(step.steps, inputs))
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


@dataclass(frozen=True)
class _Fold:
    """One task: for each block in turn, one read from each set of rows."""

    reads: list[list[Read]]

    def __call__(self, work: _PassWork, *inputs: Block) -> Any:
        total = None
        for index, reads in enumerate(self.reads):
            blocks = [read(steps, inputs) for read, steps in zip(reads, work.steps, strict=True)]
            result = work.function(reads[0].start, *blocks)
            total = work.merge(total, result) if index and work.merge else result
            del blocks, result
        return total


def add_block_tasks(
    graph: Graph,
    keys: Sequence[Any],
    function: Callable[..., Any],
    rows: Sequence[Rows],
    merge: Callable[[Any, Any], Any] | None = None,
    blocks: Sequence[tuple[int, int]] | None = None,
) -> None:
    """Add tasks that call `function(start, *blocks)` at the bounds of `rows[0]`, or of `blocks`.

    With fewer `keys` than blocks, each task takes a run of blocks and merges their results.
    """
    for each in rows:
        graph.update(each.graph)
    work = share(graph, _PassWork(function, merge, tuple(each.steps for each in rows)))
    blocks = rows[0].blocks if blocks is None else blocks
    for index, key in enumerate(keys):
        run = blocks[index * len(blocks) // len(keys) : (index + 1) * len(blocks) // len(keys)]
        inputs: list[TaskRef] = []
        reads = [[plan_read(each, start, stop, inputs) for each in rows] for start, stop in run]
        add_task(graph, key, _Fold(reads), work, *inputs)
