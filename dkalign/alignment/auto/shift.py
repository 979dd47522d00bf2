"""What can be told about a shift without labels: whether it matters, and what explains it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dkalign.alignment.auto.positions import Positions
from dkalign.alignment.auto.source import Span, Teacher
from dkalign.alignment.auto.target import Target
from dkalign.alignment.auto.tuning import Tuning, ramp
from dkalign.alignment.core.problem import Domain
from dkalign.alignment.core.projection import RowMap
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.features.placement import Placement
from dkalign.linalg.arrays import Array
from dkalign.linalg.scores import hard_labels, margins
from dkalign.linalg.tiles import gram
from dkalign.records import record

_LEAST_DISAGREEMENT = 0.01


@record("auto-earlier")
class Earlier:
    """A past decision: its model of the target's rows, its features, and where it put rows."""

    model: RowMap
    sources: tuple[RowMap, ...]
    target: RowMap
    placement: Placement | None = None


@dataclass(frozen=True)
class Shift:
    """All that a candidate may consult. Each measure runs from 0 to 1.

    `source` is a placed sample. A fit has the `whole_target` too. In a stream,
    `frozen` is the decision of the fit, `drifted` how far the target has left the
    rows of that time, and `previous` the last decision if the target is drifting on from it.
    """

    teacher: Teacher
    span: Span
    positions: Positions
    target: Target
    tuning: Tuning
    can_align: bool
    source: Sample
    whole_target: Domain | None = None
    frozen: Earlier | None = None
    drifted: float = 0.0
    previous: Earlier | None = None

    @cached_property
    def member_scores(self) -> dict[str, Array]:
        """Each learner's, for the target's rows as they are."""
        rows, members = self.teacher.shared(self.target.rows), self.teacher.members
        return {name: member.calibrated(rows) for name, member in members.items()}

    @cached_property
    def plain_scores(self) -> Array:
        members = self.teacher.members
        return np.sum([each * members[n].weight for n, each in self.member_scores.items()], axis=0)

    @property
    def has_words(self) -> bool:
        """Whether rows are wide and sparse, so that landmarks span little of them."""
        return self.teacher.profile is None and "linear" in self.teacher.members

    @cached_property
    def reliance(self) -> float:
        """How far agreement between neighbours speaks for a candidate.

        Any smooth regression agrees with its neighbours. So does a wrong model of a table whose
        classes overlap.
        """
        if (yardstick := self.span.yardstick) is None:
            return 0.0
        return ramp(yardstick.trust, self.tuning.table_trust) if self.teacher.is_table else 1.0

    @cached_property
    def departure(self) -> float:
        """0 where the source's model is at home: margins as wide, and boundaries as clear."""
        yardstick, tuning = self.span.yardstick, self.tuning
        if yardstick is None:
            return ramp(self.positions.outside, tuning.extrapolation)
        scores = self.span.ridge(self._coordinates)
        gaps = margins(scores)
        kept = (gaps.mean() + gaps.std() / np.sqrt(len(gaps))) / (yardstick.margin or 1.0)
        agreements = [self.target.graph.agreement(hard_labels(scores)), yardstick.agreement]
        here, there = np.maximum(1 - np.array(agreements), 0) + _LEAST_DISAGREEMENT
        return max(ramp(kept, tuning.margin_kept), ramp(here / there, tuning.disagreement_growth))

    @cached_property
    def moved(self) -> float:
        """How far the source's model finds other class shares, or other outputs, than at home."""
        if self.span.yardstick is None:
            return min(float(np.abs(self.plain_scores.mean(axis=0)).mean()) / 2, 1.0)
        change = hard_labels(self.plain_scores).mean(axis=0) - self.span.yardstick.shares
        return float(np.abs(change).sum() / 2)

    @cached_property
    def leeway(self) -> float:
        """How far target labels may move the model at first: more, the larger the shift looks."""
        size = ramp(self.moved + self.positions.outside / 3, self.tuning.prior_shift)
        return self.tuning.least_prior + size

    @cached_property
    def shares(self) -> Array:
        """The class shares whose mixture of the classes' means is nearest to the target's mean."""
        from scipy.optimize import nnls

        means = self._class_means
        heavy = 100 * float(np.linalg.norm(means)) or 1.0  # Makes the shares add up to one.
        shares = nnls(np.r_[means, np.full((1, means.shape[1]), heavy)], np.r_[self._gap, heavy])[0]
        return shares / shares.sum()

    @cached_property
    def explained(self) -> float:
        """The part of the gap between the means that a change in the labels accounts for."""
        gap, cross = self._gap, self.span.cross
        if self.span.yardstick is None:
            residual = gap - cross @ np.linalg.lstsq(cross, gap)[0]
        else:
            residual = gap - self._class_means @ self.shares
        return max(1 - float(residual @ residual / (gap @ gap)), 0.0) if gap.any() else 0.0

    @cached_property
    def one_class(self) -> float:
        """1 where the source's model sees little more than one class, and the spread fits that."""
        if self.span.yardstick is None:
            return 0.0
        tuning, predicted = self.tuning, hard_labels(self.plain_scores).mean(axis=0)
        lead = predicted.max() - self._priors[predicted.argmax()] / 2
        mixed = min(self.explained, self.shares.max())
        seen = max(ramp(mixed, tuning.one_class), ramp(lead, tuning.predicted_alike))
        # Far away any target gets one class, and without neighbours nothing could overrule that.
        seen *= 1 - (1 - self.reliance) * ramp(self.positions.outside, tuning.far)
        between, total = _between(self._class_means, self._priors), self.span.values.sum()
        expected = between - _between(self._class_means, predicted)
        if not seen or expected <= 0:
            return 0.0
        # A target that has slid onto one class is no narrower, and one in small units far more so.
        narrowed = ramp((total - self._own_variance) / expected, tuning.narrowed)
        return seen * narrowed * ramp(self._own_variance / (total - between), tuning.within_class)

    @cached_property
    def _own_variance(self) -> float:
        """In the kernel's whole feature space, which does not depend on where the target lies."""
        rows = self.teacher.shared.unclipped()(self.target.rows[:: len(self.target) // 256 + 1])
        values = gram(self.span.space.kernel, rows, rows)
        return float(values.diagonal().mean() - values.mean())

    @cached_property
    def _coordinates(self) -> Array:
        """Of the target's rows as they are."""
        target = self.target
        if target.placement is self.teacher.shared:
            return target.centred + target.mean.astype(np.float32)
        return target.space.coordinates(self.teacher.shared(target.rows))

    @cached_property
    def _gap(self) -> Array:
        return self._coordinates.mean(axis=0, dtype=np.float64) - self.span.mean

    @property
    def _priors(self) -> Array:
        return self.span.label_mean + self.span.centred.mean[len(self.span.mean) :]

    @cached_property
    def _class_means(self) -> Array:
        span, least = self.span, np.finfo(np.float32).eps
        offsets = span.cross / span.centred.count / np.maximum(self._priors, least)
        return span.centred.mean[: len(span.mean), None] + offsets


def _between(class_means: Array, shares: Array) -> float:
    """The variance between the classes of a mixture."""
    return float(np.sum(class_means**2 @ shares) - np.sum((class_means @ shares) ** 2))
