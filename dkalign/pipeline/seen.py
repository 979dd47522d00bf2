"""Tell rows that a model was trained on, so that they are neither suggested nor scored on."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.core.repeats import RowKeys, row_hashes
from dkalign.core.samples import Sample
from dkalign.linalg.arrays import Array, Block
from dkalign.records import record


@record("seen-rows")
class Seen:
    """The labelled target rows' 32-bit `digests`, and a Bloom filter of the `source`'s sample.

    The filter passes half of all other rows too, so it says little of one row and much of many.
    Among a few categories rows are alike by chance. Then there is no filter, and a target row must
    also be at one of the `positions`.
    """

    digests: Array
    positions: Array
    source: Array | None
    source_rows: int

    @classmethod
    def of(cls, source: Block, target: Block) -> Seen:
        seen = cls(np.empty(0, np.uint32), np.empty(0, np.int64), None, source.shape[0])
        if source.dtype == object or not RowKeys.between(source, target).copies:
            return seen
        bits = np.zeros(int(source.shape[0] / np.log(2)) + 1, bool)
        bits[_digests(source) % len(bits)] = True
        return replace(seen, source=bits)

    def with_labelled(self, rows: Sample) -> Seen:
        if rows.rows.dtype == object:
            return self
        real = rows[np.flatnonzero(rows.positions >= 0)]
        digests = np.union1d(self.digests, _digests(real.rows))
        return replace(self, digests=digests, positions=np.union1d(self.positions, real.positions))

    def are_labelled(self, rows: Block, positions: Array | None = None) -> Array:
        found = np.isin(_digests(rows), self.digests)
        is_settled = self.source is not None or positions is None
        return found if is_settled else found & np.isin(positions, self.positions)  # type: ignore[arg-type]

    def may_be_source(self, rows: Block) -> Array:
        if self.source is None:
            return np.zeros(rows.shape[0], bool)
        return self.source[_digests(rows) % len(self.source)]

    def source_share(self, passed: int, count: int) -> float:
        """Of `count` rows, of which so many may be the sample's; 0 unless that is beyond chance."""
        chance = 1.0 if self.source is None else float(self.source.mean())
        excess = passed - count * chance
        if chance == 1 or excess <= 3 * np.sqrt(count * chance * (1 - chance)):
            return 0.0
        return excess / (count * (1 - chance))


def _digests(rows: Block) -> Array:
    return (row_hashes(rows) >> np.uint64(32)).astype(np.uint32)
