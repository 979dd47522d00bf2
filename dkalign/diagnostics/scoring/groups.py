"""Scores for each domain or other group of rows."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from dkalign.core.tasks import Classification, Task
from dkalign.data.labels import is_missing
from dkalign.diagnostics.scoring.tally import Tally, columns, plain
from dkalign.linalg.arrays import Array

INTERVAL_LEVEL = 0.9

_OF_INTERVALS = ("interval_coverage", "interval_width")


class GroupTallies(NamedTuple):
    """Of every row, and of the labelled ones."""

    every: Tally
    labelled: Tally

    def __add__(self, later: Any) -> GroupTallies:  # type: ignore[override]
        return GroupTallies(self.every + later.every, self.labelled + later.labelled)


def group_sums(
    task: Task,
    _start: int,
    own: Array,
    unadapted: Array,
    labels: Array,
    groups: Array,
    ends: Array | None = None,
) -> GroupTallies:
    """`ends` are those of a regression's prediction intervals."""
    given = columns(is_missing(labels)).sum(axis=1) == 0
    every = Tally.of({"given": given}, groups)
    each = columns(own[given]), columns(unadapted[given])
    labels, places = labels[given], (groups[given], len(every.count))
    if isinstance(task, Classification):
        predicted = task.classes[np.column_stack([*map(task.decided, each)])]
        return GroupTallies(every, Tally.of_classes(labels, predicted, *places))
    truth, both, more = columns(labels), np.stack(each, axis=-1), {}
    if ends is not None:
        lower, upper = columns(ends[given, 0]), columns(ends[given, 1])
        terms = ((lower <= truth) & (truth <= upper)).mean(axis=1), (upper - lower).mean(axis=1)
        more = dict(zip(_OF_INTERVALS, terms, strict=True))
    return GroupTallies(every, Tally.of_quantities(truth, both, *places, **more))


def group_scores(sums: GroupTallies, score: str, compared: bool) -> list[dict[str, Any]]:
    """In the order of the groups' codes."""
    every, tally = sums
    ours, theirs = tally.average("right" if score == "accuracy" else "absolute error").T
    figures = {score: ours, "unadapted": np.where(compared, theirs, np.nan)}
    figures |= {key: tally.average(key) for key in _OF_INTERVALS if key in tally.mean}
    return [
        {"rows": int(every.count[at]), "labelled_rows": int(tally.count[at])}
        | {key: plain(values[at]) for key, values in figures.items()}
        for at in np.flatnonzero(every.count)
    ]


def interval_scores(sums: GroupTallies) -> dict[str, Any]:
    """Over all groups: the share of labels within their prediction interval, and its mean width."""
    mean, count = sums.labelled.mean, sums.labelled.count
    return {"interval_level": INTERVAL_LEVEL} | {
        key: float(np.average(mean[key], weights=count)) if key in mean else None
        for key in _OF_INTERVALS
    }
