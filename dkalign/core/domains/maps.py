"""Send each row through its own domain's map."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from dkalign.core.blends import Composed
from dkalign.core.samples import Sample
from dkalign.linalg.arrays import Array, Block, spans, stack, with_values
from dkalign.records import record

T = TypeVar("T")
Map = Callable[[Block], Block]
_GATHERED_CELLS = 2**20


@record("moves")
class Moves:
    """For each of the sorted `codes`, (row - shift) * factor; or @ factor, if that is a matrix.

    All rows of a block move in one step, however many domains they come from. Sparse rows are
    only scaled.
    """

    codes: Array
    shift: Array
    factor: Array

    def __call__(self, block: Block, codes: Array) -> Block:
        at = np.searchsorted(self.codes, codes)
        if sp.issparse(block):
            factors = self.factor[np.repeat(at, np.diff(block.indptr)), block.indices]
            return with_values(block, (block.data * factors).astype(block.dtype))
        moved = np.empty_like(block)
        for rows in spans(len(block), _GATHERED_CELLS // self.factor[0].size + 1):
            centred, factor = block[rows] - self.shift[at[rows]], self.factor[at[rows]]
            moved[rows] = (
                centred * factor if factor.ndim == 2 else (centred[:, None] @ factor)[:, 0]
            )
        return moved

    def of(self, code: int) -> tuple[Array, Array] | None:
        at = min(int(np.searchsorted(self.codes, code)), len(self.codes) - 1)
        return (self.shift[at], self.factor[at]) if self.codes[at] == code else None

    def over(self, earlier: Moves | None) -> Moves:
        """These, and the `earlier` ones of the other domains."""
        if earlier is None:
            return self
        codes, first = np.unique(np.r_[self.codes, earlier.codes], return_index=True)
        shift, factor = np.r_[self.shift, earlier.shift], np.r_[self.factor, earlier.factor]
        return Moves(codes, shift[first], factor[first])


@record("own-maps")
class OwnMaps:
    """The maps of the domains that do not take their side's pooled one.

    A few are `separate`. Any number more are `first`, then their `moves`, and `then`.
    """

    separate: dict[int, Map]
    moves: Moves | None = None
    first: Map | None = None
    then: Map | None = None

    def followed_by(self, last: Map) -> OwnMaps:
        separate: dict[int, Map] = {k: Composed(each, last) for k, each in self.separate.items()}
        then = last if self.then is None else Composed(self.then, last)
        return replace(self, separate=separate, then=then)

    def moved(self, block: Block, codes: Array) -> Block:
        assert self.moves is not None
        block = self.moves(block if self.first is None else self.first(block), codes)
        return block if self.then is None else self.then(block)


def by_groups(groups: Sequence[tuple[T, Any]], function: Callable[[T, Any], Block]) -> Block:
    """`function` of each group and of its rows' positions, put back in the rows' order."""
    parts = [function(*each) for each in groups]
    if len(parts) == 1:
        return parts[0]
    return stack(parts)[np.argsort(np.concatenate([rows for _, rows in groups]))]


@dataclass(frozen=True)
class ByDomain:
    """A `function` of rows and of their domains' codes."""

    function: Callable[[Block, Any], Block]

    def __call__(self, block: Block, codes: Array | int) -> Block:
        return self.function(block, codes)

    def sample(self, sample: Sample) -> Sample:
        return replace(sample, rows=self(sample.rows, sample.codes))


@dataclass(frozen=True)
class Router:
    """A map for every code: one of the `own`, or else `pooled[sides[code]]`."""

    pooled: Sequence[Map]
    sides: Array
    own: OwnMaps | None

    def __call__(self, block: Block, codes: Array | int) -> Block:
        paths = self._paths[codes]
        if np.ndim(codes) == 0:
            return self._along(int(paths), block, np.full(block.shape[0], codes))
        used = np.unique(paths).tolist() or [0]
        if len(used) == 1:
            return self._along(used[0], block, np.asarray(codes))
        groups = [(path, np.flatnonzero(paths == path)) for path in used]
        return by_groups(groups, lambda path, at: self._along(path, block[at], np.take(codes, at)))

    def sample(self, sample: Sample) -> Sample:
        return replace(sample, rows=self(sample.rows, sample.codes))

    def _along(self, path: int, block: Block, codes: Array) -> Block:
        if path >= 0:
            return self._maps[path](block)
        assert self.own is not None
        return self.own.moved(block, codes)

    @cached_property
    def _maps(self) -> list[Map]:
        return [*self.pooled, *(self.own.separate.values() if self.own else ())]

    @cached_property
    def _paths(self) -> Array:
        """By code: a position in `_maps`, or -1 for the moves."""
        paths = self.sides.copy()
        if self.own is not None:
            paths[[] if self.own.moves is None else self.own.moves.codes] = -1
            paths[list(self.own.separate)] = np.arange(len(self.pooled), len(self._maps))
        return paths
