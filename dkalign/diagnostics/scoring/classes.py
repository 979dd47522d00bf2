"""A classifier's scores."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import stats

from dkalign.core.tasks import Classification
from dkalign.diagnostics.scoring.intervals import (
    Comparison,
    Estimate,
    compare,
    contrasted,
    of_one_model,
)
from dkalign.diagnostics.scoring.sums import ScoreSums
from dkalign.linalg.arrays import Array

_MATRIX_CLASSES = 1000
_SURELY_SEEN = 10  # A class that should have had so many rows, and has none, is not there.
_SHARES = np.array([[0.0, 0, -1], [1, 1, 1]])  # What a row can score, in each part of a comparison.


def class_scores(sums: ScoreSums, task: Classification) -> dict[str, Comparison | None]:
    """AUC needs two classes among the labels, and log loss none that the model lacks."""
    scores = {
        "accuracy": _accuracy(sums),
        "balanced_accuracy": _balanced_accuracy(sums, task),
        "auc": _auc(sums, len(task.classes)),
        "log_loss": None if new_classes(sums, task.classes) else _log_loss(sums),
    }
    return scores if sums.expected.mean["unlike"][0] else of_one_model(scores)


def new_classes(sums: ScoreSums, classes: Array) -> list[Any]:
    return sorted({label for _, label, _ in sums.labelled.confusion} - {*classes.tolist()}, key=str)


def class_tables(sums: ScoreSums, classes: Array) -> dict[str, Any]:
    """Figures for each class, and the confusion matrix with a row for each true class."""
    names, tally = [*classes.tolist(), *new_classes(sums, classes)], sums.labelled
    whole = tally.matrix(names).toarray().tolist() if len(names) <= _MATRIX_CLASSES else None
    return {"classes": tally.by_class(names), "confusion_matrix": whole}


def _mean_of(sums: ScoreSums, term: str, ends: Array, limits: tuple[float, float]) -> Comparison:
    mean = sums.labelled.mean[term][0]
    guesses = sums.sample[f"expected {term}"] - sums.expected.mean[term]
    return compare(sums, mean, sums.sample[term] - mean, ends - contrasted(mean), guesses, limits)


def _accuracy(sums: ScoreSums) -> Comparison:
    """The two can differ only where they disagree, which the unlabelled rows show too."""
    found = _mean_of(sums, "right", _SHARES, (0, 1))
    disagreements = round(sums.expected.mean["disagree"][0] * sums.rows)
    reach = stats.binomtest(disagreements, sums.rows).proportion_ci().high if sums.at_random else 1
    return found._replace(difference=found.difference.within(-reach, reach))


def _log_loss(sums: ScoreSums) -> Comparison:
    """The worst that a row can do is a typical mistake, or the worst row if that is worse."""
    losses, if_wrong = (contrasted(sums.sample[name]) for name in ("loss", "loss if wrong"))
    worst = np.maximum(np.abs(losses).max(axis=0), np.sqrt(np.mean(if_wrong**2, axis=0)))
    return _mean_of(sums, "loss", _SHARES * worst, (0, np.inf))


def _balanced_accuracy(sums: ScoreSums, task: Classification) -> Comparison:
    names = [*task.classes.tolist(), *new_classes(sums, task.classes)]
    matrices = [sums.labelled.matrix(names, model) for model in (0, 1)]
    seen = (sizes := matrices[0].sum(axis=1)) > 0
    recalls = np.column_stack([each.diagonal() / np.maximum(sizes, 1) for each in matrices])
    codes = sums.sample["code"]
    pulls = (sums.sample["right"] - recalls[codes]) * sums.count / seen.sum() / sizes[codes, None]
    extremes = _extremes(recalls[seen], sizes[seen], sums.count / seen.sum())
    found = compare(sums, recalls[seen].mean(axis=0), pulls, extremes, limits=(0, 1))

    # A class that has no labelled row may have any recall.
    rare = sums.count * task.counts / task.counts.sum() < _SURELY_SEEN
    missed = np.sum(rare & ~seen[: len(rare)])
    share = missed / (missed + seen.sum())
    return Comparison._make(
        Estimate(value, low + share * (least - low), high + share * (1 - high))
        for (value, low, high), least in zip(found, _SHARES[0], strict=True)
    )


def _auc(sums: ScoreSums, n_classes: int) -> Comparison | None:
    """Each class against the rest, averaged over those that occur. The pulls are DeLong's."""
    codes, chances = sums.sample["code"], sums.sample.get("chances")
    ranked = [1] if n_classes == 2 else range(n_classes)
    members = [(at, codes == code) for at, code in enumerate(ranked)]
    members = [(at, own) for at, own in members if 0 < own.sum() < len(codes)]
    if chances is None or not members:
        return None
    areas, pulls = map(
        np.array, zip(*(_area(chances[:, at], own) for at, own in members), strict=True)
    )
    sizes = np.array([min(own.sum(), np.sum(~own)) for _, own in members])
    # The areas are the sample's, which may be less than all labelled rows.
    scale = np.sqrt(len(codes) * sums.count)
    pulls = scale * pulls.mean(axis=0)
    # An unseen row is rarely on the wrong side of all others. Half of them is bad enough.
    extremes = _extremes(areas, sizes, scale / len(members)) / 2
    return compare(sums, areas.mean(axis=0), pulls, extremes, limits=(0, 1))


def _area(scores: Array, positive: Array) -> tuple[Array, Array]:
    """Each model's area, and how far each row pulls it."""
    ranks, pull = stats.rankdata(scores, axis=0), np.empty(scores.shape)
    for group, sign in ((~positive, -1), (positive, 1)):
        outranked = (ranks[group] - stats.rankdata(scores[group], axis=0)) / np.sum(~group)
        area = outranked.mean(axis=0)
        pull[group] = sign * (outranked - area) / group.sum()
    return area, pull


def _extremes(shares: Array, sizes: Array, scale: float) -> Array:
    """How far one more row can pull a mean of the classes' `shares`."""
    moves = (_SHARES[:, None] - contrasted(shares)) * scale / (sizes[:, None] + 1)
    return np.array([moves[0].min(axis=0), moves[1].max(axis=0)])
