"""What the default keeps of its domains, and the maps that follow from that."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from dkalign.alignment.auto.source import SourceModel
from dkalign.alignment.core.blends import Composed, blend
from dkalign.alignment.core.problem import Alignment, Facts, Head
from dkalign.alignment.core.projection import RowMap
from dkalign.alignment.domains.maps import Moves, OwnMaps
from dkalign.alignment.domains.roster import TARGET
from dkalign.alignment.features.embedding import Embedding
from dkalign.alignment.features.placement import Placement
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.groups import GroupSums
from dkalign.records import record


@record("domain-fit")
class DomainFit:
    """A target's `placement` from the view into the frame, and its `model` of raw rows.

    `offsets` are those of its `Embedding`. `rows` are a few of the `count` that it was fitted on,
    in the view, to tell whether it has drifted since.
    """

    placement: Placement
    model: RowMap
    verdict: dict[str, Any]
    offsets: Array | None = None
    rows: Block | None = None
    count: int = 0


@record("default-fit")
class DefaultFit:
    """The targets that were studied one by one have `fits`, and so has the pooled one.

    The others only have `moves`, from the running `sums` of their columns.
    """

    source: SourceModel
    fits: dict[int, DomainFit]
    moves: Moves | None = None
    sums: GroupSums | None = None

    @property
    def frame(self) -> tuple[list[RowMap], OwnMaps]:
        """Into the frame: the pooled source's and target's maps, and the others'."""
        source = self.source
        placed: Any = {
            code: Composed(source.view, fit.placement) for code, fit in self.fits.items()
        }
        return self._paths(placed, source.fence)

    def alignment(self, facts: Facts) -> Alignment:
        source, coding = self.source, self.source.coding
        scale = (coding.unit, coding.centre)
        scores: Any = {
            code: blend([(fit.model, scale[0])], scale[1]) for code, fit in self.fits.items()
        }
        plain = Composed(source.fence, source.model)
        (on_source, on_target), own = self._paths(scores, blend([(plain, scale[0])], scale[1]))
        learners = [name for name, w in zip(source.members, source.weights, strict=True) if w.any()]
        head = Head(
            (on_source,), on_target, float(source.held_out["sharpness"]), ", ".join(learners), own
        )

        def embedding(placement: Any, model: RowMap, offsets: Array | None) -> Embedding:
            return Embedding(
                Composed(placement, source.features), model, source.held_out["size"], offsets
            )

        embedded: Any = {
            code: embedding(Composed(source.view, fit.placement), fit.model, fit.offsets)
            for code, fit in self.fits.items()
        }
        for code, offsets in source.held_out.get("offsets", {}).items():
            moved = Composed(source.view, source.placement(code))
            embedded[code] = embedding(moved, Composed(moved, source.model), offsets)
        (in_source, in_target), own = self._paths(embedded, embedding(source.fence, plain, None))
        return Alignment((in_source,), in_target, facts, self, head, own=own)

    def widened(self, source: SourceModel, widen: RowMap) -> DefaultFit:
        """With more classes, whose scores `widen` adds."""
        fits = {
            k: replace(fit, model=Composed(fit.model, widen), offsets=None)
            for k, fit in self.fits.items()
        }
        return replace(self, source=source, fits=fits)

    def _paths(self, separate: dict[int, Any], then: Any) -> tuple[list[RowMap], OwnMaps]:
        """`then` takes rows in the view, after any move."""
        moves = self.source.moves if self.moves is None else self.moves.over(self.source.moves)
        others = {code: each for code, each in separate.items() if code != TARGET}
        view = self.source.view
        return [Composed(view, then), separate[TARGET]], OwnMaps(others, moves, view, then)
