"""Score rows with LightGBM's trees by bit masks (QuickScorer: Lucchese et al., 2015).

A tree's leaves are bits, from left to right. Each split that a row passes on the right rules out
the leaves under its left child, and the row ends in the first leaf that remains. What a column
rules out in all trees is looked up at once, which is several times as quick as walking them.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkalign.linalg.arrays import Array, spans

LEAVES = 31
"""The most that a tree may have."""
_SPLITS = LEAVES - 1
_EVERY_LEAF = np.int32(2**LEAVES - 1)
_TABLE_BYTES = 2**23
_TILE_BYTES = 2**21
_FEW_CUTS = 3
_PLACED_ROWS = 2048
_FLOAT_BIAS, _FLOAT_DIGITS = 127, 23


class Splits(NamedTuple):
    """Arrays of outputs x rounds x splits, and the leaves' `values` from left to right.

    A row whose column is above the cut is left with the leaves that the split `spares`. Where a
    tree has fewer splits, the rest spare all.
    """

    columns: Array
    cuts: Array
    spares: Array
    values: Array

    @classmethod
    def read(cls, text: bytes) -> Splits:
        """From LightGBM's text, in which a child is a later split, or a leaf's complement."""
        columns, left, right = (
            _field(text, name, _SPLITS, -1)
            for name in (b"split_feature", b"left_child", b"right_child")
        )
        trees, is_real = np.arange(len(columns)), columns >= 0
        # Splits by their number, leaves from the far end, and between them a place for padding.
        left, right = (np.where(is_real, child, _SPLITS) for child in (left, right))
        sizes, firsts = np.ones((2, len(trees), 2 * LEAVES), int) * [[[1]], [[0]]]
        for at in reversed(range(_SPLITS)):
            sizes[:, at] = sizes[trees, left[:, at]] + sizes[trees, right[:, at]]
        for at in range(_SPLITS):
            firsts[trees, left[:, at]] = firsts[:, at]
            firsts[trees, right[:, at]] = firsts[:, at] + sizes[trees, left[:, at]]
        under_left = (2 ** np.take_along_axis(sizes, left, 1) - 1) << firsts[:, :_SPLITS]
        spares = np.int32(_EVERY_LEAF - under_left * is_real)

        numbered, values = (
            _field(text, b"leaf_value", LEAVES, np.nan),
            np.zeros((len(trees), LEAVES)),
        )
        tree, leaf = np.nonzero(~np.isnan(numbered))
        values[tree, firsts[tree, ~leaf]] = numbered[tree, leaf]
        outputs = int(re.findall(rb"\nnum_tree_per_iteration=(\d+)", text)[0])
        parts = columns, _field(text, b"threshold", _SPLITS, 0.0), spares, values
        return cls(*(e.reshape(-1, outputs, e.shape[1]).swapaxes(0, 1) for e in parts))

    def rounds(self, chosen: slice) -> Splits:
        return Splits(*(each[:, chosen] for each in self))


def _field(text: bytes, name: bytes, length: int, padding: float) -> Array:
    """A row for each tree, of the `padding`'s type."""
    lines = re.findall(rb"\n%b=([^\n]*)" % name, text)
    numbers = np.full((len(lines), length), padding)
    is_given = np.arange(length) < np.array([[line.count(b" ") + bool(line)] for line in lines])
    numbers[is_given] = np.fromstring(b" ".join(filter(None, lines)), numbers.dtype, sep=" ")
    return numbers


@dataclass(frozen=True)
class Grove:
    """Trees that share one table of `masks`, which has a column for each tree.

    Its rows lie in runs from these `starts`: first one for every eight `flags`, which are the
    cuts of columns that have few, and then one for each of the `graded` columns.
    """

    flags: Array
    flag_cuts: Array
    graded: dict[int, Array]
    starts: Array
    masks: Array
    values: Array

    @classmethod
    def of(cls, splits: Splits) -> list[Grove]:
        """As many as keep each table small. Their scores add up."""
        outputs, rounds, _ = splits.columns.shape
        columns, cuts, spares = (each.reshape(outputs * rounds, -1) for each in splits[:3])
        trees = np.nonzero(is_real := columns >= 0)[0]
        distinct, rows = np.unique(columns[is_real] + 1j * cuts[is_real], return_inverse=True)
        if rounds > 1 and 4 * len(distinct) * len(columns) > _TABLE_BYTES:
            halves = slice(rounds // 2), slice(rounds // 2, None)
            return [grove for half in halves for grove in cls.of(splits.rounds(half))]
        spared = np.full((len(distinct), len(columns)), _EVERY_LEAF)
        np.bitwise_and.at(spared, (rows, trees), spares[is_real])
        return [cls._tabled(distinct.real.astype(int), distinct.imag, spared, splits.values)]

    @classmethod
    def _tabled(cls, columns: Array, cuts: Array, spared: Array, values: Array) -> Grove:
        used, firsts, counts = np.unique(columns, return_index=True, return_counts=True)
        is_flag, every = counts <= _FEW_CUTS, np.full((1, spared.shape[1]), _EVERY_LEAF)
        flags, runs, graded = np.flatnonzero(np.repeat(is_flag, counts)), [], {}
        for eight in spans(len(flags), 8):
            runs.append(every)
            for row in spared[flags[eight]]:
                runs[-1] = np.concatenate([runs[-1], runs[-1] & row])
        for column, first, count in np.c_[used, firsts, counts][~is_flag].tolist():
            own = slice(first, first + count)
            graded[column] = cuts[own].copy()
            runs.append(np.bitwise_and.accumulate(np.concatenate([every, spared[own]])))
        starts, masks = np.cumsum([0, *map(len, runs)])[:-1, None], np.concatenate([*runs, every])
        return cls(columns[flags], cuts[flags], graded, starts, masks, values.copy())

    def __call__(self, block: Array) -> Array:
        scores = np.empty((len(block), len(self.values)))
        size = max(_TILE_BYTES // (self.masks[0].nbytes * (len(self.starts) + 1)), 8)
        origins = np.arange(0, self.values.size, LEAVES, dtype=np.int32) - _FLOAT_BIAS
        for rows in spans(len(block), _PLACED_ROWS):
            places, found = self._places(block[rows]), scores[rows]
            for tile in spans(len(found), size):
                left = np.bitwise_and.reduce(self.masks.take(places[:, tile], axis=0))
                # The lowest bit alone is a power of two, whose exponent is the leaf's number.
                exponents = (left & -left).astype(np.float32).view(np.int32) >> _FLOAT_DIGITS
                leaves = self.values.take(exponents + origins)
                found[tile] = leaves.reshape(len(leaves), *self.values.shape[:2]).sum(axis=2)
        return scores

    def _places(self, block: Array) -> Array:
        """For each run of the table, each row's place in it."""
        bits = np.packbits(block.take(self.flags, axis=1) > self.flag_cuts, 1, bitorder="little")
        bins = [cuts.searchsorted(block[:, column]) for column, cuts in self.graded.items()]
        return np.array([*bits.T, *bins], np.intp).reshape(-1, len(block)) + self.starts
