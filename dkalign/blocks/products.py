"""Products with a kernel matrix between two sets of chunked rows, one task a pair of blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import ceil, sqrt
from operator import add, getitem
from typing import Any

import numpy as np
from dask.task_spec import DataNode, TaskRef

from dkalign.blocks.engine import (
    Graph,
    active_client,
    add_task,
    share,
    tasks_share_memory,
    unique_name,
)
from dkalign.blocks.fused import Read, plan_read
from dkalign.blocks.passes import Stage, add_merge_tree, run_stage
from dkalign.blocks.plan import MAX_TASKS, Plan
from dkalign.blocks.rows import Rows, Step
from dkalign.errors import InputError, option
from dkalign.linalg.arrays import Array, Block, spans
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.tiles import TILE_SIDE, KernelTiles, Tile, both_products, side_for_products

_PAIR_COPIES = (
    8  # Two blocks as stored and as normalised, and the anchors as the kernel wants them.
)
_MAX_PAIR_BYTES = 2**26
_COSTLY_COLUMNS = 256
_WHOLE_PATCHES = 64
_VECTOR_COLUMNS = 8  # BLAS takes longer over 30 columns than over 32.
_KEPT_SHARE = 0.25  # Of the memory that all tasks together may use.
_MAX_KEPT_BYTES = 2**30  # For each thread.
_CHUNK = 2048
_REMEDY = f"Use {option('solver', 'landmarks')}"


@dataclass(frozen=True)
class KernelMatrix:
    """k(rows, anchors), formed anew in each pass unless `kept`.

    With `symmetric`, both stand for the same rows.
    """

    kernel: Kernel
    rows: Rows
    anchors: Rows
    dtype: Any
    symmetric: bool = False
    _kept: _KeptTiles | None = field(default=None, repr=False)

    def product(self, name: str, weights: Array) -> Array:
        """K @ weights, in one pass."""
        parts = self._kept.parts if self._kept else self.partition(weights.shape[1])
        pairs, width = self._pairs(*parts), weights.shape[1]
        spare = -width % _VECTOR_COLUMNS if width % _VECTOR_COLUMNS > 1 else 0
        weights = np.pad(weights.astype(self.dtype, copy=False), ((0, 0), (0, spare)))
        inputs = (self.kernel, self.rows.steps, self.anchors.steps, weights)
        stage = Stage(name, len(pairs), inputs)
        found = run_stage(stage, lambda: self._graph(name, pairs, *parts, weights))
        return np.concatenate([part[:, :width] for part in found])

    @property
    def _is_cheap(self) -> bool:
        is_product = self.rows.kind == "dense" and self.kernel.name in ("rbf", "poly")
        return is_product and self.rows.tail[0] < _COSTLY_COLUMNS

    @property
    def can_be_kept(self) -> bool:
        """Whether forming the tiles costs far more than reading them, and there is ample room."""
        if not self.symmetric or self._is_cheap or self.kernel.name == "precomputed":
            return False
        plan, count = Plan.current(), len(self.rows)
        # A single-precision kernel may turn out to need double, which the share allows for.
        needed = np.dtype(self.dtype).itemsize * count * (count + TILE_SIDE) / 2
        room = plan.threads * min(_KEPT_SHARE * plan.task_bytes, _MAX_KEPT_BYTES)
        return needed <= room and (tasks_share_memory() or active_client() is not None)

    def kept(self, name: str, n_columns: int) -> KernelMatrix:
        """The same matrix with its tiles in the workers' memory, until it is dropped."""
        parts, client, prefix = self.partition(n_columns), active_client(), unique_name(name)
        keys = {pair: (prefix, *pair) for pair in self._pairs(*parts)}
        nodes: Graph = {}

        def build() -> tuple[Graph, list[Any], list[Any]]:
            graph, work = self._start_graph()
            for (row, anchor), key in keys.items():
                inputs: list[TaskRef] = []
                pair = self._pair(parts[0][row], parts[1][anchor], inputs)
                add_task(graph, key, pair.tiles, work, *inputs)
            wanted: list[Any] = list(keys.values())
            if client is not None:  # The tiles stay there, and only their number comes back.
                nodes.update(zip(wanted, client.get(graph, wanted, sync=False), strict=True))
                graph, counted = dict(nodes), unique_name("count")
                wanted = [add_task(graph, (counted, *k[1:]), len, TaskRef(k)).key for k in wanted]
            return graph, wanted, wanted

        found = run_stage(Stage(name, len(keys), (self.kernel, self.rows.steps), True), build)
        if client is None:
            nodes = {k: DataNode(k, tiles) for k, tiles in zip(keys.values(), found, strict=True)}
        return replace(self, _kept=_KeptTiles(parts, keys, nodes))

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
        side = 2 * sqrt(2 * plan.threads if self.symmetric else plan.threads)
        least = TILE_SIDE * (4 if self.rows.kind == "sparse" else 2)  # Those take long to prepare.

        def parts(count: int) -> list[slice]:
            balanced = ceil(count / side / _WHOLE_PATCHES) * _WHOLE_PATCHES
            return list(spans(count, min(max(balanced, least), fitting)))

        row_parts, anchor_parts = parts(len(self.rows)), parts(len(self.anchors))
        tasks = len(row_parts) * len(anchor_parts) // (1 + self.symmetric)
        if tasks > MAX_TASKS:
            raise InputError(
                f"The exact solver would need {tasks:,} tasks a pass for {len(self.rows):,} rows, "
                f"and the limit is {MAX_TASKS:,}. {_REMEDY}."
            )
        return row_parts, anchor_parts

    def _pairs(self, row_parts: list[slice], anchor_parts: list[slice]) -> list[tuple[int, int]]:
        pairs = product(range(len(row_parts)), range(len(anchor_parts)))
        return [(row, anchor) for row, anchor in pairs if anchor >= row or not self.symmetric]

    def _graph(
        self,
        name: str,
        pairs: Sequence[tuple[int, int]],
        row_parts: Sequence[slice],
        anchor_parts: Sequence[slice],
        weights: Array,
    ) -> tuple[Graph, list[Any], list[Any]]:
        graph, work = self._start_graph()
        graph.update(self._kept.nodes if self._kept else {})
        shared = [share(graph, weights[part]) for part in anchor_parts]
        prefix, leaves = unique_name(name), []
        terms: list[list[Any]] = [[] for _ in row_parts]
        for row, anchor in pairs:
            key, own = (prefix, row, anchor), shared[row] if self.symmetric else None
            if self._kept:
                tiles = TaskRef(self._kept.keys[row, anchor])
                done = add_task(
                    graph, key, both_products, tiles, shared[anchor], own, row == anchor
                )
            else:
                inputs: list[TaskRef] = []
                pair = self._pair(row_parts[row], anchor_parts[anchor], inputs)
                done = add_task(graph, key, pair, work, shared[anchor], own, *inputs)
            leaves.append(done.key)
            for side, owner in enumerate([row, anchor] if self.symmetric else [row]):
                term = (f"term-{prefix}", row, anchor, side)
                terms[owner].append(add_task(graph, term, getitem, done, side).key)
        return graph, [add_merge_tree(graph, keys, add) for keys in terms], leaves

    def _start_graph(self) -> tuple[Graph, TaskRef]:
        graph: Graph = {**self.rows.graph, **self.anchors.graph}
        return graph, share(
            graph,
            _Work(self.kernel, self.dtype, self.rows.steps, self.anchors.steps, self._is_cheap),
        )

    def _pair(self, rows: slice, anchors: slice, inputs: list[TaskRef]) -> _Pair:
        return _Pair(
            plan_read(self.rows, rows.start, rows.stop, inputs),
            plan_read(self.anchors, anchors.start, anchors.stop, inputs),
            self.symmetric and rows == anchors,
        )


