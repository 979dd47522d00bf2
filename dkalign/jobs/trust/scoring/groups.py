"""Scores for each domain or other group of rows, from a few sums a group."""

from __future__ import annotations

from typing import Any

import numpy as np

from dkalign.estimators.labels import is_missing
from dkalign.linalg.arrays import Array
from dkalign.linalg.groups import GroupSums

INTERVAL_LEVEL = 0.9


def group_sums(
    classes: Array | None,
    _start: int,
    own: Array,
    plain: Array,
    labels: Array,
    groups: Array,
    ends: Array | None = None,
) -> GroupSums:
    """Whether a row has a label; each model's score on it; and its interval's hit and width."""
    count = len(labels)
    if classes is None:
        truth = labels.reshape(count, -1).astype(np.float64)
        given = np.isnan(truth).sum(axis=1) == 0
        scores = [np.abs(each.reshape(count, -1) - truth).mean(axis=1) for each in (own, plain)]
        if ends is not None:
            lower, upper = np.moveaxis(ends.reshape(count, 2, -1), 1, 0)
            scores += [((lower <= truth) & (truth <= upper)).mean(1), (upper - lower).mean(1)]
    else:
        given, names = ~is_missing(labels), classes.astype(object)
        scores = [names[each.argmax(axis=1)] == labels for each in (own, plain)]
    values = np.where(given[:, None], np.column_stack([given, *scores]), 0.0)
    return GroupSums.of(np.zeros(values.shape[1]), False, values, groups)


def group_scores(sums: GroupSums, score: str, compared: bool) -> list[dict[str, Any]]:
    """In the order of the groups' codes."""
    pairs = zip(sums.count.tolist(), sums.total.tolist(), strict=True)
    return [_figures(rows, totals, score, compared) for rows, totals in pairs]


def interval_scores(sums: GroupSums) -> dict[str, Any]:
    """Over all groups: the share of labels within their prediction interval, and its mean width."""
    whole = _figures(0, sums.total.sum(axis=0).tolist(), "mae", False)
    figures = {key: whole.get(key) for key in ("interval_coverage", "interval_width")}
    return {"interval_level": INTERVAL_LEVEL, **figures}


def _figures(rows: float, totals: list[float], score: str, compared: bool) -> dict[str, Any]:
    labelled, *others = totals
    keys = (score, "unadapted", "interval_coverage", "interval_width")
    means = {k: v / labelled if labelled else None for k, v in zip(keys, others, strict=False)}
    means |= {} if compared else {"unadapted": None}
    return {"rows": int(rows), "labelled_rows": int(labelled), **means}
