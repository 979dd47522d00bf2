"""Recognise repeated rows, which add no knowledge and would fool a held-out score."""

from __future__ import annotations

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from dkalign.core.samples import Sample
from dkalign.linalg.arrays import Array, Block, spans

_ODD = np.uint64(0x9E3779B97F4A7C15)
_STRIP_CELLS = 2**16
_MANY_VALUES = 12
_WIDE = 1024
_hashes: WeakKeyDictionary[Sample, Array] = WeakKeyDictionary()


@dataclass(frozen=True)
class RowKeys:
    """A key for each row: its contents if repeats are `copies`, else its position."""

    copies: bool

    @classmethod
    def between(cls, source: Block, target: Block) -> RowKeys:
        """Among a few categories rows repeat by chance, and then the target repeats them too."""
        if source.shape[1] > _WIDE:
            return cls(True)
        hashes = row_hashes(source)
        if target is not source and np.isin(row_hashes(target), hashes).mean() < 0.5:
            return cls(True)
        ordered = np.sort(source.toarray() if sp.issparse(source) else source, axis=0)
        values, distinct = np.count_nonzero(np.diff(ordered, axis=0), axis=0) + 1, len(set(hashes))
        # A measured column tells most rows apart, and among very few rows several tell all.
        measured = values.max() > max(distinct / 2, _MANY_VALUES)
        return cls(bool(measured or np.sum(values == distinct) > _MANY_VALUES))

    def __call__(self, sample: Sample) -> Array:
        if not self.copies:
            return sample.positions.astype(np.uint64)
        if sample not in _hashes:
            _hashes[sample] = row_hashes(sample.rows)
        return _hashes[sample]

    def held_together(self, sample: Sample) -> Array:
        """Equal for rows that must be in one fold."""
        return self(sample) if sample.units is None else sample.units

    def merged(self, sample: Sample) -> Sample:
        """The first of each set of copies with the same label, carrying the weight of them all."""
        keys = self(sample)
        if sample.labels is not None:
            keys = keys * _ODD + row_hashes(sample.labels.reshape(len(keys), -1))
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        if len(first) == len(keys):
            return sample
        order = np.argsort(first)
        return replace(sample[first[order]], weights=np.bincount(group, sample.weights)[order])

    def distinct(self, sample: Sample) -> Sample:
        """Each row once. Copies would be each other's neighbours, and confirm each other."""
        merged = self.merged(sample)
        return merged if merged is sample else replace(merged, weights=np.ones(len(merged)))


def row_hashes(block: Block) -> Array:
    """64 bits for each row, the same whether it is stored dense or sparse."""
    if sp.issparse(block):
        totals = np.zeros(len(block.data) + 1, np.uint64)
        for cells in spans(len(block.data), _STRIP_CELLS):
            totals[1:][cells] = _mixed(block.data[cells], block.indices[cells])
        return np.diff(np.cumsum(totals, out=totals)[block.indptr])
    hashes, columns = np.empty(len(block), np.uint64), np.arange(block.shape[1])
    for rows in spans(len(block), _STRIP_CELLS // len(columns) + 1):
        hashes[rows] = _mixed(block[rows], columns).sum(axis=1)
    return hashes


def _mixed(values: Array, columns: Array) -> Array:
    """Zero for a zero, of either sign."""
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits *= (2 * columns.astype(np.uint64) + np.uint64(1)) * _ODD
    bits ^= bits >> np.uint64(29)
    bits *= _ODD
    return bits
