"""The principal axes of a few rows of any width."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from dkalign.alignment.core.projection import InputBasis, Projection
from dkalign.linalg.arrays import Block, stack
from dkalign.linalg.draws import generator
from dkalign.linalg.moments import column_moments

_MOST_COLUMNS = 4096
_SPARE_AXES = 16
_POWER_STEPS = 3


def principal_axes(parts: Sequence[Block], count: int, seed: int) -> Projection:
    """Of the `parts`, each about its own mean, in their most varying columns.

    The first part's scores have mean zero.
    """
    width, dtype, columns = parts[0].shape[1], parts[0].dtype, None
    if width > _MOST_COLUMNS:
        scatter = column_moments(stack(parts)).scatter
        columns = np.sort(np.argpartition(-scatter, _MOST_COLUMNS)[:_MOST_COLUMNS])
    basis = InputBasis(width, columns=columns)
    dense = [p.toarray() if sp.issparse(p) else p for p in map(basis.selected, parts)]
    means = [part.mean(axis=0, dtype=np.float64) for part in dense]
    rows = np.vstack([p - m.astype(dtype) for p, m in zip(dense, means, strict=True)], dtype="f4")
    rows /= np.abs(rows).max() or 1
    # Random signs for rows, not columns, so that the columns' order changes nothing.
    size = min(count + _SPARE_AXES, *rows.shape)
    span = generator(seed, "axes").standard_normal((len(rows), size), np.float32)
    for _ in range(_POWER_STEPS):
        span = np.linalg.qr(rows @ (rows.T @ span))[0]
    images = (rows.T @ span).astype(np.float64)
    values, vectors = np.linalg.eigh(images.T @ images)
    kept = np.flatnonzero(values >= 1e-10 * values[-1])[::-1][:count]
    axes = images @ (vectors[:, kept] / np.sqrt(values[kept].clip(np.finfo(float).tiny)))
    axes *= np.where(axes[np.abs(axes).argmax(axis=0), np.arange(len(kept))] < 0, -1, 1)
    if sp.issparse(parts[0]):
        return Projection(basis, axes.astype(dtype), -means[0] @ axes)
    return Projection(InputBasis(width, means[0], columns), axes, np.zeros(len(kept)))
