"""Choose some rows, or join several sets of the same rows, wherever they lie."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dkalign.blocks.engine import Graph, unique_name
from dkalign.blocks.fused import add_block_tasks, plan_read
from dkalign.blocks.passes import Reduction, collect, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.linalg.arrays import Array, Block
from dkalign.storage.row_sources import RowData, selected


def selection(mask: Array | Rows) -> Callable[[RowData], RowData]:
    """A function that gives the rows where `mask` is true. A lazy mask is never gathered."""
    if not isinstance(mask, Rows):
        return partial(_chosen, mask)
    (lengths,) = run("choosing rows", Reduction(_counted, add, mask))
    return lambda data: _tasks(_where, [mask, rows := as_rows(data)], lengths, rows)


def zipped(function: Callable[..., Block], parts: Sequence[RowData], **changes: Any) -> RowData:
    """`function` of the same rows of all `parts`. `changes` are those of `Rows.map`."""
    first, *others = parts
    if not isinstance(first, Rows):
        return function(first, *(collect("rows", p) if isinstance(p, Rows) else p for p in others))
    fused = first.map_with_start(_Zipping(function, others), **changes)
    if not any(isinstance(each, Rows) and each.is_computed for each in others):
        return fused
    lengths = np.diff(first.bounds).tolist()
    return _tasks(partial(_applied, function), list(map(as_rows, parts)), lengths, fused)


@dataclass(frozen=True)
class _Zipping:
    function: Callable[..., Block]
    others: list[RowData]

    def __call__(self, block: Block, start: int) -> Block:
        stop = start + block.shape[0]
        parts = (
            plan_read(each, start, stop, [])(each.steps, ())
            if isinstance(each, Rows)
            else each[start:stop]
            for each in self.others
        )
        return self.function(block, *parts)


def _chosen(mask: Array, data: RowData) -> RowData:
    if not (isinstance(data, Rows) and data.is_computed):
        return selected(data, mask)
    lengths = [int(np.count_nonzero(mask[start:stop])) for start, stop in data.blocks]
    return _tasks(partial(_where_set, np.packbits(mask)), [data], lengths, data)


def _tasks(step: Callable[..., Block], rows: list[Rows], lengths: list[int], like: Rows) -> Rows:
    graph: Graph = {}
    name = unique_name("rows")
    keys = [(name, index) for index in range(len(lengths))]
    add_block_tasks(graph, keys, step, rows)
    layout = (like.tail, like.dtype, like.kind, like.row_bytes)
    return Rows.of([TaskRef(key) for key in keys], lengths, *layout, graph)


def _counted(_start: int, mask: Array) -> list[int]:
    return [int(np.count_nonzero(mask))]


def _where(_start: int, mask: Array, block: Block) -> Block:
    return block[np.flatnonzero(mask)]


def _where_set(bits: Array, start: int, block: Block) -> Block:
    mask = np.unpackbits(bits[start // 8 :], count=start % 8 + block.shape[0])[start % 8 :]
    return _where(start, mask, block)


def _applied(function: Callable[..., Block], _start: int, *blocks: Block) -> Block:
    return function(*blocks)