@dataclass(frozen=True)
class _KeptTiles:
    """For each pair of `parts`, the key in `nodes` that holds its tiles."""

    parts: tuple[list[slice], list[slice]]
    keys: dict[tuple[int, int], Any]
    nodes: Graph


@dataclass(frozen=True)
class _Work:
    kernel: Kernel
    dtype: Any
    row_steps: tuple[Step, ...]
    anchor_steps: tuple[Step, ...]
    is_cheap: bool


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
        formed = tiles.tiles(block, self.on_diagonal)
        return both_products(formed, weights, mirrored, self.on_diagonal)

    def tiles(self, work: _Work, *inputs: Block) -> list[Tile]:
        tiles, block = self._read(work, inputs)
        return list(tiles.tiles(block, self.on_diagonal, lasting=True))

    def matrix(self, work: _Work, *inputs: Block) -> Array:
        tiles, block = self._read(work, inputs)
        return tiles.matrix(block)

    def _read(self, work: _Work, inputs: Sequence[Block]) -> tuple[KernelTiles, Block]:
        anchors = self.anchors(work.anchor_steps, inputs)
        side = side_for_products() if work.is_cheap else TILE_SIDE
        return KernelTiles(work.kernel, anchors, work.dtype, side), self.rows(
            work.row_steps, inputs
        )
