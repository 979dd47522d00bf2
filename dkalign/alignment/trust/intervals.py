"""A regression's prediction intervals: held-out errors, widened for each domain by its shift."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dkalign.alignment.auto.estimate import interval_error
from dkalign.alignment.auto.fits import DefaultFit
from dkalign.alignment.core.model import Model
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.domains.maps import Router
from dkalign.alignment.domains.roster import TARGET
from dkalign.alignment.features.neighbours import share_outside
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block

_ROWS = 1024
_PRIOR_LABELS = 5


@dataclass(frozen=True)
class Intervals:
    """Of normalised rows: the lower ends, then the upper. `widths` are halves, by code."""

    scores: Router
    widths: Array

    @classmethod
    def of(cls, model: Model, level: float) -> Intervals:
        if model.head is None or model.memory is None:
            raise InputError(
                "Intervals come from the errors on kept source rows, under the built-in models. "
                "Fit again with keep_rows above 0, and with an estimator only beside the default."
            )
        state = model.alignment.statistics
        misses, factors = (
            _of_default(model, state) if isinstance(state, DefaultFit) else _of_aligner(model)
        )
        return cls(model.scores, np.outer(factors, np.quantile(misses, level, axis=0)))

    def __call__(self, block: Block, codes: Array | int) -> Array:
        predictions, widths = self.scores(block, codes), self.widths[codes]
        return np.hstack([predictions - widths, predictions + widths])


def _of_default(model: Model, state: DefaultFit) -> tuple[Array, Array]:
    """Absolute errors on the source, and each code's factor on them."""
    figures, unit = state.source.held_out, state.source.coding.unit
    usual = float(np.mean(figures["error"] * unit)) or 1.0
    own = {code: interval_error(fit.verdict) or usual for code, fit in state.fits.items()}
    errors = np.where(model.roster.is_source, usual, own[TARGET])
    errors[list(own)] = list(own.values())
    return figures["misses"] * unit, errors / usual


def _of_aligner(model: Model) -> tuple[Array, Array]:
    """A linear model of a few features fits its rows hardly better than new ones."""
    assert model.memory is not None
    source, target = (
        model.normalise.sample(each.thinned(_ROWS, model.seed, "intervals"))
        for each in (Sample.pooled(model.memory.sources), model.memory.target)
    )
    misses = np.abs(model.scores.sample(source).rows - source.y)
    factor = 1 + share_outside(
        model.features.sample(source).rows, model.features.sample(target).rows
    )
    if labelled := model.memory.labelled_target:
        own = np.abs(model.scores.sample(model.normalise.sample(labelled)).rows - labelled.y)
        seen = own.mean() / (misses.mean() or 1) * (1 + len(own) ** -0.5)
        factor += (seen - factor) * len(own) / (len(own) + _PRIOR_LABELS)
    return misses, np.where(model.roster.is_source, 1, factor)
