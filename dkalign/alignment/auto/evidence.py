"""What can be told about a shift without labels: whether it matters, and what explains it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from dkalign.alignment.auto.neighbours import squared_distances
from dkalign.alignment.auto.scores import hard_labels, margins
from dkalign.alignment.auto.source import Habits, Source
from dkalign.alignment.auto.target import Target
from dkalign.linalg.arrays import Array, Block, stack

# Each measure counts for nothing at the first figure, and in full at the second.
MARGIN_KEPT = (0.97, 0.82)
DISAGREEMENT_GROWTH = (2.0, 4.0)
OUTSIDE_BEFORE = (0.35, 0.55)
OUTSIDE_AFTER = (0.25, 0.1)
EXTRAPOLATION = (0.2, 0.4)
_ONE_CLASS = (0.6, 0.75)
_NARROWED = (0.25, 0.5)
REFERENCE_ROWS = 512
_LEAST_DISAGREEMENT = 0.01
_EPS = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Evidence:
    """Each measure runs from 0 to 1.

    `departure` is 0 where the source's model is at home on the target. `displaced` is 1 where the
    target lies outside the source, and transport brings it inside. `explained` is the part of the
    shift in mean that a change in the labels' distribution accounts for; `shares` are the class
    shares that account for it best. `one_class` is 1 where the target has both the mean and the
    narrow spread of little more than one class.
    """

    departure: float
    displaced: float
    explained: float
    shares: Array | None = None
    one_class: float = 0.0


def weigh_evidence(
    source: Source, source_rows: Block, target: Target, moved: Sequence[Block]
) -> Evidence:
    """`moved` holds the target's rows as transported to each source, where that is possible."""
    outside = _outside(source_rows, target.rows)
    displaced = ramp(outside, OUTSIDE_BEFORE) if moved else 0.0
    if displaced:
        displaced *= ramp(_outside(source_rows, moved[0]), OUTSIDE_AFTER)
    width, shift = len(source.mean), target.mean - source.mean
    cross = source.centred.scatter[:width, width:] / source.centred.count
    if source.habits is None:
        residual = shift - cross @ np.linalg.lstsq(cross, shift)[0]
        return Evidence(ramp(outside, EXTRAPOLATION), displaced, _explained(shift, residual))
    weighted_priors = source.label_mean + source.centred.mean[width:]
    class_means = source.centred.mean[:width, None] + cross / np.maximum(weighted_priors, _EPS)
    shares = _mixture(class_means, shift)
    departure = _departure(source.habits, target.scores(source.ridge), target)
    explained = _explained(shift, shift - class_means @ shares)
    one_class = ramp(min(explained, shares.max()), _ONE_CLASS)
    if one_class:  # A target that has slid onto one class has its mean too, but is no narrower.
        expected = _between(class_means, weighted_priors) - _between(class_means, shares)
        lost = source.eigenvalues.sum() - target.centred.var(axis=0).sum()
        one_class *= ramp(lost / expected, _NARROWED) if expected > 0 else 0.0
    return Evidence(departure, displaced, explained, shares, one_class)


def _between(class_means: Array, shares: Array) -> float:
    """The variance between the classes of a mixture."""
    return float(np.sum(class_means**2 @ shares) - np.sum((class_means @ shares) ** 2))


def _departure(habits: Habits, scores: Array, target: Target) -> float:
    """Whether the model's margins have shrunk, or its boundaries now cut through neighbours."""
    gaps = margins(scores)
    kept = (gaps.mean() + gaps.std() / np.sqrt(len(gaps))) / (habits.margin or 1.0)
    agreements = np.array([target.graph.agreement(hard_labels(scores)), habits.agreement])
    here, there = np.maximum(1 - agreements, 0) + _LEAST_DISAGREEMENT
    return max(ramp(kept, MARGIN_KEPT), ramp(here / there, DISAGREEMENT_GROWTH))


def _outside(source_rows: Block, target_rows: Block) -> float:
    """The share of target rows that are farther from the source than 95% of its own rows are."""
    count = source_rows.shape[0]
    spaced = target_rows[:: -(-target_rows.shape[0] // REFERENCE_ROWS)]
    distances = squared_distances(stack([source_rows, spaced]))[:, :count]
    np.fill_diagonal(distances, np.inf)
    nearest = distances.min(axis=1)
    return float(np.mean(nearest[count:] > np.quantile(nearest[:count], 0.95)))


def _mixture(class_means: Array, mean: Array) -> Array:
    """The shares whose mixture of the classes' means is nearest to `mean`."""
    heavy = 100 * float(np.linalg.norm(class_means)) or 1.0  # Makes the shares add up to one.
    shares = nnls(
        np.r_[class_means, np.full((1, class_means.shape[1]), heavy)], np.r_[mean, heavy]
    )[0]
    return shares / shares.sum()


def _explained(shift: Array, residual: Array) -> float:
    return max(1 - float(residual @ residual / (shift @ shift)), 0.0) if shift.any() else 0.0


def ramp(value: float, ends: tuple[float, float]) -> float:
    return float(np.clip((value - ends[0]) / (ends[1] - ends[0]), 0, 1))
