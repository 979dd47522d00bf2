"""One domain's decision as a pure function of the sources' model and of the domain's rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dkalign.core.blends import blend
from dkalign.core.domains.moments import FEWEST_ROWS
from dkalign.core.geometry.counts import are_cells
from dkalign.core.geometry.embedding import class_offsets
from dkalign.core.geometry.neighbours import share_outside
from dkalign.core.geometry.novelty import Among
from dkalign.core.problem import News
from dkalign.core.repeats import RowKeys, row_hashes
from dkalign.core.samples import Sample
from dkalign.linalg.arrays import Array, Block, stack
from dkalign.selection import correction
from dkalign.selection.decision import Decision, Given, can_align, decide
from dkalign.selection.fits import DomainFit
from dkalign.selection.frames import ColumnMoments, placed
from dkalign.selection.shift import MappedRows, Shift
from dkalign.selection.source import SourceModel
from dkalign.selection.verdict import verdict_on

FIT_ROWS = 4096
_ADAPT_ROWS = 1280  # Of a domain that has a fit already, since a stream decides again and again.
_LABELLED_ROWS = 2048
_COMPARED_ROWS = 384
_GROWTH = 1.1
_SETTLED_ROWS = 150  # A labelling of fewer is too rough to keep to.
# Shares of a batch that lie outside the rows known before: drift, and a jump.
_DRIFT, _JUMP = 0.1, 0.4
_WHOLE, _WORSE, _FAR_WORSE = 0.13, 0.2, 1.0  # Of a misfit: a logarithm of a squared distance.


@dataclass(frozen=True)
class Decider:
    """What is `given` holds for every domain that brings no hints of its own."""

    source: SourceModel
    given: Given

    def decide(self, fit: DomainFit | None, news: News) -> DomainFit | None:
        """Afresh, if the domain has changed or is better known. None while it is too small."""
        source, given = self.source, news.hints or self.given
        rows, labelled = self._telling(news.rows), news.labelled and news.labelled[-_LABELLED_ROWS:]
        is_new = fit is None or not fit.count
        # Wide rows are costly to compare, and only a target's own words repay that.
        is_cheap = not source.clipping.keeps_sparse or source.has_words
        sample = rows.evened(FIT_ROWS if is_new and is_cheap else _ADAPT_ROWS, source.seed, "auto")
        sample = RowKeys(source.reference.copies).distinct(sample)
        if fit is None or is_new:
            is_told = labelled or news.hints or fit or len(sample) >= FEWEST_ROWS
            return fitted_domain(source, sample, labelled, given) if is_told else None
        if fit.verdict["chosen"].startswith("paired") and not news.has_new_labels:
            return fit  # No number of further rows says more than the standards did.
        if 2 * len(sample) < news.kept_share * min(fit.count, _ADAPT_ROWS):
            return _amended(source, fit, sample, labelled) if news.has_new_labels else fit
        is_moving = news.has_drifted or news.kept_share < 1
        if not (is_moving or news.has_new_labels or len(sample) > _GROWTH * fit.count):
            return fit
        known = rows[np.flatnonzero(rows.positions < news.batch.positions.min())]
        # Chance in one batch must not fix a labelling for good.
        is_moving |= fit.verdict["chosen"] == "previous" and self._has_drifted(sample)
        is_moving &= fit.count >= _SETTLED_ROWS or news.kept_share < 1
        if news.has_jumped or not (is_moving and known) or self._outside(known, news.batch) > _JUMP:
            return fitted_domain(source, sample, labelled, given)
        return fitted_domain(source, sample, labelled, given, (fit, known))

    def has_jumped(self, fit: DomainFit, known: Sample | None, batch: Sample) -> bool:
        """Rows of another class lie far from the known ones too, but one map then suits both."""
        if not known or len(batch) < 2 * FEWEST_ROWS or self._outside(known, batch) <= _JUMP:
            return False
        source = self.source
        if not source.coding.has_classes or source.clipping.keeps_sparse:
            return True
        old, new = (
            Shift(source, source.view(each.evened(_COMPARED_ROWS, 0, "jump").rows))
            for each in (known, batch)
        )
        sides = [(len(old), known), (len(new), batch)]
        weights = np.concatenate([np.full(n, each.weights.sum() / n) for n, each in sides])
        both = ColumnMoments.of(stack([old.rows, new.rows]), weights)
        maps = [
            source.clipping,
            fit.column_map,
            placed(source.columns, both, source.clipping, "diagonal"),
        ]
        jointly = min(max(_misfit(MappedRows(old, e)), _misfit(MappedRows(new, e))) for e in maps)
        alone, gap = _misfit(new.rescaled), new.columns.mean - old.columns.mean
        is_clump = gap @ gap > new.columns.variance.sum()  # As another class would be.
        if alone <= min(jointly - _WORSE * (is_clump and not _has_every_class(old)), _WHOLE):
            return True
        return bool(is_clump and _misfit(MappedRows(old, fit.column_map)) + _FAR_WORSE < jointly)

    def predict(self, fit: DomainFit, rows: Block) -> Array:
        scores, coding = fit.scores(self.source, rows), self.source.coding
        return scores.argmax(axis=1) if coding.has_classes else scores * coding.unit + coding.centre

    def _telling(self, rows: Sample) -> Sample:
        """Not made-up documents, which have no rare words; nor droplets without a cell."""
        kept = np.ones(len(rows), bool)
        if self.source.clipping.keeps_sparse:
            kept = rows.positions >= 0
        if genes := self.source.held_out.get("genes"):
            kept &= are_cells(rows.rows, genes)
        return rows if kept.all() or not kept.any() else rows[np.flatnonzero(kept)]

    def _outside(self, known: Sample, batch: Sample) -> float:
        """The share of the batch that is far from the known rows, if there are enough to tell."""
        if min(len(known), len(batch)) < 2 * FEWEST_ROWS:
            return 0.0
        sides = (each.evened(_COMPARED_ROWS, 0, "outside").rows for each in (known, batch))
        return share_outside(*map(self.source.view, sides))

    def _has_drifted(self, sample: Sample) -> bool:
        """From its oldest rows to its newest."""
        count = min(len(sample) // 2, _COMPARED_ROWS)
        return self._outside(sample[:count], sample[-count:]) > _DRIFT


def _has_every_class(shift: Shift) -> bool:
    """With no map, which could spread one class over all. No other class is then still to come."""
    priors = shift.source.priors
    shares = np.bincount(shift.unmoved.scores.argmax(axis=1), minlength=len(priors)) / len(shift)
    return bool(shift.unmoved.outside < 2 * _DRIFT and np.all(shares >= priors / 2))


def _misfit(framed: MappedRows) -> float:
    """How much farther the rows lie from the source than its own, or tighter than its classes."""
    within, spread = framed.shift.source.reference.class_spread, framed.rows.var(axis=0).sum()
    return max(framed.distance, float(np.log(within / (2 * spread or 1e-12))), 0.0)


def shift_of(source: SourceModel, sample: Sample, labelled: Sample | None) -> tuple[Shift, Block]:
    """From a domain's distinct rows, and those of them, or others, that have labels.

    Also gives the rows in the shift's order.
    """
    rows, known = sample.rows, None
    if labelled:
        labelled = RowKeys(source.reference.copies).merged(labelled)
        others = np.flatnonzero(~np.isin(row_hashes(rows), row_hashes(labelled.rows)))
        rows, known = stack([rows[others], labelled.rows]), source.coding(labelled.y)
    return Shift(source, source.view(rows), known), rows


def fitted_domain(
    source: SourceModel,
    sample: Sample,
    labelled: Sample | None,
    given: Given,
    earlier: tuple[DomainFit, Sample] | None = None,
) -> DomainFit:
    """A domain that is drifting on from an `earlier` fit and its rows may keep its labelling."""
    shift, rows = shift_of(source, sample, labelled)
    given = replace(given, raw=rows)
    if earlier is not None:
        shift = replace(shift, is_drifting=True)
        given = replace(given, previous=earlier[0].scores(source, rows))
    decision = decide(shift, given)
    novel = _novel_rows(shift, decision)
    if novel.any() and earlier is not None:  # Rows that drifted there bit by bit are not novel.
        before = source.view(earlier[1].evened(_COMPARED_ROWS, 0, "known").rows)
        novel = novel & (share_outside(before, shift.rows[np.flatnonzero(novel)]) > 0.5)
    every = shift.rows
    if novel.any() and can_align(rest := replace(shift, rows=shift.rows[np.flatnonzero(~novel)])):
        previous = None if given.previous is None else given.previous[~novel]
        shift, decision = (
            rest,
            decide(
                rest,
                replace(given, previous=previous, whole=None, raw=rows[np.flatnonzero(~novel)]),
            ),
        )

    sharpness, framed, offsets = decision.sharpness / source.sharpness, decision.frame.framed, None
    if source.coding.has_classes and can_align(shift):
        scores = decision.scores * sharpness
        features = np.c_[source.features(framed.rows), scores * source.held_out["size"]]
        offsets = class_offsets(features, scores, source.held_out["class means"])
    among = None
    if len(shift) >= FEWEST_ROWS:
        compared = source.reference.compared(framed.column_map(every))
        among = Among.of(source.reference.novelty, compared)[0] if novel.any() else framed.among[0]
    return DomainFit(
        framed.column_map,
        decision.learners,
        *verdict_on(decision, shift, float(novel.mean())),
        decision.offset,
        decision.correction,
        decision.relearnt,
        sharpness,
        offsets,
        among,
        len(sample),
    )


def _amended(
    source: SourceModel, fit: DomainFit, sample: Sample, labelled: Sample | None
) -> DomainFit:
    """Labels correct a decision that was made on far more rows than are at hand."""
    shift, rows = shift_of(source, sample, labelled)
    if fit.stored:
        return fitted_domain(source, sample, labelled, Given())
    first = fit.scores(source, rows)
    scores = correction.corrected(shift, first)[0]
    scores = correction.with_new_classes(shift, scores, MappedRows(shift, fit.column_map))
    terms = [(shift.ridge.imitating(scores - first)[0], 1 / fit.sharpness)]
    return replace(fit, correction=blend(terms + [(fit.correction, 1.0)] * bool(fit.correction)))  # type: ignore[arg-type, list-item]


def _novel_rows(shift: Shift, decision: Decision) -> Array:
    """A labelled row is not novel, and nor is one of a class that labels have added."""
    novel = decision.frame.framed.novel
    if shift.known is not None and novel.any():
        novel = novel & (shift.source.priors[decision.scores.argmax(axis=1)] > 0)
        novel[-len(shift.known) :] = False
    return novel
