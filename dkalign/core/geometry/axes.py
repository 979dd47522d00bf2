"""The principal axes of a few rows of any width."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from dkalign.core.projection import InputBasis, Projection
from dkalign.linalg.arrays import Array, Block, ColumnPicker, is_filled, stack
from dkalign.linalg.draws import generator
from dkalign.linalg.moments import column_moments
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS

_MOST_COLUMNS = 4096
_SPARE_AXES = 16
_POWER_STEPS = 3


def principal_axes(parts: Sequence[Block], count: int, seed: int) -> Projection:
    """Of the `parts`, each about its own mean, in their most varying columns.

    The first part's scores have mean zero.
    """
    width, dtype = parts[0].shape[1], parts[0].dtype
    basis = InputBasis(width, columns=_columns(stack(parts)))
    parts = [basis.selected(part) for part in parts]
    means = np.array([part.mean(axis=0, dtype=np.float64) for part in parts])
    axes = _axes(parts, means, count, seed)
    if sp.issparse(parts[0]):
        return Projection(basis, axes.astype(dtype), -means[0] @ axes)
    return Projection(InputBasis(width, means[0], basis.columns), axes, np.zeros(axes.shape[1]))


def _columns(rows: Block) -> Array | None:
    """Not those in which few sparse rows have a value: their weights would single the rows out."""
    if not sp.issparse(rows) and rows.shape[1] <= _MOST_COLUMNS:
        return None
    columns = np.arange(rows.shape[1])
    if sp.issparse(rows):
        users = np.bincount(rows.indices, minlength=rows.shape[1])
        columns = np.flatnonzero(users >= min(FEWEST_MEMBERS, users.max()))
        if len(columns) <= _MOST_COLUMNS:
            return columns
        rows = ColumnPicker(columns, rows.shape[1])(rows)
    order = np.argsort(-column_moments(rows).scatter, kind="stable")
    return np.sort(columns[order[:_MOST_COLUMNS]])


def _axes(parts: Sequence[Block], means: Array, count: int, seed: int) -> Array:
    rows, owner = stack(parts), np.repeat(np.arange(len(parts)), [p.shape[0] for p in parts])
    if is_filled(rows):
        rows = rows.toarray()
    if not sp.issparse(rows):  # Sparse rows are centred after each product instead.
        rows, means = rows - means.astype(rows.dtype)[owner], 0 * means
    unit = abs(rows).max() or 1
    rows, means = (rows / unit).astype(np.float32), (means / unit).astype(np.float32)
    members = np.eye(len(parts), dtype=np.float32)[owner]

    def images_of(span: Array) -> Array:
        return np.asarray(rows.T @ span - means.T @ (members.T @ span))

    # Random signs for rows, not columns, so that the columns' order changes nothing.
    size = min(count + _SPARE_AXES, *rows.shape)
    span = generator(seed, "axes").standard_normal((len(owner), size), np.float32)
    for _ in range(_POWER_STEPS):
        images = images_of(span)
        span = np.linalg.qr(rows @ images - (means @ images)[owner])[0]
    images = images_of(span).astype(np.float64)
    values, vectors = np.linalg.eigh(images.T @ images)
    kept = np.flatnonzero(values >= 1e-10 * values[-1])[::-1][:count]
    axes = images @ (vectors[:, kept] / np.sqrt(values[kept].clip(np.finfo(float).tiny)))
    return axes * np.where(axes[np.abs(axes).argmax(axis=0), np.arange(len(kept))] < 0, -1, 1)
