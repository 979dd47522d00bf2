"""Raw counts, such as a cell's transcripts, and their logarithms."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Array, Block, row_sums, with_values

TOTAL = 1e4
LARGEST_LOG = 20
FILLED = 0.01  # Cells fill more of their genes, and documents less of their vocabulary.

_FEWEST_COLUMNS = 100
_TAIL = 4  # The largest thousandth of the counts are at least so many times their median.
_LOOKED_AT = 64
_FEWEST_GENES = 0.2  # Of what nearly all of the source's cells have.
_FEWEST_CELLS = 20


def log_counts(block: Block) -> Block:
    """log(1 + counts per 10,000), of amounts in any unit."""
    values = np.abs(block.data if sp.issparse(block) else block)
    totals = row_sums(block, values) if sp.issparse(block) else values.sum(axis=1, dtype=float)
    factors = (TOTAL / np.where(totals, totals, 1)).astype(values.dtype)
    values *= np.repeat(factors, np.diff(block.indptr)) if sp.issparse(block) else factors[:, None]
    values += 1
    np.log(values, out=values)  # Several times as quick as log1p.
    return with_values(block, values) if sp.issparse(block) else values


def are_amounts(rows: Block) -> bool:
    """Whether these are counts, in any unit and perhaps not whole, rather than their logs."""
    some = _some(rows, 4 * _LOOKED_AT)
    if not some.nnz or some.data.min() < 0:
        return False
    totals = _totals(some)
    is_large = row_sums(some, some.data >= LARGEST_LOG) > 0
    return bool(
        np.mean(some.data % 1 == 0) > 0.5
        or is_large.sum() > 0.05 * len(totals)
        or np.allclose(totals, 1, atol=0.01)
    )


def are_counts(rows: Block) -> bool:
    """Many columns with a long tail, which pixels and ratings lack: whole, or of one total."""
    some = _some(rows, _LOOKED_AT)
    if rows.shape[1] < _FEWEST_COLUMNS or not some.nnz or some.data.min() < 0:
        return False
    values, totals = some.data, _totals(some)
    is_normalised = np.ptp(totals) < 1e-3 * totals[0] and 2 * some.nnz < np.prod(some.shape)
    median, high = np.quantile(values, [0.5, 0.999])
    has_tail = _TAIL * median <= high < values.max()
    return bool(has_tail and (np.mean(values % 1 == 0) > 0.5 or is_normalised))


def are_logs(rows: Block) -> bool:
    """Whether they are log(1 + counts times a factor), so that raw counts may come later."""
    some = _some(rows, _LOOKED_AT).astype(np.float64)
    if rows.shape[1] < _FEWEST_COLUMNS or not some.nnz:
        return False
    if not 0 < some.data.min() <= some.data.max() < LARGEST_LOG:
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


def usual_genes(rows: Block) -> float:
    """How many genes all but a few of these cells show."""
    return float(np.quantile(_genes(rows), 0.02))


def are_cells(rows: Block, genes: float) -> Array:
    """Not empty droplets, which show far fewer `genes`. If all do, they were read shallowly."""
    is_cell = _genes(rows) >= _FEWEST_GENES * genes
    return np.asarray(is_cell | (is_cell.sum() < _FEWEST_CELLS))


def _genes(rows: Block) -> Array:
    return row_sums(rows, rows.data != 0) if sp.issparse(rows) else np.count_nonzero(rows, axis=1)


def _totals(some: Block) -> Array:
    return row_sums(some, some.data)[np.diff(some.indptr) > 0]


def _some(rows: Block, count: int) -> Block:
    some = sp.csr_array(rows[:: rows.shape[0] // count + 1], copy=True)
    some.eliminate_zeros()
    return some
