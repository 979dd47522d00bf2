"""Whether a batch comes from a domain that a model knows, by that domain's footprint.

Two statistics are tested: the distance between the kernel mean embeddings (MMD), and how far the
rows lie from the domain's means. Both allow for rows that depend on each other.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from scipy.special import chdtri, ndtri

from dkalign.core.domains.footprints import FEWEST_ROWS, Footprint, dependence
from dkalign.core.domains.index import TARGET
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import draw_indices
from dkalign.pipeline.model import Model
from dkalign.pipeline.scales import in_scale

_BATCH_ROWS = 1024
_FALSE_ALARMS = 0.003  # Of each statistic.
_SMALLEST_CHANGE = 1e-3  # Features are at most of unit length.


class NoReferenceError(InputError):
    """The model knows too little of the domain to compare a batch with it."""


@dataclass(frozen=True)
class Drift:
    """A batch against the target that the model knows.

    Attributes
    ----------
    score : float
        The larger of two statistics, as a multiple of what chance allows at this batch size.
    flagged : bool
        Whether the score is above 1. About 1% of batches without drift are flagged.
    distance : float
        Between the means of the batch and of the known target, in kernel features of unit length.
    coverage, reference_coverage : float
        The mean share of a row that the known target's landmarks can express: for the batch's
        rows, and for the known target's.
    columns : dict
        The input's columns or words that changed by more than chance, each with how far that alone
        moves the predictions, largest first.
    values : dict
        Each of those columns' old and new values, in words.
    """

    score: float
    flagged: bool
    distance: float
    coverage: float
    reference_coverage: float
    columns: dict[str, float] = field(default_factory=dict, compare=False)
    values: dict[str, list[str]] = field(default_factory=dict, compare=False)


def tested_rows(model: Model, count: int) -> Array:
    """Which of a batch's rows stand for it."""
    return draw_indices(count, _BATCH_ROWS, model.seed, "drift batch")


def measure_drift(model: Model, rows: Block, code: int = TARGET) -> Drift:
    """Of the `tested_rows`, checked."""
    if model.sketch is None:
        raise NoReferenceError("A model with a precomputed kernel cannot measure drift.")
    if (footprint := model.footprints.get(code)) is None:
        raise NoReferenceError(
            f"Drift needs at least {FEWEST_ROWS} earlier rows of the domain to compare with. Give "
            "the model more of them, or a longer half-life."
        )
    return compare(footprint, model.sketch(in_scale(model.schema, rows)))


def compare(footprint: Footprint, rows: Array) -> Drift:
    """For sketched rows, in the order in which they came."""
    ranks, features = footprint.placed(rows)
    own = max(dependence(features), min(footprint.dependence, len(rows)) ** 0.5)
    noise = own / len(rows) + footprint.dependence / footprint.count
    distance = float(np.linalg.norm(features.mean(axis=0) - footprint.embedding))
    limit = np.sqrt(noise * _largest_by_chance(footprint.variances, footprint.count))
    farther = (ranks.mean() - 0.5) / (-ndtri(_FALSE_ALARMS) * np.sqrt(noise / 12))
    score = float(max(distance / max(limit, _SMALLEST_CHANGE), farther))
    coverage = float(np.square(features).sum(axis=1).mean())
    return Drift(score, score > 1, distance, coverage, footprint.coverage)


def _largest_by_chance(variances: Array, count: int) -> float:
    """The upper quantile of Σ variance · χ², by the χ² that has its first three moments.

    The variances are themselves estimates from `count` rows, which widens it as for Student's t.
    """
    first, second, third = (float(np.sum(variances**power)) for power in (1, 2, 3))
    if not third:
        return 0.0
    freedom = second**3 / third**2
    quantile = first + third / second * (chdtri(freedom, _FALSE_ALARMS) - freedom)
    return float(quantile * (1 + 4 / count))
