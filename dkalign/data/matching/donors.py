"""Fill in the genes that a cell lacks from the cells most like it: hot-deck imputation.

Zeros would move every cell the same way, and a gene's mean would draw all types together. A donor
is the mean of a few neighbouring cells, so it keeps a cell's type and gives none of them away.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from dkalign.core.geometry.axes import principal_axes
from dkalign.core.geometry.counts import TOTAL
from dkalign.core.projection import Projection
from dkalign.linalg.arrays import Array, Block, row_sums, spans, stack, with_values
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS, group_means, neighbourhoods

_AXES = 16
_LARGEST_LOG = 20
_COMMON_GENES, _MANY_CELLS = 200, 10
_TILE_ENTRIES = 2**21


@dataclass(frozen=True)
class HotDeck:
    """From rows of the `present` genes to rows of all genes.

    `gifts` has a row for each turn and each donor, since the nearest donors may take turns to give
    a gene. If the values are counts or logs, `depths` are the donors' totals over the present
    genes, and `ceiling` is the most that logs add up to as amounts.
    """

    present: Array
    axes: Projection
    places: Array
    gifts: sp.csr_array
    depths: Array | None
    ceiling: float

    @classmethod
    def of(cls, donors: sp.csr_array, present: Array, turns: int) -> HotDeck:
        counted = _are_counted(donors, raw := _are_whole(donors))
        amounts = _amounts(donors, raw) if counted else donors
        known = amounts[:, present]
        seen = _profiles(known) if counted else known
        axes = principal_axes([seen], _AXES, 0)
        lacking = np.delete(np.arange(donors.shape[1]), present)
        gifts = stack([_only(amounts, lacking[turn::turns]) for turn in range(turns)])
        ceiling = float(np.where(raw, TOTAL, amounts.sum(axis=1)).max())
        return cls(present, axes, axes(seen), gifts, _totals(known) if counted else None, ceiling)

    def __call__(self, block: Block) -> Block:
        entries = block.size + block.shape[0] * len(self.places)
        size = max(block.shape[0] * _TILE_ENTRIES // max(entries, 1), 1)
        dtype = np.result_type(block.dtype, np.float32)
        parts = [*spans(block.shape[0], size)] or [slice(0)]
        filled = (self._filled(sp.csr_array(block[part], dtype=dtype)) for part in parts)
        return stack([each if sp.issparse(block) else each.toarray() for each in filled])

    def _filled(self, rows: sp.csr_array) -> sp.csr_array:
        own = spread(self.present, self.gifts.shape[1], rows)
        if self.depths is None:
            return own + self._given(self._nearest(rows), 1).astype(rows.dtype)
        amounts = _amounts(rows, raw := _are_whole(rows))
        nearest = self._nearest(_profiles(amounts))
        given = self._given(nearest, amounts.sum(axis=1)[:, None] / self.depths[nearest])
        values = np.where(_by_entry(raw, given), np.rint(given.data), np.log1p(given.data))
        whole = own + with_values(given, values.astype(rows.dtype))
        # Logs that were normalised over fewer genes are too high.
        excess = np.where(raw, 0, (amounts.sum(axis=1) + given.sum(axis=1)) / self.ceiling)
        high = (excess := _by_entry(excess, whole)) > 1
        high &= (whole.data > 0) & (whole.data < _LARGEST_LOG)
        whole.data[high] = np.log1p(np.expm1(whole.data[high]) / excess[high])
        return whole

    def _nearest(self, rows: sp.csr_array) -> Array:
        nearness = self.axes(rows) @ self.places.T - np.square(self.places).sum(axis=1) / 2
        turns = np.arange(self.gifts.shape[0] // len(self.places))
        return np.argsort(-nearness, axis=1)[:, turns % len(self.places)]

    def _given(self, nearest: Array, factors: Array | float) -> sp.csr_array:
        chosen = nearest + len(self.places) * np.arange(turns := nearest.shape[1])
        starts = np.arange(0, chosen.size + 1, turns, dtype=np.int32)
        weights = np.broadcast_to(factors, chosen.shape).ravel().astype(np.float32)
        shape = (len(chosen), self.gifts.shape[0])
        return sp.csr_array((weights, chosen.ravel().astype(np.int32), starts), shape) @ self.gifts


def donors_of(cells: sp.csr_array, most: int) -> sp.csr_array:
    """Means of neighbouring cells. Counts are averaged as logs, which is how models see them."""
    cells.sum_duplicates()
    ends = pairwise(cells.indptr)
    distinct = {
        (cells.indices[a:b].tobytes(), cells.data[a:b].tobytes()): at
        for at, (a, b) in enumerate(ends)
    }
    cells = cells[np.sort([*distinct.values()]).astype(int)]
    if len(distinct) < FEWEST_MEMBERS:
        return cells[:0]
    if not _are_counted(cells, raw := _are_whole(cells)):
        return group_means(cells, neighbourhoods(cells, most, 0))
    amounts = _amounts(cells, raw)
    factors = np.where(raw, TOTAL / _totals(amounts), 1).astype(cells.dtype)
    amounts = with_values(amounts, amounts.data * _by_entry(factors, amounts))
    groups = neighbourhoods(_profiles(amounts), most, 0)
    logs = group_means(with_values(amounts, np.log1p(amounts.data)), groups)
    means = with_values(logs, np.expm1(logs.data))  # Which must add up as their cells did.
    factors = (group_means(_totals(amounts), groups) / _totals(means)).astype(cells.dtype)
    return with_values(means, np.log1p(means.data * _by_entry(factors, means)))


def common_genes(donors: sp.csr_array) -> Array:
    """Those that cells of all types have most of."""
    candidates = np.flatnonzero((donors > 0).mean(axis=0) >= 0.9)
    if not len(candidates):
        return candidates
    lows = np.quantile(donors[:, candidates].toarray(), 0.1, axis=0)
    return np.sort(candidates[np.argsort(-lows, kind="stable")[:_COMMON_GENES]])


def detections(cells: Block) -> Array:
    """In how many cells each gene is found."""
    return np.asarray((cells != 0).sum(axis=0))


def is_zero_filled(common: Array) -> bool:
    """By the `detections` of the common genes: several are in no cell, and the rest in many.

    An outer join does that. Few or shallow cells would give every count from 0 up.
    """
    seen = common[common > 0]
    is_patchy = len(common) - len(seen) >= max(3, len(common) / 20)
    return bool(is_patchy and len(seen) and np.quantile(seen, 0.1) >= _MANY_CELLS)


def spread(present: Array, width: int, block: Block) -> Block:
    """Rows of the `present` columns as rows of all, with zeros for the others."""
    rows = sp.csr_array(block)
    columns = present.astype(rows.indices.dtype)[rows.indices]
    wide = sp.csr_array((rows.data, columns, rows.indptr), (rows.shape[0], width))
    return wide if sp.issparse(block) else wide.toarray()


def _only(rows: sp.csr_array, columns: Array) -> sp.csr_array:
    return spread(columns, rows.shape[1], rows[:, columns])


def _by_entry(values: Array, rows: sp.csr_array) -> Array:
    return np.repeat(values, np.diff(rows.indptr))


def _are_whole(rows: sp.csr_array) -> Array:
    return row_sums(rows, rows.data != np.rint(rows.data)) == 0


def _are_counted(rows: sp.csr_array, raw: Array) -> bool:
    largest = rows[np.flatnonzero(~raw)].data.max(initial=0)
    return bool(rows.data.min(initial=0) >= 0 and largest < _LARGEST_LOG)


def _amounts(rows: sp.csr_array, raw: Array) -> sp.csr_array:
    """Counts, or what logs are the logs of. Values that are not finite are refused later."""
    values = np.nan_to_num(rows.data, posinf=0).clip(0)
    from_logs = np.expm1(np.minimum(values, _LARGEST_LOG))
    return with_values(rows, np.where(_by_entry(raw, rows), values, from_logs))


def _totals(amounts: sp.csr_array) -> Array:
    totals = amounts.sum(axis=1)
    return np.where(totals, totals, 1)


def _profiles(amounts: sp.csr_array) -> sp.csr_array:
    factors = _by_entry(TOTAL / _totals(amounts), amounts)
    return with_values(amounts, np.log1p(amounts.data * factors))
