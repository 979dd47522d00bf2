"""Join rows and labels by id, whichever comes first, within a window of bounded size.

An id may return. A label goes to its latest row that has none, and a row takes the earliest label
that waits for one. So under any id, either rows wait or labels do.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from dkalign.data.files.ids import id_keys
from dkalign.errors import warn
from dkalign.formats.column_names import listed
from dkalign.linalg.arrays import Array, Block, n_bytes, stack
from dkalign.streaming.reading.rejects import Reject, Rejects
from dkalign.streaming.state import Backlog, Unjoined

WINDOW_ROWS = 200_000
WINDOW_BYTES = 256 * 2**20
WINDOW_FILES = 10_000
_LABELS_AHEAD = 2000

Place = tuple[int, int]
"""An item's number in the backlog, and a position in it."""
Waiting = dict[str, dict[Place, None]]
"""Each id's places, in order."""


class JoinedLabels(NamedTuple):
    """Rows, what the two models predicted for them, their labels, and their domains' names."""

    rows: Block
    predictions: Array
    labels: Array
    domains: Array | None = None

    def at(self, chosen: Array) -> JoinedLabels:
        return JoinedLabels._make(None if part is None else part[chosen] for part in self)


class Window:
    """An index of the ids in a committed backlog. Joining returns the next backlog."""

    def __init__(self) -> None:
        self._backlog: Backlog[Unjoined] = Backlog()
        self._rows: Waiting = {}
        self._labels: Waiting = {}
        self._known: dict[str, int] = {}  # The last item that names each id.
        self._respelled: dict[str, set[str]] = {}  # By their key, the ids that differ from it.
        self._early_labels = 0

    def follow(self, backlog: Backlog[Unjoined]) -> None:
        earlier, self._backlog = self._backlog, backlog
        for number in backlog.dropped_since(earlier):
            item = earlier[number]
            for at, id in enumerate(item.ids):
                self._release(item.rows is None, id, (number, at))
            gone = [id for id in {*item.ids, *item.joined} if self._known[id] == number]
            for id in gone:
                del self._known[id]
            for id, key in _unlike_their_keys(gone):
                if others := self._respelled.pop(key, set()) - {id}:
                    self._respelled[key] = others
        for number in backlog.added_since(earlier):
            item = backlog[number]
            own, opposite = (self._labels, self._rows)[:: 1 if item.rows is None else -1]
            for at, id in enumerate(item.joined):
                # Where ids never returned, no place was stored.
                met = (
                    [*opposite.get(id, ())] if item.met is None else [tuple(item.met[at].tolist())]
                )
                for place in met:
                    self._release(item.rows is not None, id, place)
            for at, id in enumerate(item.ids):
                own.setdefault(id, {})[number, at] = None
            self._early_labels += len(item.ids) * (item.rows is None)
            self._known |= dict.fromkeys([*item.ids, *item.joined], number)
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
        unmet = not item.joined and all(id in self._labels for id in item.ids)
        return unmet and rows_since < len(item.ids)

    def join_rows(
        self, ids: list[str], batch: JoinedLabels
    ) -> tuple[Backlog[Unjoined], JoinedLabels]:
        """`batch.labels` is NaN for rows that bring no label of their own."""
        ids, labels = self._as_waiting(ids, self._labels), batch.labels.copy()
        met = _matches(ids, self._labels, latest=False)
        for at, (number, position) in met.items():
            if np.isnan(labels[at]):
                labels[at] = self._backlog[number].values[position]
        waiting, done = np.flatnonzero(np.isnan(labels)), np.flatnonzero(~np.isnan(labels)).tolist()
        rows, predictions, _, domains = batch.at(waiting)
        joined, places = [ids[at] for at in done], _places([met.get(at, (-1, 0)) for at in done])
        item = Unjoined([ids[at] for at in waiting], predictions, rows, joined, domains, places)
        return self._plus(item), labelled(batch._replace(labels=labels))

    def join_labels(
        self, ids: list[str], labels: Array, rejects: Rejects
    ) -> tuple[Backlog[Unjoined], JoinedLabels | None, int]:
        """Also gives the number of these labels that are left waiting for their rows."""
        given = np.flatnonzero(~np.isnan(labels)).tolist()
        ids, labels = self._as_waiting([ids[at] for at in given], self._rows), labels[given]
        met, seen = _matches(ids, self._rows, latest=True), set[str]()
        early, repeats, refused = list[int](), list[str](), []
        for at, id in enumerate(ids):
            is_repeat = id in seen or id in self._known
            seen.add(id)
            if at in met:
                continue
            # Labels that are sent again and again must leave room for those that are merely early.
            if not id or self._early_labels + len(early) >= WINDOW_ROWS / (1 + is_repeat):
                reason = "Its row has not come, and too many labels wait" if id else "It has no id"
                refused.append(Reject(given[at], reason, id))
            else:
                early.append(at)
                repeats += [id] * is_repeat
        rejects.add(refused)
        if repeats:
            warn(
                f"{len(repeats):,} label(s) are for an id whose rows all have one, and wait for "
                f"its next row: {listed(dict.fromkeys(repeats))}."
            )
        joined, places = [ids[at] for at in met], _places([*met.values()])
        item = Unjoined([ids[at] for at in early], labels[early], None, joined, None, places)
        return self._plus(item), self._pairs(met, labels) if met else None, len(early)

    def _release(self, is_label: bool, id: str, place: Any) -> None:
        waiting = self._labels if is_label else self._rows
        if place in (places := waiting.get(id, {})):
            del places[place]
            self._early_labels -= is_label
            if not places:
                del waiting[id]

    def _as_waiting(self, ids: list[str], waiting: Waiting) -> list[str]:
        """An unknown id takes the spelling of the one waiting id that has its key."""
        keys = dict(zip(ids, id_keys(ids).to_pylist(), strict=True))
        unknown = Counter(key for id, key in keys.items() if id not in self._known)

        def spelled(id: str) -> str:
            if id in waiting or unknown[key := keys[id]] > 1:
                return id
            alike = {key, *self._respelled.get(key, ())}
            found = [other for other in alike if other in waiting and other not in keys]
            return found[0] if len(found) == 1 and id not in self._known else id

        return list(map(spelled, ids))

    def _pairs(self, met: dict[int, Place], labels: Array) -> JoinedLabels:
        """In the order in which the rows came."""
        order, positions = sorted(met, key=met.__getitem__), defaultdict(list)
        for number, position in map(met.__getitem__, order):
            positions[number].append(position)

        def column(name: str) -> Any:
            parts = [(getattr(self._backlog[n], name), at) for n, at in positions.items()]
            return None if parts[0][0] is None else stack([part[at] for part, at in parts])

        return JoinedLabels(column("rows"), column("values"), labels[order], column("domains"))

    def _plus(self, item: Unjoined) -> Backlog[Unjoined]:
        if not (item.ids or item.joined):
            return self._backlog
        backlog = self._backlog.plus(item)
        kept = backlog.without_oldest(len(backlog.items) - _newest_that_fit(backlog.items))
        lost = {
            (number, at): id
            for number in kept.dropped_since(backlog)
            for at, id in enumerate(backlog[number].ids)
            if (number, at) in self._labels.get(id, ())
        }
        for number, at in () if item.met is None or not lost else item.met.tolist():
            lost.pop((number, at), None)
        if lost:
            warn(f"{len(lost):,} earlier label(s) met no row in time: {listed(lost.values())}.")
        return kept


def labelled(batch: JoinedLabels) -> JoinedLabels:
    return batch.at(np.flatnonzero(~np.isnan(batch.labels)))


def _matches(ids: list[str], waiting: Waiting, latest: bool) -> dict[int, Place]:
    """By position among `ids`, its counterpart. Several of one id meet several, in order."""
    positions = defaultdict(list)
    for at, id in enumerate(ids):
        if id in waiting:
            positions[id].append(at)
    met: dict[int, Place] = {}
    for id, own in positions.items():
        places = islice(reversed(waiting[id]) if latest else waiting[id], len(own))
        met.update(zip(own, sorted(places), strict=False))
    return met


def _places(places: list[Place]) -> Array:
    return np.array(places, np.int64).reshape(-1, 2)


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
