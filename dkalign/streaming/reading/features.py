"""Leave out the rows whose features no model can take, or that name no domain."""

from __future__ import annotations

from functools import partial

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.passes import take
from dkalign.blocks.rows import Rows
from dkalign.data.files.datasets import Batch
from dkalign.data.files.ids import id_texts
from dkalign.errors import InputError
from dkalign.linalg.arrays import Block
from dkalign.storage.row_sources import reduced
from dkalign.streaming.reading.rejects import MOST_REJECTS, Reject, Rejects

_LARGEST = 1e150  # Squares must be finite too.


def finite_rows(batch: Batch, dtype: str, rejects: Rejects) -> Batch:
    if not len(batch) or batch.X.dtype.kind != "f":
        return batch
    find = partial(_not_finite, min(float(np.finfo(dtype).max), _LARGEST))
    return _without(batch, reduced("checking the rows", find, _few, batch.X), rejects)


def named_rows(batch: Batch, rejects: Rejects) -> Batch:
    """Of arrays. A table's rows without a domain have gone with its other bad cells."""
    if not len(batch) or batch.sample_domain is None:
        return batch
    return _without(batch, reduced("checking names", _unnamed, _few, batch.sample_domain), rejects)


def _without(batch: Batch, found: list[Reject], rejects: Rejects) -> Batch:
    if not found:
        return batch
    if len(found) == len(batch):
        raise InputError(f"No row can be used. Row 1: {found[0].reason}.")
    kept = np.ones(len(batch), bool)
    kept[positions := np.array([each.position for each in found])] = False
    if (ids := batch.ids) is not None:
        texts = id_texts(take("ids", ids, positions) if isinstance(ids, Rows) else ids[positions])
        found = [each._replace(id=id) for each, id in zip(found, texts, strict=True)]
    rejects.add(found)
    return batch.select(kept)


def _not_finite(largest: float, start: int, block: Block) -> list[Reject]:
    values = block.data if sp.issparse(block) else block
    if not (bad := ~(np.abs(values) <= np.float64(largest))).any():
        return []
    rows, columns = (at[bad] for at in block.tocoo().coords) if values.ndim == 1 else bad.nonzero()
    rows, first = np.unique(rows, return_index=True)
    return [
        Reject(start + row, f"Feature {column + 1} is {value:g}, which is no usable number")
        for row, column, value in zip(
            rows.tolist(), columns[first], values[bad][first], strict=True
        )
    ]


def _unnamed(start: int, names: Block) -> list[Reject]:
    rows = np.flatnonzero(names == "").tolist()
    return [Reject(start + row, "The name of its domain is empty") for row in rows]


def _few(first: list[Reject], second: list[Reject]) -> list[Reject]:
    return (first + second)[: MOST_REJECTS + 1]
