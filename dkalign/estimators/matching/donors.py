"""Fill in the genes that a cell lacks from the cells most like it: hot-deck imputation.

Zeros would move every cell the same way, and means would draw all types together and make sparse
rows dense. A donor's values keep the cell's type, its sparsity, and its scale: counts or logs.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dkalign.alignment.core.projection import Projection
from dkalign.alignment.features.axes import principal_axes
from dkalign.alignment.features.counts import LogCounts
from dkalign.linalg.arrays import Array, Block, row_sums, spans, stack, with_values

_AXES = 16
_NEIGHBOURS = 4
_LARGEST_LOG = 20
_TILE_ENTRIES = 2**21


@dataclass(frozen=True)
class HotDeck:
    """From rows of the `present` genes to rows of all genes.

    `gifts` has a row for each rank of neighbour and each donor, since the nearest donors take
    turns to give a gene. If the values are counts or logs, `depths` are the donors' totals over the
    present genes, and `ceiling` is the most that logs add up to as amounts.
    """

    present: Array
    axes: Projection
    places: Array
    gifts: sp.csr_array
    depths: Array | None
    ceiling: float

    @classmethod
    def of(cls, donors: sp.csr_array, present: Array) -> HotDeck:
        raw = _are_whole(donors)
        largest = donors[np.flatnonzero(~raw)].data.max(initial=0)
        counted = donors.data.min(initial=0) >= 0 and largest < _LARGEST_LOG
        amounts = _amounts(donors, raw) if counted else donors
        known = amounts[:, present]
        seen = _profiles(known) if counted else known
        axes = principal_axes([seen], _AXES, 0)
        lacking = np.delete(np.arange(donors.shape[1]), present)
        gifts = stack([_only(amounts, lacking[turn::_NEIGHBOURS]) for turn in range(_NEIGHBOURS)])
        ceiling = float(np.where(raw, LogCounts.total, amounts.sum(axis=1)).max())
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
        return np.argsort(-nearness, axis=1)[:, np.arange(_NEIGHBOURS) % len(self.places)]

    def _given(self, nearest: Array, factors: Array | float) -> sp.csr_array:
        chosen = nearest + len(self.places) * np.arange(_NEIGHBOURS)
        starts = np.arange(0, chosen.size + 1, _NEIGHBOURS, dtype=np.int32)
        weights = np.broadcast_to(factors, chosen.shape).ravel().astype(np.float32)
        shape = (len(chosen), self.gifts.shape[0])
        return sp.csr_array((weights, chosen.ravel().astype(np.int32), starts), shape) @ self.gifts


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


def _amounts(rows: sp.csr_array, raw: Array) -> sp.csr_array:
    """Counts, or what logs are the logs of. Values that are not finite are refused later."""
    values = np.nan_to_num(rows.data, posinf=0).clip(0)
    from_logs = np.expm1(np.minimum(values, _LARGEST_LOG))
    return with_values(rows, np.where(_by_entry(raw, rows), values, from_logs))


def _totals(amounts: sp.csr_array) -> Array:
    totals = amounts.sum(axis=1)
    return np.where(totals, totals, 1)


def _profiles(amounts: sp.csr_array) -> sp.csr_array:
    factors = _by_entry(LogCounts.total / _totals(amounts), amounts)
    return with_values(amounts, np.log1p(amounts.data * factors))
