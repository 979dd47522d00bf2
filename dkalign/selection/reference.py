"""The sources as a target is compared with them: means and moments in the frame, and no row."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.core.geometry.axes import principal_axes
from dkalign.core.geometry.mixtures import ClassEmbedding, Mixture
from dkalign.core.geometry.novelty import Means, Novelty
from dkalign.core.projection import InputBasis, Projection
from dkalign.core.repeats import RowKeys
from dkalign.core.samples import Sample
from dkalign.learners.coding import Coding
from dkalign.linalg.arrays import Array, Block, unit_rows
from dkalign.linalg.draws import draw_indices
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS, group_means
from dkalign.records import record
from dkalign.selection.frames import ColumnMoments

_ROWS = 3200
_LANDMARKS = 128
_AXES_ROWS = 256
_TOPICS, _TOPIC_ROWS = 64, 2048


@record("source-topics")
class TermAxes:
    """Wide sparse rows are compared by their directions along these `axes`.

    Along them the source has these `variances`. `cross` is the covariance of its common columns
    with the coded labels.
    """

    axes: Projection
    variances: Array
    cross: Block

    @classmethod
    def of(cls, coding: Coding, sample: Sample, fitted: Array, seed: int) -> TermAxes:
        """From the `fitted` rows, along whose axes all others lie otherwise than they do."""
        axes = principal_axes([sample.rows[np.flatnonzero(fitted)]], _TOPICS, seed)
        labels, weights = coding(sample.y), coding.weights(sample)
        labels = (labels - np.average(labels, 0, weights)) * (weights / weights.sum())[:, None]
        users = np.bincount(sample.rows.indices, minlength=sample.rows.shape[1])
        common = np.flatnonzero(users >= FEWEST_MEMBERS)
        products = sp.coo_array((sample.rows[:, common].T @ labels).T.astype(np.float32))
        cells = products.data, (products.row, common[products.col])
        cross = sp.csr_array(cells, (coding.width, len(users)))
        return cls(axes, axes(sample.rows).var(axis=0, dtype=np.float64), cross)

    def __call__(self, rows: Block) -> Array:
        return np.asarray(unit_rows(self.axes(rows)))


@record("reference")
class Reference:
    """The means in `novelty` have these mean coded `labels`, and these `weights`.

    `priors` are without the classes' weights, which a correction for other shares would undo.
    `unit` is the mean squared distance between rows. Some of the means are the `landmarks` of the
    classes' `embedding`. Repeated rows are `copies`, unless there are only a few categories. A
    regression's rows have these deviations along their leading `axes`.
    """

    novelty: Novelty
    labels: Array
    weights: Array
    priors: Array
    columns: ColumnMoments
    unit: float
    landmarks: Array
    embedding: ClassEmbedding
    copies: bool
    axes: tuple[Array, Array]
    topics: TermAxes | None = None

    @classmethod
    def of(cls, coding: Coding, whole: Sample, seed: int) -> Reference:
        """From a labelled sample in the frame, whose copies are merged."""
        sample, topics = whole, None
        if sp.issparse(whole.rows):
            fitted = np.zeros(len(whole), bool)
            fitted[
                draw_indices(len(whole), min(-(-len(whole) // 2), _TOPIC_ROWS), seed, "axes")
            ] = True
            topics = TermAxes.of(coding, whole, fitted, seed)
            sample = whole[np.flatnonzero(~fitted | fitted.all())]
        sample = sample.stratified(coding.task.strata(sample.y), _ROWS, seed)
        rows, y = sample.rows if topics is None else topics(sample.rows), coding(sample.y)
        novelty, groups = Novelty.of(rows, coding.task.strata(sample.y))
        means, unit = novelty.means, 2 * float(rows.var(axis=0, dtype=np.float64).sum()) or 1.0

        count = min(max(_LANDMARKS, coding.width), -(-len(means.rows) // 3))
        landmarks = draw_indices(len(means.rows), count, seed, "embedding")
        members = y if coding.has_classes else np.ones((len(y), 1))
        # A landmark's own rows lie nearer to it than any later row will.
        others = ~np.isin(groups, landmarks)
        others |= members @ (others @ members) < 3
        own, values = (
            np.exp(-means.measure(each)[:, landmarks] / unit)
            for each in (means.rows[landmarks], rows[others])
        )
        return cls(
            novelty,
            group_means(y, groups).astype(np.float32),
            np.bincount(groups[groups >= 0], coding.weights(sample)[groups >= 0]),
            np.average(coding(whole.y), axis=0, weights=whole.weights),
            ColumnMoments.of(whole.rows, whole.weights),
            unit,
            landmarks,
            ClassEmbedding.of(own, values, members[others]),
            RowKeys.between(whole.rows, whole.rows).copies,
            _leading_axes(rows[: 0 if coding.has_classes or topics else None]),
            topics,
        )

    @property
    def means(self) -> Means:
        return self.novelty.means

    def compared(self, rows: Block) -> Array:
        """Rows in the frame, as they are compared with the means."""
        return rows if self.topics is None else self.topics(rows)

    def mixture(self, distances: Array) -> Mixture:
        """Of rows at these squared distances from the means."""
        priors = self.priors if len(self.embedding.counts) > 1 else np.ones(1)
        return self.embedding.mixture(np.exp(-distances[:, self.landmarks] / self.unit), priors)

    @cached_property
    def class_means(self) -> Array:
        members = self.labels * self.weights[:, None]
        totals = members.sum(axis=0)[:, None]
        return members.T @ self.means.rows / np.where(totals, totals, 1)

    @cached_property
    def class_spread(self) -> float:
        """The rows' variance within the classes."""
        means, total = self.class_means - self.priors @ self.class_means, self.unit / 2
        return float(max(total - self.priors @ np.square(means).sum(axis=1), 1e-6 * total))

    def columns_at(self, shares: Array) -> ColumnMoments:
        """Those that the source would have with these class shares."""
        means = self.class_means - self.priors @ self.class_means
        within = self.columns.variance - self.priors @ means**2
        between = shares @ means**2 - (shares @ means) ** 2
        variance = np.maximum(within, self.columns.variance / 100) + between
        return replace(self.columns, mean=self.columns.mean + shares @ means, variance=variance)

    def moments(self, along: Projection) -> tuple[Array, Array]:
        """The covariance of a map of the source's rows, and that with the coded labels."""
        if (topics := self.topics) is None:
            shares = self.weights / self.weights.sum()
            rows, labels = (each - shares @ each for each in (along(self.means.rows), self.labels))
            return (rows.T * shares) @ rows, (rows.T * shares) @ labels
        # The papers' estimate: the leading axes, and here each column's own variance beside them.
        basis, weights = along.basis, along.weights.astype(np.float64)
        assert isinstance(basis, InputBasis) and isinstance(topics.axes.basis, InputBasis)
        columns: Any = topics.axes.basis.columns, basis.columns
        _, ours, theirs = np.intersect1d(columns[0], columns[1], True, return_indices=True)
        axes = topics.axes.weights[ours] * np.sqrt(topics.variances)
        rest = basis.selected(self.columns.variance).toarray()[0]
        rest[theirs] = np.maximum(rest[theirs] - np.square(axes).sum(axis=1), 0)
        leading = axes.T @ weights[theirs]
        covariance = leading.T @ leading + (weights.T * rest) @ weights
        return covariance, (basis.selected(topics.cross) @ weights).T

    def widened(self, places: Array) -> Reference:
        """With more classes, among which the old ones have these one-hot `places`."""
        old = self.embedding
        parts = {name: places.T @ getattr(old, name) for name in ("means", "counts", "noise")}
        topics = self.topics and replace(
            self.topics, cross=sp.csr_array(places.T) @ self.topics.cross
        )
        return replace(
            self,
            labels=self.labels @ places,
            priors=self.priors @ places,
            embedding=replace(old, **parts),
            topics=topics,
        )


def _leading_axes(rows: Array) -> tuple[Array, Array]:
    rows = np.asarray(rows[:: len(rows) // _AXES_ROWS + 1], float)
    if not len(rows):
        return np.zeros(0), np.zeros((0, 0))
    _, sizes, axes = np.linalg.svd((rows - rows.mean(axis=0)) / np.sqrt(len(rows)), False)
    return sizes, axes
