"""Write data to Zarr: checksummed, and from the workers when it is lazy."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from operator import add
from typing import Any

import numpy as np
import scipy.sparse as sp
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from dkalign.blocks.fused import Read, plan_read
from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows, Step
from dkalign.errors import reaching
from dkalign.linalg.arrays import Array, Block
from dkalign.storage.row_sources import RowData

_CHUNK_BYTES = 4 * 2**20
_TASK_ROWS = 2**20
_TEXT_BYTES = 64


def create_array(
    url: str, shape: tuple[int, ...], dtype: np.dtype[Any], chunk_rows: int
) -> zarr.Array:
    """Every chunk will be written, so that a missing one can be told from one of zeros."""
    with reaching(url):
        return zarr.create_array(
            url,
            shape=shape,
            dtype=str if dtype.kind in "UO" else dtype,
            chunks=(max(chunk_rows, 1), *(max(size, 1) for size in shape[1:])),
            compressors=[ZstdCodec(level=1), Crc32cCodec()],
        )


def create_group(url: str, attributes: dict[str, Any]) -> None:
    with reaching(url):
        zarr.create_group(url, attributes=attributes)


def put(url: str, start: int, block: Array) -> None:
    """Write a block that begins and ends with the array's chunks."""
    with reaching(url):
        array = zarr.open_array(url, mode="r+").with_config({"write_empty_chunks": True})
        array[start : start + len(block)] = block


def in_chunks(rows: Rows, size: int) -> Rows:
    """The same rows in blocks of exactly `size`: two tasks must never write to one chunk."""
    return replace(rows, bounds=(*range(0, max(len(rows), 1), size), len(rows)))


def write_arrays(url: str, members: Mapping[str, RowData]) -> None:
    """Write the members of the group at `url`. CSR rows get anndata's layout."""
    flat: dict[str, RowData] = {}
    for name, data in members.items():
        if sp.issparse(data) or getattr(data, "kind", "") == "sparse":
            layout = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0"}
            create_group(f"{url}/{name}", {**layout, "shape": list(map(int, data.shape))})
            flat |= {f"{url}/{name}/{key}": array for key, array in _csr_members(data).items()}
        else:
            flat[f"{url}/{name}"] = data
    writes = []
    for target, data in flat.items():
        item_bytes = _TEXT_BYTES if data.dtype == object else data.dtype.itemsize
        fitting = _CHUNK_BYTES // max(item_bytes * math.prod(data.shape[1:]), 1)
        size = max(min(fitting, len(data), _TASK_ROWS if isinstance(data, Rows) else fitting), 1)
        create_array(target, data.shape, data.dtype, size)
        if isinstance(data, Rows):
            writes.append(Reduction(partial(put, target), nothing, in_chunks(data, size)))
        else:
            put(target, 0, data)
    if writes:
        run("writing", *writes, writes=True)


def nothing(*_: Any) -> None:
    """The merge of tasks that only write."""


@dataclass(frozen=True)
class _CsrMember:
    """One of the three arrays of a block of CSR rows, whose entries follow `offset` others."""

    read: Read
    steps: Sequence[Step]
    name: str
    offset: int

    def __getitem__(self, entries: slice) -> Array:
        array = getattr(self.read(self.steps, ()), self.name)
        if self.name == "indptr":
            return array[1:][entries].astype(np.int64) + self.offset
        return array[entries]


def _csr_members(data: Block | Rows) -> dict[str, RowData]:
    if not isinstance(data, Rows):
        return {"data": data.data, "indices": data.indices, "indptr": data.indptr.astype(np.int64)}
    (counts,) = run("counting entries", Reduction(_entry_count, add, data))
    reads = [plan_read(data, start, stop, []) for start, stop in data.blocks]

    def sources(name: str) -> list[Any]:
        pairs = zip(reads, accumulate([0, *counts[:-1]]), strict=True)
        return [_CsrMember(read, data.steps, name, offset) for read, offset in pairs]

    lengths = [1, *(stop - start for start, stop in data.blocks)]
    return {
        "data": Rows.of(sources("data"), counts, (), data.dtype),
        "indices": Rows.of(sources("indices"), counts, (), np.int32),
        "indptr": Rows.of([np.zeros(1, np.int64), *sources("indptr")], lengths, (), np.int64),
    }


def _entry_count(_start: int, block: Block) -> list[int]:
    return [int(block.nnz)]
