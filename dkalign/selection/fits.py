"""What the default keeps of its domains, and how a row of any of them is scored."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dkalign.core.blends import Composed, blend
from dkalign.core.domains.index import TARGET
from dkalign.core.domains.maps import Moves, by_groups
from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.core.geometry.embedding import Embedding, without_offsets
from dkalign.core.geometry.novelty import Among
from dkalign.core.problem import Alignment, Facts, Head
from dkalign.core.projection import RowMap
from dkalign.learners.ensemble import averaged, weighted_scores
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.groups import GroupSums
from dkalign.linalg.moments import Moments
from dkalign.records import record
from dkalign.selection.channels import with_mixing
from dkalign.selection.source import SourceModel


@record("domain-fit")
class DomainFit:
    """One domain's decision. It refers to no learner, so it is small and travels by itself.

    The `column_map` takes rows from the view into the frame, where the learners have these
    `weights`. Their scores gain an `offset` and a `correction`, which takes rows in the view, and
    what was `relearnt` from rows before it; and are multiplied by `sharpness`. `class_offsets` are
    those of its `Embedding`. It was made on `count` rows, and `signs` are what its estimate rests
    on.

    A fit of an earlier format is `stored` whole: as maps of rows to scores and to features.
    """

    column_map: ColumnMap
    weights: Array
    verdict: dict[str, Any]
    signs: dict[str, float]
    offset: Array | float = 0.0
    correction: RowMap | None = None
    relearnt: RowMap | None = None
    sharpness: float = 1.0
    class_offsets: Array | None = None
    novelty: Among | None = None
    count: int = 0
    stored: tuple[RowMap, RowMap] | None = None

    def scores(self, source: SourceModel, rows: Block) -> Array:
        """Coded, of normalised rows."""
        if self.stored:
            coded = (self.stored[0](rows) - source.coding.centre) / source.coding.unit
            return coded * self.sharpness
        viewed = source.view(rows)
        learnt = weighted_scores(source.members, self.weights, self.column_map(viewed))
        return self.corrected(learnt, viewed, rows)

    def corrected(self, learnt: Array, viewed: Block, rows: Block) -> Array:
        scores = learnt + self.offset
        if self.correction is not None:
            scores += self.correction(viewed)
        if self.relearnt is not None:
            scores += self.relearnt(rows)
        return scores * self.sharpness


@record("default-fit")
class DefaultFit:
    """Each target with enough rows is one of the `fits`, and so is the pooled target.

    Smaller ones have only `moves`, from the running `sums` of their columns drawn towards the
    `pool`'s. They go as far as the fits did on average: `scaled` has their total and number.
    """

    source: SourceModel
    fits: dict[int, DomainFit]
    pool: Moments | None = None
    moves: Moves | None = None
    sums: GroupSums | None = None
    scaled: tuple[float, int] = (0.0, 0)

    def fit_of(self, code: int, is_source: bool) -> DomainFit:
        """A domain without a decision has its move, if any, and the learners as they are."""
        if (fit := self.fits.get(code)) is not None:
            return fit
        source, moves = self.source, self.source.moves if is_source else self.moves
        own = moves.of(code) if moves else None
        if own is None and not is_source:
            return self.fits[TARGET]
        column_map = (
            source.clipping
            if own is None
            else replace(source.clipping, shift=own[0], factor=own[1])
        )
        column_map = with_mixing(column_map, moves, code)
        offsets = source.held_out.get("offsets", {}).get(code)
        return DomainFit(column_map, source.weights, {}, {}, class_offsets=offsets)

    def framed(self, is_source: Array, block: Block, codes: Array | int) -> Block:
        """Normalised rows as the learners see them."""
        viewed = self.source.view(block)
        return self._framed(viewed, [*self._groups(is_source, codes)])

    def scores(self, is_source: Array, block: Block, codes: Array | int) -> Array:
        """Of normalised rows. The learners run once, however many domains the rows come from."""
        coding = self.source.coding
        return (
            self._scored(block, [*self._groups(is_source, codes)])[1] * coding.unit + coding.centre
        )

    def features(self, is_source: Array, block: Block, codes: Array | int) -> Array:
        source, groups = self.source, [*self._groups(is_source, codes)]
        framed, scores = self._scored(block, groups)
        features = np.hstack([source.features(framed), scores * source.held_out["size"]])

        def own(fit: DomainFit, rows: Array | slice) -> Array:
            if fit.stored:
                return fit.stored[1](block[rows])
            return without_offsets(features[rows], scores[rows], fit.class_offsets)

        return by_groups(groups, own)

    def alignment(self, facts: Facts) -> Alignment:
        """Its own maps are those of a domain that is not moved."""
        source, coding = self.source, self.source.coding
        into_frame = Composed(source.view, source.clipping)
        plain = Composed(into_frame, averaged(source.members, source.weights))
        scores = blend([(plain, coding.unit)], coding.centre)
        learners = [name for name, w in zip(source.members, source.weights, strict=True) if w.any()]
        head = Head((scores,), scores, source.sharpness, ", ".join(learners))
        features = Embedding(Composed(into_frame, source.features), plain, source.held_out["size"])
        return Alignment((features,), features, facts, self, head)

    def widened(self, source: SourceModel, widen: RowMap) -> DefaultFit:
        """With more classes, whose scores `widen` adds."""
        places = blend([(widen, 1.0)], -widen(np.zeros((1, self.source.coding.width)))[0])

        def wider(fit: DomainFit) -> DomainFit:
            if fit.stored:
                scores = Composed(fit.stored[0], widen)
                directions = Composed(Composed(source.view, fit.column_map), source.features)
                features = Embedding(directions, scores, source.held_out["size"])
                fit = replace(fit, stored=(scores, features))
            # The learners bring the new classes' low scores, unless they have been left behind.
            rest = (1 - fit.weights[:, 0].sum()) * widen(np.zeros((1, fit.weights.shape[1])))[0]
            return replace(
                fit,
                weights=fit.weights[:, :1] * np.ones(widen.width),
                offset=places(np.zeros((1, fit.weights.shape[1])) + fit.offset)[0] + rest,
                correction=fit.correction and Composed(fit.correction, places),
                relearnt=fit.relearnt and Composed(fit.relearnt, places),
                class_offsets=None,
            )

        return replace(self, source=source, fits={k: wider(e) for k, e in self.fits.items()})

    def _groups(self, is_source: Array, codes: Array | int) -> Iterator[tuple[DomainFit, Any]]:
        """Each fit, and which rows are its."""
        if np.ndim(codes) == 0 or np.ptp(codes) == 0:
            code = int(np.ravel(codes)[0])
            yield self.fit_of(code, is_source[code]), slice(None)
            return
        order = np.argsort(codes, kind="stable")
        present, starts = np.unique(np.take(codes, order), return_index=True)
        for code, rows in zip(present.tolist(), np.split(order, starts[1:]), strict=True):
            yield self.fit_of(code, is_source[code]), rows

    def _framed(self, viewed: Block, groups: list[tuple[DomainFit, Any]]) -> Block:
        return by_groups(groups, lambda fit, rows: fit.column_map(_some(viewed, rows)))

    def _scored(self, block: Block, groups: list[tuple[DomainFit, Any]]) -> tuple[Block, Array]:
        source, viewed = self.source, self.source.view(block)
        framed, weights = self._framed(viewed, groups), groups[0][0].weights
        if len(groups) > 1:
            each = by_groups(groups, lambda fit, rows: np.tile(fit.weights, (len(rows), 1, 1)))
            weights = each.transpose(1, 0, 2)
        learnt = weighted_scores(source.members, weights, framed)

        def own(fit: DomainFit, rows: Array | slice) -> Array:
            if fit.stored:
                return fit.scores(source, _some(block, rows))
            parts = fit.correction and _some(viewed, rows), fit.relearnt and _some(block, rows)
            return fit.corrected(learnt[rows], *parts)

        return framed, by_groups(groups, own)


def _some(block: Block, rows: Array | slice) -> Block:
    return block if isinstance(rows, slice) else block[rows]  # Slicing sparse rows copies them.
