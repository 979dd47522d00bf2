"""A regression's prediction intervals: held-out errors, widened for each domain by its shift."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dkalign.core.domains.index import TARGET
from dkalign.core.domains.maps import ByDomain
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block
from dkalign.pipeline.model import Model
from dkalign.selection.estimate import interval_error
from dkalign.selection.fits import DefaultFit
from dkalign.selection.source import SourceModel


@dataclass(frozen=True)
class Intervals:
    """Of normalised rows: the lower ends, then the upper.

    On the source a row of usual `spread` has these half `widths`. Each code has a factor on them.
    """

    scores: ByDomain
    widths: Array
    factors: Array
    spread: Callable[[Block, Array | int, Array], Array] | None = None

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
        spread = None
        if isinstance(state, DefaultFit) and state.source.spread:
            spread = partial(_spread, model.frame, state.source)
        return cls(model.scores, np.quantile(misses, level, axis=0), factors, spread)

    def __call__(self, block: Block, codes: Array | int) -> Array:
        predictions, factors = self.scores(block, codes), self.factors[codes, None]
        if self.spread is not None:  # What a shift adds to the error, it adds to easy rows too.
            own = self.spread(block, codes, predictions) * np.minimum(factors, 1)
            factors = np.sqrt(own**2 + np.maximum(factors**2 - 1, 0))
        widths = self.widths * factors
        return np.hstack([predictions - widths, predictions + widths])


def _spread(
    frame: ByDomain, source: SourceModel, block: Block, codes: Array | int, predictions: Array
) -> Array:
    assert source.spread is not None
    return source.spread(frame(block, codes), source.coding(predictions))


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
