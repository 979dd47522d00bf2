"""Make `Rows` from arrays in memory, Dask arrays and Zarr arrays."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.task_spec import TaskRef
from dask.utils import ensure_dict

from dkalign.blocks.engine import (
    PIECE_BYTES,
    Graph,
    active_client,
    add_task,
    execute,
    leave_task_thread,
    unique_name,
)
from dkalign.blocks.plan import Plan
from dkalign.blocks.rows import Rows, kind_of
from dkalign.errors import InputError
from dkalign.linalg.arrays import Block, n_bytes, spans

_MAX_DECODES = 3


def is_lazy(data: Any) -> bool:
    """Whether `data` is read block by block rather than held in memory."""
    return isinstance(data, Rows) or _is_array_of("dask.array", data) or _is_array_of("zarr", data)


def as_rows(data: Any) -> Rows:
    """`Rows` from an ndarray, a CSR array, a Dask array or a Zarr array."""
    if isinstance(data, Rows):
        return data
    if _is_array_of("dask.array", data):
        return _from_dask(data)
    if _is_array_of("zarr", data):
        return _from_zarr(data)
    return _from_memory(data)


def constant(count: int, value: Any) -> Rows:
    """One number for every row, in no memory."""
    return Rows.of([_Constant(np.asarray(value))], [count], (), np.asarray(value).dtype)


@dataclass(frozen=True)
class _Constant:
    value: Any

    def __getitem__(self, rows: slice) -> Block:
        return np.full(rows.stop - rows.start, self.value)


def _is_array_of(module: str, data: Any) -> bool:
    return module in sys.modules and isinstance(data, sys.modules[module].Array)


def _from_memory(block: Block) -> Rows:
    count, client = block.shape[0], active_client()
    row_bytes = n_bytes(block) / max(count, 1)
    layout = (block.shape[1:], block.dtype, kind_of(block), row_bytes)
    if client is None or not count:
        return Rows.of([block], [count], *layout)
    # Submitted rather than scattered, so that a piece outlives the worker that held it.
    size = min(Plan.current().block_rows(count, row_bytes), int(PIECE_BYTES / max(row_bytes, 1)))
    parts = list(spans(count, max(size, 1)))
    pieces = [client.submit(_unbox, _Box(block[part]), key=unique_name("rows")) for part in parts]
    lengths = [part.stop - part.start for part in parts]
    graph = {piece.key: piece for piece in pieces}
    return Rows.of([TaskRef(key) for key in graph], lengths, *layout, graph)


def _from_zarr(array: Any) -> Rows:
    from dkalign.blocks.zarr_reading import guarded

    leave_task_thread()
    if not array.shape:
        raise InputError("A Zarr array with no dimensions holds no rows.")
    plan, chunk = Plan.current(), np.minimum(array.chunks, array.shape)
    needed = 2 * np.prod(chunk, dtype=float) * array.dtype.itemsize
    plan.require_task(needed, "Decoding one Zarr chunk", "Store the array in smaller chunks")
    rows = Rows.of([guarded(array)], array.shape[:1], array.shape[1:], array.dtype)
    # Each block decodes the whole of the chunks that it touches, so tall chunks want tall blocks.
    tall = min(-(-int(chunk[0]) // _MAX_DECODES), plan.most_rows(rows.row_bytes))
    return rows.cut(tall) if tall > plan.block_rows(len(rows), rows.row_bytes) else rows


def _from_dask(array: Any) -> Rows:
    import dask

    leave_task_thread()
    if "zarr" in sys.modules and active_client() is not None:
        from dkalign.blocks.zarr_reading import with_guards

        array = with_guards(array)
    if any(np.isnan(size) for size in array.shape):
        array = array.copy().compute_chunk_sizes()
    if any(count > 1 for count in array.numblocks[1:]):
        array = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
    futures = _futures_in(array)
    (array,) = dask.optimize(array)
    graph: Graph = {**ensure_dict(array.__dask_graph__()), **futures}
    keys = [(array.name, index, *[0] * (array.ndim - 1)) for index in range(array.numblocks[0])]
    lengths = array.chunks[0]
    meta = dask.array.utils.meta_from_array(array)
    kind, row_bytes = kind_of(meta), array.dtype.itemsize * np.prod(array.shape[1:], dtype=float)
    if kind == "sparse":
        largest = int(np.argmax(lengths))
        size = add_task(graph, unique_name("size"), _sparse_bytes, TaskRef(keys[largest]))
        row_bytes = execute(graph, [size.key], [])[0] / max(lengths[largest], 1)
    Plan.current().require_task(
        max(lengths) * row_bytes, "One chunk of the Dask array", "Create it with smaller chunks"
    )
    sources = [TaskRef(key) for key in keys]
    return Rows.of(sources, lengths, array.shape[1:], array.dtype, kind, row_bytes, graph)


def _futures_in(array: Any) -> Graph:
    """Optimising drops a graph's futures, and the cluster then frees their data."""
    if active_client() is None:
        return {}
    from distributed import Future

    return {key: task for key, task in array.__dask_graph__().items() if isinstance(task, Future)}


def _sparse_bytes(block: Any) -> int:
    return n_bytes(sp.csr_array(block))


class _Box:
    """Hides a block from Dask's search for futures among a task's arguments."""

    def __init__(self, block: Block) -> None:
        self.block = block


def _unbox(box: _Box) -> Block:
    return box.block
