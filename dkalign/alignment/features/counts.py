"""Raw counts, such as a cell's transcripts, and their logarithms."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Block, row_sums, with_values
from dkalign.records import record

_FEWEST_COLUMNS = 100
_TAIL = 4  # The largest thousandth of the counts are at least so many times their median.
_LOOKED_AT = 64


@record("log-counts")
class LogCounts:
    """log(1 + counts per `total`) for each row of whole numbers. Other rows are logs already."""

    total: float = 1e4

    def __call__(self, block: Block) -> Block:
        if not sp.issparse(block):
            raw = np.all((block == np.rint(block)) & (block >= 0), axis=1)
            if not raw.any():
                return block
            factors = self.total / np.maximum(block.sum(axis=1, dtype=np.float64), 1)
            logs = np.log1p(np.abs(block) * factors.astype(block.dtype)[:, None])
            return logs if raw.all() else np.where(raw[:, None], logs, block)
        values, lengths = block.data, np.diff(block.indptr)
        other = (values != np.rint(values)) | (values < 0)
        raw = row_sums(block, other) == 0 if other.any() else np.ones(len(lengths), bool)
        if not raw.any():
            return block
        factors = self.total / np.maximum(row_sums(block, values), 1)
        logs = np.repeat(factors.astype(values.dtype), lengths)
        logs = np.log1p(np.abs(np.multiply(logs, values, out=logs), out=logs), out=logs)
        return with_values(
            block, logs if raw.all() else np.where(np.repeat(raw, lengths), logs, values)
        )


def are_counts(rows: Block) -> bool:
    """Many columns of whole numbers with a long tail, which pixels and ratings lack."""
    values = _some(rows).data
    if rows.shape[1] < _FEWEST_COLUMNS or not len(values) or values.min() < 0:
        return False
    median, high = np.quantile(values, [0.5, 0.999])
    return bool(np.all(values == np.rint(values)) and _TAIL * median <= high < values.max())


def are_logs(rows: Block) -> bool:
    """Whether they are log(1 + counts times a factor), so that raw counts may come later."""
    some = _some(rows).astype(np.float64)
    if (
        rows.shape[1] < _FEWEST_COLUMNS
        or not some.nnz
        or not 0 < some.data.min() <= some.data.max() < 20
    ):
        return False
    counts = np.concatenate(
        [v / v.min() for v in np.split(np.expm1(some.data), some.indptr) if len(v)]
    )
    several = counts[(counts > 1.01) & (counts < 10)]
    return bool(
        some.data.max() > 1
        and len(several)
        and np.mean(np.abs(several - np.rint(several)) < 0.01) > 0.8
        and np.any(some.data % 1)
    )


def _some(rows: Block) -> Block:
    some = sp.csr_array(rows[:: rows.shape[0] // _LOOKED_AT + 1], copy=True)
    some.eliminate_zeros()
    return some
