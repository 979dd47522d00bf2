"""Fit and adapt: which rows each step sees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dkalign.alignment.auto.decision import Given
from dkalign.alignment.auto.evidence import column_sums
from dkalign.alignment.auto.fits import DefaultFit, DomainFit
from dkalign.alignment.auto.frames import Columns
from dkalign.alignment.auto.shift import Reference, kept_reference
from dkalign.alignment.auto.targets import Study, fitted_domain, with_moves, with_pooled
from dkalign.alignment.auto.training import learn_source
from dkalign.alignment.auto.verdict import announce, moved_by_moments, without_target
from dkalign.alignment.core.problem import Alignment, Problem, Standards, Update
from dkalign.alignment.core.repeats import RowKeys
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.domains.moments import FEWEST_ROWS
from dkalign.alignment.domains.roster import TARGET
from dkalign.alignment.features import landmarks
from dkalign.alignment.features.neighbours import share_outside
from dkalign.alignment.kernel.settings import DEFAULT_LANDMARKS
from dkalign.blocks.engine import side_by_side
from dkalign.blocks.rows import Rows
from dkalign.linalg.arrays import Block
from dkalign.linalg.moments import Moments
from dkalign.records import record

FIT_ROWS = 4096
_ADAPT_ROWS = 1280  # Of a domain that has a fit already, since a stream decides again and again.
_END_ROWS = 256
_MOST_FITS = 256
_GROWTH = 1.1
# Shares of a batch that lie outside the rows known before: drift, and a jump.
_DRIFT, _JUMP = 0.1, 0.4


@record("default-method")
class Auto:
    """`estimator` is the user's own learner, and `landmarks` the growing learner's budget.

    Benchmarks go `without` some views, learners, candidates or steps, by name.
    """

    estimator: Any = None
    landmarks: int | None = None
    shift: str | None = None
    without: tuple[str, ...] = ()

    def require_memory(self, rows: Sequence[Rows]) -> None:
        count = min(DEFAULT_LANDMARKS, self.landmarks or DEFAULT_LANDMARKS, sum(map(len, rows)))
        landmarks.require_memory(count, rows[-1].row_bytes, len(rows))

    def align(self, problem: Problem) -> Alignment:
        model, sample, facts = learn_source(problem, self)
        source, target = Reference(model, sample, problem.seed), problem.target
        facts = {"method": "auto", "solver": "landmarks", **facts}
        if not problem.has_target:
            return with_pooled(
                DefaultFit(model, {}), model.fence, without_target(source)
            ).alignment(facts)
        assert target.by_domain is not None
        codes, counts = np.unique(target.by_domain.codes, return_counts=True)
        if target.codes is not None:
            codes = np.union1d(
                codes[counts >= FEWEST_ROWS], _hinted(target.labelled, problem.pairs, codes)
            )
        studies = {}
        for code in codes.tolist():
            given = self._given(_pairs(source, problem.pairs, code))
            sample = target.by_domain.of_domain(code).evened(FIT_ROWS, problem.seed, "auto")
            if target.codes is None:
                given = replace(given, whole=target)
            studies[code] = _study(source, sample, target.labelled, code, given)
        if not studies:  # Each is too small, but together they show whether to move them.
            sample = target.sample.evened(FIT_ROWS, problem.seed, "auto")
            studies[TARGET] = _study(source, sample, None, TARGET, self._given(None))
        found = side_by_side(partial(fitted_domain, source), list(studies.values()))
        state = DefaultFit(model, dict(zip(studies, found, strict=True)))
        if target.codes is not None:
            others = np.setdiff1d(problem.roster.side(source=False), codes)
            state = self._moved(state, source, target.rows, target.codes, target.sample, others)
        announce(state, problem.roster, codes)
        return state.alignment(facts)

    def adapt(self, alignment: Alignment, update: Update) -> Alignment:
        """Decide afresh for each domain in the batch that has changed, or that is better known."""
        assert update.target is not None and update.latest is not None and update.task is not None
        state: DefaultFit = alignment.statistics
        if update.task.n_strata != state.source.coding.task.n_strata:
            state = state.widened(*state.source.widened(update.task))
        source = kept_reference(state.source, update.sources, update.seed)
        fits = state.fits
        work: dict[int, tuple[Study, DomainFit | None]] = {}
        for code in np.unique(update.latest.codes).tolist():
            latest, fit = update.latest.of_domain(code), fits.get(code)
            sample = max(update.target.of_domain(code), latest, key=len)
            is_new = fit is None or fit.rows is None
            if is_new and (len(sample) < FEWEST_ROWS or len(fits) + len(work) >= _MOST_FITS):
                continue
            sample = sample.evened(FIT_ROWS if is_new else _ADAPT_ROWS, update.seed, "auto")
            study = _study(
                source, sample, update.labelled_target, code, self._given(None), latest=True
            )
            if fit is None or is_new:
                work[code] = study, None
            elif fit.verdict["chosen"].startswith("paired") and not update.has_labels:
                continue  # No number of further rows says more than the standards did.
            else:
                outside = _outside(fit.rows, state.source.view(latest.rows))
                moving = outside > _DRIFT or update.kept_shares[code] < 1
                if moving or update.has_labels or len(study.sample) > _GROWTH * fit.count:
                    follows = moving or (
                        fit.verdict["chosen"] == "previous" and _has_drifted(source, sample)
                    )
                    work[code] = study, fit if follows and outside < _JUMP else None
        found = side_by_side(lambda each: fitted_domain(source, *each), list(work.values()))
        state = replace(state, fits=fits | dict(zip(work, found, strict=True)))
        if len(others := np.setdiff1d(update.domains, list(state.fits))):
            faded = replace(state, sums=state.sums and state.sums.faded(update.kept_shares))
            state = self._moved(faded, source, update.batch, update.codes, update.target, others)
        announce(state, update.roster, np.array(list(work)), only_novel=True)
        return state.alignment(alignment.facts)

    def has_jumped(self, alignment: Alignment, known: Sample, batch: Sample) -> bool:
        view, known = alignment.statistics.source.view, known.evened(_ADAPT_ROWS, 0, "known")
        return _outside(view(known.rows), view(batch.thinned(_ADAPT_ROWS, 0, "batch").rows)) > _JUMP

    def _given(self, pairs: tuple[Block, Block] | None) -> Given:
        return Given(shift=self.shift, pairs=pairs, without=self.without)

    def _moved(
        self,
        state: DefaultFit,
        source: Reference,
        rows: Rows,
        codes: Rows,
        sample: Sample,
        others: Any,
    ) -> DefaultFit:
        """With maps for the `others`, and for the pooled target of which this is a `sample`."""
        model = state.source
        if model.fence.shift is None:  # Sparse rows are not moved.
            verdict = moved_by_moments(source, list(state.fits.values()), 0)
            return state if TARGET in state.fits else with_pooled(state, model.fence, verdict)
        pool, origin, sums = (
            Columns.of(model.view(sample.rows), sample.weights),
            source.columns.mean,
            None,
        )
        if len(others):
            rows = rows.map(model.view, tail=origin.shape, kind="dense").weighing(origin.nbytes)
            sums = column_sums(rows, codes, origin, model.fence, len(others)).only(others)
            sums = sums if state.sums is None else state.sums + sums
        return with_moves(
            state, source, sums, others, Moments(1.0, pool.mean, pool.variance), self.shift
        )


def _study(
    source: Reference,
    sample: Sample,
    labelled: Sample | None,
    code: int,
    given: Given,
    latest: bool = False,
) -> Study:
    keys = RowKeys.between(
        source.whole.rows, source.model.fence(source.model.view(sample.rows[:512]))
    )
    labelled = labelled and labelled.of_domain(code)
    return Study(
        keys.distinct(sample), labelled[-2048:] if labelled and latest else labelled, given
    )


def _hinted(labelled: Sample | None, pairs: Standards | None, codes: Any) -> Any:
    """Those of the domains that have labels or standards, which are worth a fit however small."""
    samples = [each for each in (labelled, pairs and pairs.target) if each]
    return np.intersect1d(codes, np.concatenate([codes[:0], *(each.codes for each in samples)]))


def _pairs(source: Reference, pairs: Standards | None, code: int) -> tuple[Block, Block] | None:
    if pairs is None or not len(own := np.flatnonzero(pairs.target.codes == code)):
        return None
    return source.model.placed(pairs.source[own]).rows, source.model.view(pairs.target.rows[own])


def _outside(known: Block, batch: Block) -> float:
    """The share of the batch that is far from the known rows, if there are enough to tell."""
    return (
        share_outside(known, batch)
        if min(known.shape[0], batch.shape[0]) >= 2 * FEWEST_ROWS
        else 0.0
    )


def _has_drifted(source: Reference, sample: Sample) -> bool:
    """From its oldest rows to its newest. Chance in one batch must not fix a labelling for good."""
    count, rows = min(len(sample) // 2, _END_ROWS), source.model.view(sample.rows)
    return _outside(rows[:count], rows[-count:]) > _DRIFT


def own_estimator(alignment: Alignment) -> Any:
    """The fitted copy of the user's estimator."""
    return alignment.statistics.source.members["own"].model.estimator
