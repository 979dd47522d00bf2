"""Move target rows onto a source in the input space, where a kernel cannot see past a shift."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from dkalign.alignment.core.samples import Sample
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.moments import Moments, column_moments, moments_of
from dkalign.linalg.roots import transport_map

_MAX_CORRELATED_COLUMNS = 256
_SHRINKAGE = 0.1


def input_moments(sample: Sample) -> Moments | None:
    """Whole for narrow rows, and by column for wide ones. None for wide ones of mostly zeros."""
    count, width = sample.rows.shape
    if width <= _MAX_CORRELATED_COLUMNS:
        return moments_of(sample.rows, sample.weights)
    filled = sample.rows.nnz if sp.issparse(sample.rows) else np.count_nonzero(sample.rows)
    if 2 * filled <= count * width:
        return None
    return column_moments(sample.evened(count, 0, "columns").rows)


def transported(rows: Block, own: Moments | None, sources: Sequence[Moments | None]) -> list[Block]:
    """The rows moved onto each source, by the optimal transport map between the two Gaussians."""
    return [] if own is None else [_moved(rows, own, onto) for onto in sources if onto is not None]


def _moved(rows: Block, own: Moments, onto: Moments) -> Block:
    moved, here, there = _dense(rows) - own.mean, _shrunk(own.covariance), _shrunk(onto.covariance)
    moved = moved * np.sqrt(there / here) if here.ndim == 1 else moved @ transport_map(here, there)
    moved = (moved + onto.mean).astype(rows.dtype)
    return sp.csr_array(moved) if sp.issparse(rows) else moved


def _shrunk(covariance: Array) -> Array:
    diagonal = covariance.ndim == 1
    floor = _SHRINKAGE * (covariance if diagonal else covariance.diagonal()).mean() or 1.0
    return covariance + floor * (1 if diagonal else np.eye(len(covariance)))


def _dense(rows: Block) -> Array:
    return np.array(rows.toarray() if sp.issparse(rows) else rows, np.float64)
