"""A classifier's scores."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.stats import rankdata

from dkalign.alignment.core.tasks import Classification
from dkalign.jobs.trust.scoring.intervals import (
    CONTRASTS,
    Average,
    Comparison,
    Estimate,
    Proxy,
    area_interval,
    balanced_interval,
    bounded_interval,
    difference_interval,
    of_one_model,
    open_interval,
)
from dkalign.jobs.trust.scoring.sums import ScoreSums
from dkalign.linalg.arrays import Array

_MATRIX_CLASSES = 1000
_SURELY_SEEN = 10  # A class that should have had so many rows, and has none, is not there.


def class_scores(sums: ScoreSums, task: Classification) -> dict[str, Comparison | None]:
    """AUC needs two classes among the labels, and log loss none that the model lacks."""
    unknown = new_classes(sums, task.classes)
    scores = {
        "accuracy": _accuracy(sums),
        "balanced_accuracy": _balanced_accuracy(sums, task),
        "auc": _auc(sums, len(task.classes)),
        "log_loss": None if unknown else _log_loss(sums),
    }
    return scores if sums.every["unlike"].mean[0] else of_one_model(scores)


def new_classes(sums: ScoreSums, classes: Array) -> list[Any]:
    return sorted({label for label, _, _ in sums.outcomes}.difference(classes.tolist()), key=str)


def class_tables(sums: ScoreSums, classes: Array) -> dict[str, Any]:
    """Figures for each class, and the confusion matrix with a row for each true class."""
    names = [*classes.tolist(), *new_classes(sums, classes)]
    code_of = {name: at for at, name in enumerate(names)}
    cells = np.array([(code_of[label], predicted) for label, predicted, _ in sums.outcomes]).T
    matrix = sp.csr_array((list(sums.outcomes.values()), tuple(cells)), shape=(len(names),) * 2)
    counts = zip(names, matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0), strict=True)
    figures = [
        {
            "class": name,
            "rows": int(true),
            "precision": _share(right, predicted),
            "recall": _share(right, true),
            "f1": _share(2 * right, true + predicted),
        }
        for name, right, true, predicted in counts
    ]
    whole = matrix.toarray().tolist() if len(names) <= _MATRIX_CLASSES else None
    return {"classes": figures, "confusion_matrix": whole}


def _averages(sums: ScoreSums, name: str) -> list[Average]:
    values, guesses = sums.sample[name], sums.sample[f"expected {name}"]
    mean, guess = sums.labelled[name].mean, sums.every[f"expected {name}"].mean
    return [
        Average.of(
            float(mean @ c), sums.count, values @ c, Proxy(guesses @ c, guess @ c, sums.pool)
        )
        for c in CONTRASTS
    ]


def _accuracy(sums: ScoreSums) -> Comparison:
    *each, difference = _averages(sums, "right")
    ours, theirs = (bounded_interval(average, [0, 0, 1, 1]).within(0, 1) for average in each)
    # The two can differ only where they disagree, which the unlabelled rows show too.
    share = sums.models_differ
    most = bounded_interval(Average(share, sums.rows, share, share * (1 - share)), [0, 0, 1, 1])
    reach = min(most.high, 1) if sums.at_random else 1
    return Comparison(ours, theirs, bounded_interval(difference, [-1, 1]).within(-reach, reach))


def _balanced_accuracy(sums: ScoreSums, task: Classification) -> Comparison:
    names = task.classes.tolist()
    tallies: dict[Any, Array] = {}
    for (label, predicted, theirs), count in sums.outcomes.items():
        tallies.setdefault(label, np.zeros((2, 2)))[
            int(names[predicted] == label), int(theirs)
        ] += count
    joint = np.array([tallies[label] for label in sorted(tallies, key=str)])
    changes = np.c_[joint[:, 0, 1], joint[:, 0, 0] + joint[:, 1, 1], joint[:, 1, 0]]
    expected = sums.count * task.counts / task.counts.sum()
    missed = sum(name not in tallies for name in task.classes[expected < _SURELY_SEEN].tolist())

    def interval(counts: Array, values: list[int], imagined: int) -> Estimate:
        """A class that has no labelled row may have any recall."""
        value, low, high = balanced_interval(counts, np.array(values), imagined).within(
            values[0], 1
        )
        unseen = missed / (missed + len(joint))
        return Estimate(value, low + unseen * (values[0] - low), high + unseen * (1 - high))

    each = (interval(joint.sum(axis=axis), [0, 1], 2) for axis in (2, 1))
    return Comparison(*each, interval(changes, [-1, 0, 1], 1))  # type: ignore[call-arg]


def _log_loss(sums: ScoreSums) -> Comparison:
    """The imagined row is a mistake, or the worst row if that is worse."""
    estimates = []
    for contrast, average in zip(CONTRASTS, _averages(sums, "loss"), strict=True):
        losses, if_wrong = (sums.sample[name] @ contrast for name in ("loss", "loss if wrong"))
        worst = float(max(np.abs(losses).max(), np.sqrt(np.mean(if_wrong**2))))
        alone = bool(contrast.sum())
        interval = open_interval(average, 0 if alone else -worst, worst, positive=alone)
        estimates.append(interval.within(0 if alone else -np.inf))
    return Comparison(*estimates)


def _auc(sums: ScoreSums, n_classes: int) -> Comparison | None:
    """Each class against the rest, averaged over those that occur. The spread is DeLong's."""
    codes, chances = sums.sample["code"], sums.sample.get("chances")
    if chances is None:
        return None
    ranked = [1] if n_classes == 2 else range(n_classes)
    members = [(at, codes == code) for at, code in enumerate(ranked)]
    if not (members := [(at, own) for at, own in members if 0 < own.sum() < len(codes)]):
        return None
    areas, influence = np.zeros(2), np.zeros((len(codes), 2))
    for at, own in members:
        area, pull = _area(chances[:, at], own)
        areas, influence = areas + area / len(members), influence + pull / len(members)
    positives = np.array([own.sum() for _, own in members], float)
    covariance = influence.T @ influence
    ours, theirs = (
        area_interval(float(areas[m]), covariance[m, m], positives, len(codes)).within(0, 1)
        for m in (0, 1)
    )
    # A few rows that the two rank alike do not show that they rank all rows alike.
    scale, fewest = (
        np.sqrt(covariance.diagonal().prod()),
        min(*positives, len(codes) - positives.max()),
    )
    correlation = covariance[0, 1] / scale * fewest / (fewest + 2) if scale else 0.0
    return Comparison(ours, theirs, difference_interval(ours, theirs, correlation).within(-1, 1))


def _area(scores: Array, positive: Array) -> tuple[Array, Array]:
    """Each model's area, and how far each row pulls it."""
    ranks, pull = rankdata(scores, axis=0), np.empty(scores.shape)
    for group, sign in ((~positive, -1), (positive, 1)):
        outranked = (ranks[group] - rankdata(scores[group], axis=0)) / np.sum(~group)
        area = outranked.mean(axis=0)
        pull[group] = sign * (outranked - area) / group.sum()
    return area, pull


def _share(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
