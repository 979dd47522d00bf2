"""The default, with a model of the user's as its only learner. With no shift, that has its say."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dkalign.core.domains.index import TARGET
from dkalign.core.domains.maps import by_groups
from dkalign.core.problem import Alignment, Facts, News, Problem
from dkalign.learners.own import OwnModel
from dkalign.learners.training_set import VALIDATION_ROWS
from dkalign.linalg.arrays import Array, Block
from dkalign.records import field_values, record
from dkalign.selection.decision import Given
from dkalign.selection.domain import FIT_ROWS, Decider
from dkalign.selection.fits import DefaultFit, DomainFit
from dkalign.selection.left_out import LeftOut
from dkalign.selection.method import Auto
from dkalign.selection.shift import Shift
from dkalign.selection.source import with_held_out
from dkalign.selection.training import LEARNERS
from dkalign.selection.verdict import as_on_source

_AS_IT_IS = Given("population", without=("shares", "self-training", "words"))
_CHANCE_GAP = 4


@record("wrapping")
class Wrapping(Auto):
    """`estimator` is `Trained`. Unless the source `has_labels`, they are its own answers."""

    without: tuple[str, ...] = (*LEARNERS, "rbf", "embedding", "words")
    has_labels: bool = True

    @property
    def has_estimate(self) -> bool:
        return self.has_labels or hasattr(self.estimator.wrapped, "predict_proba")

    def align(self, problem: Problem) -> Alignment:
        """Its scores are not calibrated, for that would change some of its answers."""
        alignment = super().align(problem)
        source = alignment.statistics.source
        own = source.members["own"]
        source = replace(source, members={"own": replace(own, factor=1.0, offset=0 * own.offset)})
        sample = problem.sources[0].numbered_sample.thinned(VALIDATION_ROWS, problem.seed, "own")
        sample = source.placed(sample)
        scored = with_held_out(source, sample, own.model(sample.rows)[None], LeftOut())
        source = replace(scored, held_out=source.held_out | scored.held_out)
        fits = {TARGET: DomainFit(source.clipping, source.weights, *as_on_source(source, sample))}
        state = field_values(replace(alignment.statistics, source=source, fits=fits))
        return WrappedFit(**state).alignment(alignment.facts)

    def decider(self, alignment: Alignment) -> tuple[Decider, Mapping[int, DomainFit]]:
        decider, fits = super().decider(alignment)
        return _Reluctant(decider.source, decider.given), fits


@dataclass(frozen=True)
class _Reluctant(Decider):
    """Leaves a domain that has no labels alone, unless a change is the likeliest account of it.

    The default hedges with a small part of a map, but a trained model's thresholds feel any move.
    """

    def decide(self, fit: DomainFit | None, news: News) -> DomainFit | None:
        if news.labelled:
            return super().decide(fit, news)
        rows = news.rows.evened(FIT_ROWS, self.source.seed, "auto").rows
        if Shift(self.source, self.source.view(rows)).unmoved.mixture.gap >= _CHANCE_GAP:
            found = super().decide(fit, news)
            if found is None or found is fit or found.verdict["chosen"] != "unadapted":
                return found
        return super().decide(fit, replace(news, hints=_AS_IT_IS))


@record("wrapped-fit")
class WrappedFit(DefaultFit):
    """Where a decision changes nothing, the model gets the cells unscaled and unclipped."""

    def scores(self, is_source: Array, block: Block, codes: Array | int) -> Array:
        source, model = self.source, self.source.members["own"].model

        def own(fit: DomainFit, rows: Array | slice) -> Array:
            if isinstance(model, OwnModel) and _changes_nothing(fit):
                return model.answers(block[rows])
            return fit.scores(source, block[rows]) * source.coding.unit + source.coding.centre

        return by_groups([*self._groups(is_source, codes)], own)

    def alignment(self, facts: Facts) -> Alignment:
        """A model's own probabilities are not sharpened."""
        found, model = super().alignment(facts), self.source.members["own"].model
        if isinstance(model, OwnModel) and hasattr(model.estimator.wrapped, "predict_proba"):
            assert found.head is not None
            return replace(found, head=replace(found.head, sharpness=1.0))
        return found


def _changes_nothing(fit: DomainFit) -> bool:
    moves = np.any(fit.column_map.shift) or np.any(fit.column_map.factor != 1)
    adds = np.any(fit.offset) or fit.correction or fit.relearnt
    return not (moves or adds) and bool(np.all(fit.weights == 1))
