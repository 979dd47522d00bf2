"""Means of neighbouring rows, which stand for the rows in whatever is saved."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import (
    Array,
    Block,
    ColumnPicker,
    is_filled,
    occupied_columns,
    with_values,
)
from dkalign.linalg.draws import draw_indices, generator

FEWEST_MEMBERS = 5
"""No mean is of fewer rows."""

_DIRECTIONS = 32
_SKETCHED_ROWS = 1024
_POWER_STEPS = 2


def neighbourhoods(rows: Block, most: int, seed: int, strata: Array | None = None) -> Array:
    """Each row's group, of at most `most`. The rows must be distinct.

    Rows are cut in two along their leading direction, where they part best, and so on down. A group
    keeps to one of the `strata`, but for those too small to fill one, which are pooled. Rows that
    are too few even then get -1.
    """
    count = rows.shape[0]
    strata = np.zeros(count, np.intp) if strata is None else strata
    strata, places = _places(strata, most)
    groups, order = np.full(count, -1), np.argsort(strata, kind="stable")
    order = order[places[strata[order]] > 0]
    if not len(order):
        return groups
    points = _sketch(rows, seed)
    sizes, places = np.bincount(strata, minlength=len(places))[places > 0], places[places > 0]
    while places.max() > 1:
        order, sizes, places = _halved(points, order, sizes, places)
    groups[order] = np.repeat(np.arange(len(sizes)), sizes)
    return groups


def group_means(values: Block, groups: Array) -> Block:
    """A row for each group, in the values' precision. Sparse rows stay sparse."""
    members = np.flatnonzero(groups >= 0)
    sizes = np.bincount(groups[members])
    shares = (1 / sizes[groups[members]], (groups[members], members))
    averaging = sp.csr_array(shares, (len(sizes), len(groups)), values.dtype)
    return averaging @ values


def _places(strata: Array, most: int) -> tuple[Array, Array]:
    """The strata with the small ones pooled, and how many groups each gets."""
    _, strata, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    is_small = sizes < FEWEST_MEMBERS
    is_small[np.argsort(-sizes, kind="stable")[max(most - (len(sizes) > most), 0) :]] = True
    strata = np.where(is_small[strata], len(sizes), strata)
    room = np.bincount(strata) // FEWEST_MEMBERS
    first = np.minimum(room, 1)
    spare, wanted = min(most, room.sum()) - first.sum(), room - first
    shares = np.cumsum(wanted) * max(spare, 0) // max(wanted.sum(), 1)
    return strata, first + np.diff(shares, prepend=0)


def _sketch(rows: Block, seed: int) -> Array:
    """The rows along their leading directions, at about unit size."""
    if not sp.issparse(rows):
        rows = rows - rows.mean(axis=0, dtype=np.float64).astype(rows.dtype)
    values = rows.data if sp.issparse(rows) else rows
    values = (values / (np.abs(values).max(initial=0) or 1)).astype(np.float32, copy=False)
    rows = with_values(rows, values) if sp.issparse(rows) else values
    if rows.shape[1] <= _DIRECTIONS:
        return rows.toarray() if sp.issparse(rows) else rows
    some = rows[draw_indices(rows.shape[0], _SKETCHED_ROWS, seed, "sketch")]
    if is_filled(some):
        some = some.toarray()
    elif sp.issparse(some) and some.nnz:  # The axes are dense, and most columns may be empty.
        rows, some = map(ColumnPicker(occupied_columns(some), rows.shape[1]), (rows, some))
    # Random signs for rows, not columns, so that the columns' order changes nothing.
    span = generator(seed, "sketch").standard_normal((some.shape[0], _DIRECTIONS), np.float32)
    axes = some.T @ np.linalg.qr(some @ (some.T @ span))[0]
    values, vectors = np.linalg.eigh((axes.T @ axes).astype(np.float64))
    kept = values > 1e-6 * values[-1]
    return np.asarray((rows @ axes) @ (vectors[:, kept] / np.sqrt(values[kept])), np.float32)


def _halved(points: Array, order: Array, sizes: Array, places: Array) -> tuple[Array, Array, Array]:
    """Cut each stretch of `order` that is to make several groups, all in one step."""
    starts, node = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
    centred = points[order]
    centred -= (np.add.reduceat(centred, starts) / sizes[:, None].astype(np.float32))[node]
    # The search starts from the farthest row, which is the same in any order of the rows.
    farthest = np.lexsort((-_rounded(np.einsum("ij,ij->i", centred, centred)), node))[starts]
    along = np.einsum("ij,ij->i", centred, centred[farthest][node])
    for _ in range(_POWER_STEPS):
        direction = np.add.reduceat(centred * along[:, None], starts)
        direction /= np.linalg.norm(direction, axis=1, keepdims=True) + 1e-30
        along = np.einsum("ij,ij->i", centred, direction[node])
    rank = np.lexsort((order, _rounded(along), node))
    totals = np.r_[0, np.cumsum(along[rank], dtype=np.float64)]

    # A cut leaves each side whole groups. The best parts the sides' means most (Otsu's rule).
    owner = np.repeat(np.arange(len(sizes)), places)
    firsts = np.cumsum(places) - places
    left_places = np.arange(len(owner)) - firsts[owner]
    left = sizes[owner] * left_places // places[owner]
    parted = np.square(totals[starts[owner] + left] - totals[starts[owner]])
    parted /= np.maximum(left * (sizes[owner] - left), 1)
    is_even = 8 * np.minimum(left_places, places[owner] - left_places) >= places[owner]
    best = np.lexsort((-np.where(is_even, parted, -1), owner))[firsts]
    sizes = np.c_[left[best], sizes - left[best]].ravel()
    places = np.c_[left_places[best], places - left_places[best]].ravel()
    return order[rank], sizes[places > 0], places[places > 0]


def _rounded(values: Array) -> Array:
    """So that rows which tie do so in any units."""
    return np.round(values / (np.abs(values).max() or 1), 5)
