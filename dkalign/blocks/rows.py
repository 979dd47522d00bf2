"""Lazy row-chunked data: where the rows lie, how they are cut, and what is done to each block."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Literal

import numpy as np
import scipy.sparse as sp
from dask.task_spec import TaskRef

from dkalign.blocks.engine import Graph
from dkalign.blocks.plan import Plan
from dkalign.linalg.arrays import Block, spans

Kind = Literal["dense", "sparse", "object"]
Step = Callable[[Block, int], Block]
"""Takes a block and the index of its first row; returns a block with as many rows."""


@dataclass(frozen=True)
class RowWise:
    """A step that treats each row by itself, so that it may be given only some of a block's."""

    function: Callable[[Block], Block]
    takes_any_rows: ClassVar = True

    def __call__(self, block: Block, _start: int) -> Block:
        return self.function(block)


@dataclass(frozen=True)
class Paired:
    """A step that also takes the same rows of the companion, after the companion's own `steps`."""

    function: Callable[[Block, Block], Block]
    steps: tuple[Step, ...]
    takes_any_rows: ClassVar = True

    def __call__(self, block: Block, start: int) -> Block:
        raise TypeError("Only a pass can read a companion's rows.")


@dataclass(frozen=True)
class Rows:
    """Rows that tasks read for themselves, one block at a time.

    A source is anything picklable for which `source[start:stop]` gives a block (an array in
    memory, a Zarr array, a reader), or a `TaskRef` to the task in `graph` that makes one. Blocks
    are cut at `bounds`, whatever the sources' own lengths, and pass through `steps` inside the
    task that uses them. `tail`, `dtype` and `kind` describe a block after the steps.
    """

    sources: tuple[Any, ...]
    edges: tuple[int, ...]
    bounds: tuple[int, ...]
    tail: tuple[int, ...]
    dtype: np.dtype[Any]
    kind: Kind
    row_bytes: float
    steps: tuple[Step, ...] = ()
    graph: Graph = field(default_factory=dict, repr=False)
    companion: Rows | None = None

    @classmethod
    def of(
        cls,
        sources: Sequence[Any],
        lengths: Sequence[int],
        tail: tuple[int, ...],
        dtype: Any,
        kind: Kind = "dense",
        row_bytes: float | None = None,
        graph: Graph | None = None,
    ) -> Rows:
        """Consecutive sources as one set of rows, cut by the memory plan.

        `tail` is the shape of one row. Sparse rows need `row_bytes`, their mean size.
        """
        dtype = np.dtype(dtype)
        if row_bytes is None:
            row_bytes = max(dtype.itemsize, 4) * float(np.prod(tail))
        edges = (0, *accumulate(int(length) for length in lengths))
        rows = cls(tuple(sources), edges, edges, tail, dtype, kind, row_bytes, (), graph or {})
        return rows.cut(Plan.current().block_rows(len(rows), row_bytes))

    def __len__(self) -> int:
        return self.edges[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.tail)

    @property
    def blocks(self) -> list[tuple[int, int]]:
        return list(pairwise(self.bounds))

    def cut(self, size: int) -> Rows:
        """The same rows in blocks of at most `size`, ending where stored chunks end if it can."""
        ends = [0]
        for source, (first, last) in zip(self.sources, pairwise(self.edges), strict=True):
            for end in _even_ends(last - first, getattr(source, "chunks", (1,))[0], size):
                if len(ends) > 1 and first + end - ends[-2] <= size:
                    ends.pop()
                ends.append(first + end)
        return replace(self, bounds=tuple(ends) if len(ends) > 1 else (0, 0))

    def weighing(self, row_bytes: float) -> Rows:
        """The same rows in smaller blocks, if a step has made each take more memory."""
        if row_bytes <= self.row_bytes:
            return self
        return replace(self, row_bytes=row_bytes).cut(
            Plan.current().block_rows(len(self), row_bytes)
        )

    def map(self, function: Callable[[Block], Block], **changes: Any) -> Rows:
        """Apply `function` to each block, lazily. `changes` gives a new tail, dtype or kind.

        Here and in `map_paired`, a row's result must not depend on the other rows of its block.
        """
        return self.map_with_start(RowWise(function), **changes)

    def map_paired(
        self, function: Callable[[Block, Block], Block], companion: Rows, **changes: Any
    ) -> Rows:
        """`function` of each block and the same rows of `companion`, of which there is only one."""
        assert self.companion is None or self.companion is companion
        step, graph = Paired(function, companion.steps), self.graph | companion.graph
        return self.map_with_start(step, companion=companion, graph=graph, **changes)

    def map_with_start(self, step: Step, **changes: Any) -> Rows:
        if "dtype" in changes:
            changes["dtype"] = np.dtype(changes["dtype"])
        return replace(self, steps=(*self.steps, step), **changes)

    def segments(self, start: int, stop: int) -> list[tuple[Any, int, int]]:
        """`(source, start, stop)` for each source that holds some of the rows `start:stop`."""
        index = min(bisect_right(self.edges, start), len(self.sources)) - 1
        found = []
        while True:
            first, last = self.edges[index : index + 2]
            found.append((self.sources[index], max(start, first) - first, min(stop, last) - first))
            if last >= stop:
                return found
            index += 1

    @property
    def is_computed(self) -> bool:
        """Whether blocks come from other tasks, rather than being read by the task itself."""
        return any(isinstance(source, TaskRef) for source in self.sources)


def _even_ends(length: int, chunk: int, size: int) -> list[int]:
    """Where blocks of at most `size` rows end, each made of whole chunks or lying within one."""
    if chunk > size:
        parts = spans(length, chunk)
        return [p.start + end for p in parts for end in _even_ends(p.stop - p.start, 1, size)]
    chunks = -(-length // chunk)
    count = -(-chunks // (size // chunk))
    return [min(chunk * (chunks * part // count), length) for part in range(1, count + 1)]


def kind_of(block: Block) -> Kind:
    if sp.issparse(block):
        return "sparse"
    return "object" if block.dtype == object else "dense"
