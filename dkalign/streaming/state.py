"""All that a stream carries from one step to the next. A step makes a new state from the old."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from dkalign.diagnostics.scoring.tally import Tally
from dkalign.linalg.arrays import Array, Block

Item = TypeVar("Item")


@dataclass(frozen=True)
class Backlog(Generic[Item]):
    """A queue whose items keep their numbers, so that each is stored once, under its number."""

    first: int = 0
    items: tuple[Item, ...] = ()

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + len(self.items))

    def __getitem__(self, number: int) -> Item:
        return self.items[number - self.first]

    def plus(self, item: Item) -> Backlog[Item]:
        return Backlog(self.first, (*self.items, item))

    def without_oldest(self, count: int) -> Backlog[Item]:
        return Backlog(self.first + count, self.items[count:])

    def emptied(self) -> Backlog[Item]:
        return self.without_oldest(len(self.items))

    def added_since(self, earlier: Backlog[Item]) -> range:
        return range(max(self.first, earlier.numbers.stop), self.numbers.stop)

    def dropped_since(self, earlier: Backlog[Item]) -> range:
        return range(earlier.first, min(self.first, earlier.numbers.stop))


class Gathered(NamedTuple):
    """Rows that the model has yet to adapt to. `labels` are as `scores.coded` gives them.

    `domains` are their names. Either all of a stream's rows have them, or none does.
    """

    rows: Block
    labels: Array | None = None
    domains: Array | None = None


class Unjoined(NamedTuple):
    """What one batch or one file of labels left waiting for its counterpart.

    Of a batch, `values` holds the two models' predictions for `rows`. Of labels, it holds the
    labels, and `rows` is None. The ids in `joined` have both their row and their label, and `met`
    says where in the backlog each one's counterpart waited.
    """

    ids: list[str]
    values: Array
    rows: Block | None
    joined: list[str]
    domains: Array | None = None
    met: Array | None = None


@dataclass(frozen=True)
class StreamState:
    model: Any
    adapted_rows: int = 0
    unlabelled: Backlog[Gathered] = Backlog()
    labelled: Backlog[Gathered] = Backlog()
    unjoined: Backlog[Unjoined] = Backlog()
    tally: Tally | None = None
