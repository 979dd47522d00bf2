"""The moments of many groups of rows at once. They add up across blocks and across time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.moments import Moments
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS
from dkalign.records import record


@record("group-sums")
class GroupSums:
    """For each of the sorted `codes`: its rows' count, and their sum and `squares` about `origin`.

    `squares` holds a matrix for each group, or only its diagonal. The origin lies near the rows,
    so that a variance does not cancel.
    """

    origin: Array
    codes: Array
    count: Array
    total: Array
    squares: Array

    @classmethod
    def of(cls, origin: Array, full: bool, block: Block, codes: Array) -> GroupSums:
        """Sparse rows need an origin of zero, and cannot be `full`."""
        present, group, count = np.unique(codes, return_inverse=True, return_counts=True)
        members = sp.csr_array(
            (np.ones(len(group)), (group, np.arange(len(group)))), (len(count), len(group))
        )
        if sp.issparse(block):
            block = block.astype(np.float64)
            sums = [(members @ each).toarray() for each in (block, block * block)]
            return cls(origin, present, count * 1.0, *sums)
        rows = np.subtract(block, origin, dtype=np.float64)
        total = members @ rows
        if not full:
            return cls(origin, present, count * 1.0, total, members @ np.square(rows, out=rows))
        squares = np.empty((len(count), len(origin), len(origin)))
        for at, part in enumerate(np.split(rows[members.indices], members.indptr[1:])[:-1]):
            squares[at] = part.T @ part
        return cls(origin, present, count * 1.0, total, squares)

    def __add__(self, other: GroupSums) -> GroupSums:
        codes = np.union1d(self.codes, other.codes)
        sums = [np.zeros((len(codes), *part.shape[1:])) for part in self._parts]
        for each in (self, other):
            for total, part in zip(sums, each._parts, strict=True):
                total[np.searchsorted(codes, each.codes)] += part
        return GroupSums(self.origin, codes, *sums)

    def only(self, codes: Array) -> GroupSums:
        kept = np.isin(self.codes, codes)
        return GroupSums(self.origin, self.codes[kept], *(part[kept] for part in self._parts))

    def of_several_rows(self) -> GroupSums:
        """The sum of a group of one row is that row."""
        return self.only(self.codes[self.count >= FEWEST_MEMBERS])

    def faded(self, shares: Array) -> GroupSums:
        """With the weight of each group's rows multiplied by `shares[code]`."""
        count, total, squares = ((part.T * shares[self.codes]).T for part in self._parts)
        return replace(self, count=count, total=total, squares=squares)

    @property
    def means(self) -> Array:
        return self.origin + self.total / self.count[:, None]

    @property
    def covariances(self) -> Array:
        offsets = self.total / self.count[:, None]
        if self.squares.ndim == 2:
            return np.maximum(self.squares / self.count[:, None] - offsets**2, 0)
        return self.squares / self.count[:, None, None] - offsets[:, None] * offsets[:, :, None]

    @property
    def pooled(self) -> Moments:
        """Of all the groups' rows together."""
        one = GroupSums(self.origin, self.codes[:1], *(p.sum(0)[None] for p in self._parts))
        return Moments(float(one.count[0]), one.means[0], one.covariances[0] * one.count[0])

    def shrunk(self, pool: Moments, beliefs: Array) -> tuple[Array, Array]:
        """Means and covariances that are each group's own as far as it is believed."""
        pairs = (self.means, pool.mean), (self.covariances, pool.covariance)
        means, covariances = (prior + ((own - prior).T * beliefs).T for own, prior in pairs)
        return means, covariances

    @property
    def _parts(self) -> tuple[Array, Array, Array]:
        return self.count, self.total, self.squares
