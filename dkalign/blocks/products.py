"""Products with a kernel matrix between two sets of chunked rows, one task a pair of blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil, sqrt
from operator import add, getitem
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dkalign.blocks.engine import Graph, add_task, share, unique_name
from dkalign.blocks.fused import Read, plan_read
from dkalign.blocks.passes import Stage, add_merge_tree, run_stage
from dkalign.blocks.plan import MAX_TASKS, Plan
from dkalign.blocks.rows import Rows, Step
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block, spans
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.tiles import TILE_ROWS, KernelTiles

_PAIR_COPIES = (
    8  # Two blocks as stored and as normalised, and the anchors as the kernel wants them.
)
_MAX_PAIR_BYTES = 2**26
_CHUNK = 2048
_REMEDY = 'Use solver="landmarks"'


@dataclass(frozen=True)
class KernelMatrix:
    """k(rows, anchors), never formed. With `symmetric` both stand for the same rows."""

    kernel: Kernel
    rows: Rows
    anchors: Rows
    dtype: Any
    symmetric: bool = False

    def product(self, name: str, weights: Array) -> Array:
        """K @ weights, in one pass."""
        row_parts, anchor_parts = self.partition(weights.shape[1])
        pairs = [
            (row, anchor)
            for row in range(len(row_parts))
            for anchor in range(row if self.symmetric else 0, len(anchor_parts))
        ]
        weights = weights.astype(self.dtype, copy=False)
        inputs = (self.kernel, self.rows.steps, self.anchors.steps, weights)
        parts = run_stage(
            Stage(name, len(pairs), inputs),
            lambda: self._graph(name, pairs, row_parts, anchor_parts, weights),
        )
        return np.concatenate(parts)

    def to_dask(self) -> Any:
        """The matrix itself, as a lazy Dask array."""
        import dask.array as da

        graph, work = self._start_graph()
        name, parts = (
            unique_name("kernel"),
            [list(spans(len(r), _CHUNK)) for r in (self.rows, self.anchors)],
        )
        for (row, rows), (anchor, anchors) in product(*map(enumerate, parts)):
            inputs: list[TaskRef] = []
            add_task(
                graph, (name, row, anchor), self._pair(rows, anchors, inputs).matrix, work, *inputs
            )
        chunks = tuple(tuple(part.stop - part.start for part in each) for each in parts)
        return da.Array(graph, name, chunks, meta=np.empty((0, 0), self.dtype))

    def partition(self, n_columns: int) -> tuple[list[slice], list[slice]]:
        """Blocks that keep every thread busy and fit in memory. Refuses too many pairs."""
        plan = Plan.current()
        row_bytes = max(self.rows.row_bytes, self.anchors.row_bytes) + 8 * n_columns
        plan.require_task(64 * _PAIR_COPIES * row_bytes, "The exact solver", _REMEDY)
        fitting = int(min(plan.task_bytes / _PAIR_COPIES, _MAX_PAIR_BYTES) / row_bytes)
        side = 4 * sqrt(2 * plan.threads if self.symmetric else plan.threads)

        def parts(count: int) -> list[slice]:
            balanced = ceil(count / side / TILE_ROWS) * TILE_ROWS
            return list(spans(count, min(max(balanced, 2 * TILE_ROWS), fitting)))

        row_parts, anchor_parts = parts(len(self.rows)), parts(len(self.anchors))
        tasks = len(row_parts) * len(anchor_parts) // (1 + self.symmetric)
        if tasks > MAX_TASKS:
            raise InputError(
                f"The exact solver would need {tasks:,} tasks a pass for {len(self.rows):,} rows, "
                f"and the limit is {MAX_TASKS:,}. {_REMEDY}."
            )
        return row_parts, anchor_parts

    def _graph(
        self,
        name: str,
        pairs: Sequence[tuple[int, int]],
        row_parts: Sequence[slice],
        anchor_parts: Sequence[slice],
        weights: Array,
    ) -> tuple[Graph, list[Any], list[Any]]:
        graph, work = self._start_graph()
        shared = [share(graph, weights[part]) for part in anchor_parts]
        prefix, leaves = unique_name(name), []
        terms: list[list[Any]] = [[] for _ in row_parts]
        for row, anchor in pairs:
            inputs: list[TaskRef] = []
            pair = self._pair(row_parts[row], anchor_parts[anchor], inputs)
            mirrored = shared[row] if self.symmetric else None
            done = add_task(
                graph, (prefix, row, anchor), pair, work, shared[anchor], mirrored, *inputs
            )
            leaves.append(done.key)
            for side, owner in enumerate([row, anchor] if self.symmetric else [row]):
                key = (f"term-{prefix}", row, anchor, side)
                terms[owner].append(add_task(graph, key, getitem, done, side).key)
        return graph, [add_merge_tree(graph, keys, add) for keys in terms], leaves

    def _start_graph(self) -> tuple[Graph, TaskRef]:
        graph: Graph = {**self.rows.graph, **self.anchors.graph}
        return graph, share(
            graph, _Work(self.kernel, self.dtype, self.rows.steps, self.anchors.steps)
        )

    def _pair(self, rows: slice, anchors: slice, inputs: list[TaskRef]) -> _Pair:
        return _Pair(
            plan_read(self.rows, rows.start, rows.stop, inputs),
            plan_read(self.anchors, anchors.start, anchors.stop, inputs),
            self.symmetric and rows == anchors,
        )


@dataclass(frozen=True)
class _Work:
    kernel: Kernel
    dtype: Any
    row_steps: tuple[Step, ...]
    anchor_steps: tuple[Step, ...]


@dataclass(frozen=True)
class _Pair:
    """One task. A tile of a symmetric matrix also serves as its mirror image."""

    rows: Read
    anchors: Read
    on_diagonal: bool

    def __call__(
        self, work: _Work, weights: Array, mirrored: Array | None, *inputs: Block
    ) -> tuple[Array, ...]:
        tiles, block = self._read(work, inputs)
        if mirrored is None:
            return (tiles.product(block, weights),)
        return tiles.both_products(block, weights, mirrored, self.on_diagonal)

    def matrix(self, work: _Work, *inputs: Block) -> Array:
        tiles, block = self._read(work, inputs)
        return tiles.matrix(block)

    def _read(self, work: _Work, inputs: Sequence[Block]) -> tuple[KernelTiles, Block]:
        anchors = self.anchors(work.anchor_steps, inputs)
        return KernelTiles(work.kernel, anchors, work.dtype), self.rows(work.row_steps, inputs)
