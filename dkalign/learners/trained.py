"""A model that the user has trained, and the way from our features back to its own input."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from dkalign.linalg.arrays import Array, Block
from dkalign.records import record

_SAME = 1e-11  # A cell that has been scaled and scaled back differs by far less.


@record("own-category")
class OwnCategory:
    """A one-hot column. Its values are `listed`, and then those in these of the model's `lists`.

    So a rare one is not saved. A row with none of them gets `unknown`.
    """

    listed: tuple[Any, ...]
    lists: tuple[int, ...]
    unknown: Any

    def values(self, lists: list[Array]) -> list[Any]:
        known = (each for at in self.lists for each in lists[at].tolist())
        return [*dict.fromkeys([*self.listed, *(each for each in known if is_filled(each))])]


@record("own-table")
class OwnTable:
    """The `dtypes` of the columns, in the model's order. One that is no feature is left empty.

    The features are the `numbers`, each with the value that stands for a gap or NaN if the model
    takes none, and then the `categories`.
    """

    dtypes: dict[str, str]
    numbers: dict[str, float]
    categories: dict[str, OwnCategory]
    is_frame: bool

    def __call__(self, block: Array, lists: list[Array]) -> Any:
        import pandas as pd

        start, fills = len(self.numbers), np.array([*self.numbers.values()])
        numbers = np.where(np.isclose(block[:, :start], fills, _SAME, 0), np.nan, block[:, :start])
        if not self.is_frame:
            return numbers
        cells = dict[str, Any].fromkeys(self.dtypes)
        for name, values in zip(self.numbers, numbers.T, strict=True):
            with np.errstate(invalid="ignore"):
                typed = values.astype(self.dtypes[name])
            cells[name] = typed if np.allclose(typed, values, _SAME, _SAME, True) else values
        for name, category in self.categories.items():
            values = [*category.values(lists), category.unknown]
            ones = np.c_[block[:, start : (start := start + len(values) - 1)], [0.5] * len(block)]
            cells[name] = np.array(values, object)[ones.argmax(axis=1)]
            if self.dtypes[name] == "category":
                cells[name] = pd.Categorical(
                    cells[name], [*dict.fromkeys(filter(is_filled, values))]
                )
        return pd.DataFrame(cells, range(len(block)))


@record("trained")
class Trained:
    """`wrapped` is never saved. It takes features as they are, unless there is a `table`.

    Some features are `codes`: whole numbers from one of the model's lists of categories.
    """

    wrapped: Any
    table: OwnTable | None
    codes: dict[int, int]

    @cached_property
    def lists(self) -> list[Array]:
        return [*category_lists(self.wrapped, set())]

    def own_input(self, block: Block) -> Any:
        block = block.copy() if self.codes else block
        for at, number in self.codes.items():  # A map, or a made-up row, may fall between them.
            known, cells = self.lists[number], block[:, at]
            nearest = known[np.nanargmin(np.abs(cells[:, None] - known), axis=1)]
            is_code = cells == cells.round()
            if self.table:
                is_code |= np.isclose(cells, [*self.table.numbers.values()][at], _SAME, 0)
            block[:, at] = np.where(is_code, cells, nearest)
        return self.table(block, self.lists) if self.table else block


def category_lists(part: Any, seen: set[int]) -> Iterator[Array]:
    """The `categories_` of every encoder in a model. A sample of rows may lack some of those."""
    if hasattr(part, "fit") and hasattr(part, "__dict__") and id(part) not in seen:
        seen.add(id(part))
        yield from map(np.asarray, vars(part).get("categories_", ()))
        part = [*vars(part).values()]
    if isinstance(part, list | tuple):
        for each in part:
            yield from category_lists(each, seen)


def is_filled(cell: Any) -> bool:
    return isinstance(cell, str | int) or (isinstance(cell, float) and cell == cell)
