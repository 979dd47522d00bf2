"""A regression's prediction intervals: held-out errors, widened for each domain by its shift."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dkalign.core.domains.index import TARGET
from dkalign.core.domains.maps import ByDomain
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block
from dkalign.pipeline.model import Model
from dkalign.selection.estimate import interval_error
from dkalign.selection.fits import DefaultFit


@dataclass(frozen=True)
class Intervals:
    """Of normalised rows: the lower ends, then the upper. `widths` are halves, by code."""

    scores: ByDomain
    widths: Array

    @classmethod
    def of(cls, model: Model, level: float) -> Intervals:
        state = model.alignment.statistics
        is_default, head = isinstance(state, DefaultFit), model.head
        if not ("misses" in state.source.held_out if is_default else head and head.misses):
            raise InputError(
                "Intervals come from the built-in models' errors on the source. Fit again, with an "
                "estimator only beside the default."
            )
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
    own = {
        code: interval_error(fit.signs) if fit.signs else fit.verdict.get("expected_error") or usual
        for code, fit in state.fits.items()
    }
    errors = np.where(model.domain_index.is_source, usual, own[TARGET])
    errors[list(own)] = list(own.values())
    return figures["misses"] * unit, errors / usual


def _of_aligner(model: Model) -> tuple[Array, Array]:
    assert model.head is not None and model.head.misses is not None
    misses, factor = model.head.misses
    return misses, np.where(model.domain_index.is_source, 1, factor)
