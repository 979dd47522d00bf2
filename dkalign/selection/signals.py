"""Numbers about a target and about a candidate's scores for it, for which no label is needed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dkalign.linalg.arrays import Array, squared_norms
from dkalign.linalg.scores import hard_labels, margins, probabilities
from dkalign.selection.candidates import UNMOVED, Candidate
from dkalign.selection.shift import MappedRows, Shift, ramp

_ONE_CLASS = (0.15, 0.4)  # Of the source's impurity. A few stray labels have no agreement to show.
_CHANCE_GAP, _CHANCE_MARGIN = 4, 0.05
_LONG_MOVE = 1.3
_METRIC_RIDGE = 1e-6


def of_target(shift: Shift) -> dict[str, float]:
    """What holds whatever the candidate. These say how much the others count."""
    source, unmoved = shift.source, shift.unmoved
    graded = 0.0
    if not shift.is_sparse and (varies := source.columns.variance > 0).any():
        graded = source.columns.same_levels(shift.columns)[varies].mean()
    signals = {
        "far": ramp(unmoved.distance, 0, 3) ** 2,
        "graded": float(graded),
        "sparse": float(shift.is_sparse),
        "few rows": max(float(np.log(500 / len(shift))), 0.0),
        "many rows": max(float(np.log(len(shift) / 500)), 0.0),
    }
    if not source.coding.has_classes:
        return signals | _odd_direction(shift)
    return signals | {
        "clean": ramp(source.held_out["purity"], 0.5, 0.85),
        "explained": unmoved.mixture.explained,
        "margin lost": margin_lost(unmoved),
        "unmoved cut": min(cut(shift, hard_labels(unmoved.scores)) / 0.15, 1),
    }


def is_alike(shift: Shift) -> bool:
    """Whether the target differs by no more than chance, so that a move would only add noise.

    This is not asked of a regression, whose error may be far smaller than such a difference.
    """
    return (
        shift.source.coding.has_classes
        and shift.unmoved.mixture.gap < _CHANCE_GAP
        and margin_lost(shift.unmoved) < _CHANCE_MARGIN
    )


def of_candidate(name: str, candidate: Candidate) -> dict[str, float]:
    framed, shift = candidate.framed, candidate.framed.shift
    rows, gains = shift.measured, shift.source.held_out["gains"]
    # Scaling at a target's own shares has plain scaling as a special case.
    trials = ("scaling", "by class") if name == "shares and scaling" else (name,)
    change = squared_norms(framed.rows[rows] - shift.unmoved.rows[rows]).mean()
    unit = 2 * float(shift.source.columns.variance.sum()) or 1.0
    signals = {
        name: 1.0,
        "moves": float(name not in UNMOVED),
        "move": float(np.sqrt(np.log1p(2 * change / unit))),
        "sources' gain": max((gains[each] for each in trials if each in gains), default=0.0),
    }
    if shift.source.coding.has_classes:
        return signals | of_scores(framed, candidate.scores)
    # Up to a point, the longer a move the likelier it is real. Beyond that, length says no more.
    return signals | {"move": min(signals["move"], _LONG_MOVE)}


def of_scores(framed: MappedRows, scores: Array) -> dict[str, float]:
    """Of the classes that these scores give, which may be the frame's own or refined ones."""
    shift, source = framed.shift, framed.shift.source
    labels = hard_labels(scores)
    found, some = labels.mean(axis=0), labels[shift.measured]
    chances = probabilities(framed.scores, source.sharpness)
    return {
        "support": float(np.sum(chances * labels) / len(labels)),
        "nearest agree": float(
            np.sum(source.reference.labels[framed.nearest[1]].mean(axis=1) * some) / len(some)
        ),
        "neighbours agree": float(np.sum(labels * (shift.graph.walk @ labels)) / len(labels)),
        "cut": cut(shift, labels),
        "log cut": float(np.log(1.03 - np.clip(shift.graph.agreement(labels), 0, 1))),
        "entropy": _entropy(found),
        "frame's margin lost": margin_lost(framed),
        "pattern": _class_pattern(shift, some),
    }


def of_shares(shift: Shift, plain: Array, trained: Sequence[Array]) -> dict[str, float]:
    """Signs that the target has other class shares than those to which self-training pulls it.

    Where the pull is right, its strength hardly changes the `trained` scores' classes.
    """
    classes = np.array([each.argmax(axis=1) for each in trained])
    return {
        "shares moved": shift.shares_moved(plain),
        "pull matters": float(np.mean(np.any(classes != classes[:1], axis=0))),
    }


def margin_lost(framed: MappedRows) -> float:
    """From 0, where the learners separate the best two classes as on the source, to 1."""
    kept = margins(framed.scores).mean() / (framed.shift.source.held_out["margin"] or 1)
    return float(np.clip(-np.log(kept + 1e-3), 0, 1))


def cut(shift: Shift, labels: Array) -> float:
    """How much less often neighbours get the same class than in the source, by Cohen's kappa."""
    own, usual = (1 - e @ e for e in (labels.mean(axis=0), shift.source.priors))
    lost = shift.source.held_out["agreement"] - shift.graph.agreement(labels)
    return float(np.clip(lost, 0, 0.5)) * ramp(own / (usual or 1), *_ONE_CLASS)


def _entropy(shares: Array) -> float:
    return float(-shares @ np.log(shares + 1e-9) / np.log(len(shares)))


def _class_pattern(shift: Shift, labels: Array) -> float:
    """Whether the classes' means lie to each other as the source's do."""
    source, shares = shift.source, labels.mean(axis=0)
    ours = labels.T @ shift.unmoved.compared[shift.measured] / np.maximum(labels.sum(0), 1)[:, None]
    theirs = source.reference.class_means

    def product(first: Array, second: Array, weights: Array) -> float:
        return float(weights @ np.sum((first - weights @ first) * (second - weights @ second), 1))

    between = product(theirs, theirs, source.priors) or 1.0
    sizes = [product(each, each, shares) + between / 10 for each in (ours, theirs)]
    return (product(ours, theirs, shares) + between / 10) / float(np.sqrt(np.prod(sizes)))


def _odd_direction(shift: Shift) -> dict[str, float]:
    """How far the mean has moved, in directions in which the source hardly varies.

    Real differences move along the source's own variation, and an instrument's offset does not.
    """
    if shift.is_sparse:
        return {}
    sizes, axes = shift.source.reference.axes
    ridge = _METRIC_RIDGE * np.sum(sizes**2) or 1.0

    def length(vectors: Array) -> float:
        along = np.square(vectors @ axes.T)
        across = np.maximum(np.square(vectors).sum(axis=1) - along.sum(axis=1), 0)
        return float(np.mean(along @ (1 / (sizes**2 + ridge)) + across / ridge)) + 1e-9

    measured = ~shift.source.columns.same_levels(shift.columns)
    gap = length(((shift.columns.mean - shift.source.columns.mean) * measured)[None])
    scaled = shift.rescaled.rows[shift.measured]
    own = length(scaled - scaled.mean(axis=0))
    return {"odd": float(np.clip(np.log10(gap / own), -1, 2))}
