"""Row maps made of other row maps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from dkalign.core.projection import Projection, RowMap
from dkalign.linalg.arrays import Array, Block
from dkalign.records import record

Factor: TypeAlias = Array | float
"""One number, or one for each output."""


@record("composed-map")
class Composed:
    """second(first(row))."""

    first: Callable[[Block], Block]
    second: Any

    @property
    def width(self) -> int:
        return int(self.second.width)

    def __call__(self, block: Block) -> Array:
        return self.second(self.first(block))


@record("blend")
class Blend:
    """Σ map(row) * factor + offset, in double precision."""

    terms: tuple[tuple[RowMap, Factor], ...]
    offset: Array

    @property
    def width(self) -> int:
        return len(self.offset)

    def __call__(self, block: Block) -> Array:
        total = np.full((block.shape[0], self.width), self.offset)
        for row_map, factor in self.terms:
            total += row_map(block) * factor
        return total


@record("joined-maps")
class Joined:
    """The maps' results side by side."""

    maps: tuple[RowMap, ...]

    @property
    def width(self) -> int:
        return sum(row_map.width for row_map in self.maps)

    def __call__(self, block: Block) -> Array:
        return np.hstack([row_map(block) for row_map in self.maps])


def blend(terms: Iterable[tuple[RowMap, Factor]], offset: Factor = 0.0) -> Blend:
    """The weighted sum, arranged so that whatever its terms share is computed once a row."""
    terms = list(terms)
    total = np.zeros(terms[0][0].width) + offset
    groups: dict[int, list[tuple[RowMap, Factor]]] = {}
    for row_map, factor in _flattened(terms):
        if isinstance(row_map, Blend):
            total = total + row_map.offset * factor
        elif np.any(factor):
            groups.setdefault(id(_shared_part(row_map)), []).append((row_map, factor))
    return Blend(tuple(map(_merged, groups.values())), total)


def _flattened(terms: Iterable[tuple[RowMap, Factor]]) -> Iterator[tuple[RowMap, Factor]]:
    """Every term, each blend followed by its own."""
    for row_map, factor in terms:
        yield row_map, factor
        if isinstance(row_map, Blend):
            yield from _flattened((inner, own * factor) for inner, own in row_map.terms)


def _shared_part(row_map: RowMap) -> object:
    if isinstance(row_map, Composed):
        return row_map.first
    return row_map.basis if isinstance(row_map, Projection) else row_map


def _merged(group: list) -> tuple[RowMap, Factor]:
    first = group[0][0]
    if isinstance(first, Composed):
        return Composed(first.first, blend((each.second, factor) for each, factor in group)), 1.0
    if isinstance(first, Projection):
        weights = np.sum([each.weights * factor for each, factor in group], axis=0)
        offset = np.sum([each.offset * factor for each, factor in group], axis=0)
        return Projection(first.basis, weights.astype(first.weights.dtype), offset), 1.0
    return first, sum(factor for _, factor in group)
