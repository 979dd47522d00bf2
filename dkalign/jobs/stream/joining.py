"""Join rows and labels by id, whichever comes first, within a window of bounded size.

Inside the window an id names one row and takes one label: the first of each.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from dkalign.errors import warn
from dkalign.io.formats.column_names import listed
from dkalign.io.ids import id_keys
from dkalign.jobs.stream.state import Backlog, Unjoined
from dkalign.linalg.arrays import Array, Block, n_bytes, stack

WINDOW_ROWS = 200_000
WINDOW_BYTES = 256 * 2**20
WINDOW_FILES = 10_000
_LABELS_AHEAD = 2000


class JoinedLabels(NamedTuple):
    """Rows, what the two models predicted for them, their labels, and their domains' names."""

    rows: Block
    predictions: Array
    labels: Array
    domains: Array | None = None

    def at(self, chosen: Array) -> JoinedLabels:
        return JoinedLabels._make(None if part is None else part[chosen] for part in self)


class _Seat(NamedTuple):
    holds: str  # "row", "label" or "both"
    number: int
    position: int


class Window:
    """An index of the ids in a committed backlog. Joining returns the next backlog."""

    def __init__(self) -> None:
        self._backlog: Backlog[Unjoined] = Backlog()
        self._seats: dict[str, _Seat] = {}
        self._respelled: dict[str, set[str]] = {}  # By their key, the ids that differ from it.
        self._early_labels = 0

    def follow(self, backlog: Backlog[Unjoined]) -> None:
        earlier, self._backlog = self._backlog, backlog
        for number in backlog.dropped_since(earlier):
            for id in (*earlier[number].ids, *earlier[number].joined):
                if self._seats[id].number == number:
                    self._early_labels -= self._seats.pop(id).holds == "label"
            for id, key in _unlike_their_keys(earlier[number].ids):
                if others := self._respelled.pop(key, set()) - {id}:
                    self._respelled[key] = others
        for number in backlog.added_since(earlier):
            item = backlog[number]
            holds = "label" if item.rows is None else "row"
            self._early_labels += len(item.ids) * (holds == "label")
            self._early_labels -= sum(self._holds(id) == "label" for id in item.joined)
            self._seats |= {id: _Seat(holds, number, at) for at, id in enumerate(item.ids)}
            self._seats |= dict.fromkeys(item.joined, _Seat("both", number, 0))
            for id, key in _unlike_their_keys(item.ids):
                self._respelled.setdefault(key, set()).add(id)

    @property
    def labels_are_ahead(self) -> bool:
        """Whether many labels wait, and none of the newest file's has met its row.

        That ends when as many rows have come, so unknown ids cannot hold up later labels for long.
        """
        if self._early_labels < _LABELS_AHEAD:
            return False
        rows_since = 0
        for item in reversed(self._backlog.items):
            if item.rows is None:
                break
            rows_since += len(item.ids) + len(item.joined)
        unmet = not item.joined and all(self._holds(id) == "label" for id in item.ids)
        return unmet and rows_since < len(item.ids)

    def join_rows(
        self, ids: list[str], batch: JoinedLabels
    ) -> tuple[Backlog[Unjoined], JoinedLabels]:
        """`batch.labels` is NaN for rows that bring no label of their own."""
        labels, bare = batch.labels.copy(), np.isnan(batch.labels)
        new, met, repeated = self._sorted(ids := self._as_waiting(ids, "label"), "label")
        for at in met:
            if bare[at]:
                seat = self._seats[ids[at]]
                labels[at] = self._backlog[seat.number].values[seat.position]
        if blank := sum(bare[at] for at, id in enumerate(ids) if not id):
            warn(f"{blank:,} row(s) have no id, so no label can be joined to them.")
        if names := [ids[at] for at in repeated if bare[at]]:
            warn(
                f"{len(names):,} row(s) repeat the id of an earlier row, and take no label: "
                f"{listed(names)}. Give every row of the stream an id of its own."
            )
        waiting = np.array([at for at in new if bare[at]], int)
        rows, predictions, _, domains = batch.at(waiting)
        joined = [ids[at] for at in (*new, *met) if not np.isnan(labels[at])]
        item = Unjoined([ids[at] for at in waiting], predictions, rows, joined, domains)
        return self._plus(item), labelled(batch._replace(labels=labels))

    def join_labels(
        self, ids: list[str], labels: Array
    ) -> tuple[Backlog[Unjoined], JoinedLabels | None, int]:
        """Also gives the number of these labels that are left waiting for their rows."""
        given = np.flatnonzero(~np.isnan(labels))
        ids, labels = self._as_waiting([ids[at] for at in given], "row"), labels[given]
        new, met, repeated = self._sorted(ids, "row")
        if blank := ids.count(""):
            warn(f"Left out {blank:,} label(s) with no id.")
        if repeated:
            names = listed([ids[at] for at in repeated])
            warn(f"Left out {len(repeated):,} label(s) whose id has had a label: {names}.")
        room = max(WINDOW_ROWS - self._early_labels, 0)
        if len(new) > room:
            warn(
                f"Left out {len(new) - room:,} label(s) whose rows have not come, from "
                f"{ids[new[room]]!r} on: at most {WINDOW_ROWS:,} can wait. Send them again "
                "after their rows, under a new name."
            )
        new = new[:room]
        item = Unjoined([ids[at] for at in new], labels[new], None, [ids[at] for at in met])
        return self._plus(item), self._pairs(item.joined, labels[met]) if met else None, len(new)

    def _holds(self, id: str) -> str | None:
        return self._seats[id].holds if id in self._seats else None

    def _as_waiting(self, ids: list[str], counterpart: str) -> list[str]:
        """An unknown id takes the spelling of the one waiting `counterpart` that has its key."""
        keys, own = id_keys(ids).to_pylist(), set(ids)
        unknown = Counter(key for id, key in zip(ids, keys, strict=True) if id not in self._seats)

        def spelled(id: str, key: str) -> str:
            if id in self._seats or unknown[key] > 1:
                return id
            alike = {key, *self._respelled.get(key, ())} - own
            waiting = [other for other in alike if self._holds(other) == counterpart]
            return waiting[0] if len(waiting) == 1 else id

        return list(map(spelled, ids, keys))

    def _sorted(self, ids: list[str], counterpart: str) -> tuple[list[int], list[int], list[int]]:
        """Positions of the ids that are new, that meet their counterpart, and that are repeats."""
        new, met, repeated = list[int](), list[int](), list[int]()
        seen = set[str]()
        for at, id in enumerate(ids):
            if id:
                holds = "both" if id in seen else self._holds(id)
                (new if holds is None else met if holds == counterpart else repeated).append(at)
                seen.add(id)
        return new, met, repeated

    def _pairs(self, ids: list[str], labels: Array) -> JoinedLabels:
        """In the order in which the rows came."""
        order = sorted(range(len(ids)), key=lambda at: self._seats[ids[at]])
        positions = defaultdict(list)
        for seat in (self._seats[ids[at]] for at in order):
            positions[seat.number].append(seat.position)

        def column(name: str) -> Any:
            parts = [(getattr(self._backlog[n], name), at) for n, at in positions.items()]
            return None if parts[0][0] is None else stack([part[at] for part, at in parts])

        return JoinedLabels(column("rows"), column("values"), labels[order], column("domains"))

    def _plus(self, item: Unjoined) -> Backlog[Unjoined]:
        if not (item.ids or item.joined):
            return self._backlog
        backlog = self._backlog.plus(item)
        kept = backlog.without_oldest(len(backlog.items) - _newest_that_fit(backlog.items))
        lost = [
            id
            for number in kept.dropped_since(backlog)
            if backlog[number].rows is None
            for id in backlog[number].ids
            if self._holds(id) == "label"
        ]
        if lost := sorted(set(lost).difference(item.joined)):
            warn(f"{len(lost):,} earlier label(s) met no row in time: {listed(lost)}.")
        return kept


def labelled(batch: JoinedLabels) -> JoinedLabels:
    return batch.at(np.flatnonzero(~np.isnan(batch.labels)))


def _unlike_their_keys(ids: list[str]) -> list[tuple[str, str]]:
    return [(id, key) for id, key in zip(ids, id_keys(ids).to_pylist(), strict=True) if id != key]


def _newest_that_fit(items: tuple[Unjoined, ...]) -> int:
    """Labels take no room here, so that a flood of unknown ids cannot push the rows out."""
    rows = size = 0
    for count, item in enumerate(reversed(items)):
        if item.rows is not None:
            rows, size = rows + len(item.ids) + len(item.joined), size + n_bytes(item.rows)
        if count and (rows > WINDOW_ROWS or size > WINDOW_BYTES or count == WINDOW_FILES):
            return count
    return len(items)
