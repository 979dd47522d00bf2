"""Which fitted domain some rows come from, if they do not say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from dkalign.core.blends import Composed
from dkalign.core.domains.footprints import FEWEST_ROWS, Footprint, Sketch
from dkalign.core.domains.index import TARGET
from dkalign.core.domains.maps import Map
from dkalign.core.domains.moments import FEWEST_ROWS as FEWEST_TO_ALIGN
from dkalign.core.domains.plausibility import Correlations
from dkalign.core.geometry.column_maps import ColumnMap, Profile
from dkalign.core.geometry.space import FeatureSpace
from dkalign.core.problem import DomainWise
from dkalign.core.samples import Sample
from dkalign.linalg.arrays import Array, Block
from dkalign.pipeline.model import Model

LOOKED_AT = 256

_OBJECT_LANDMARKS = 32
_CORRELATED_ROWS = 2048
_CANDIDATES = 32
_FAR = 0.95  # A rank that one in twenty of a domain's own rows passes.
_ALIKE, _UNLIKE = 0.2, 0.5  # Shares of far rows.
_SLIGHT, _PLAIN = 0.01, 0.03  # Shares of the variance by which a mean lies off.
_ERRORS = 3
_MIXED_RANK, _OUTER_RANK = 0.56, 0.6


class Whose(Enum):
    NEW = "a domain that the model has not met"


@dataclass(frozen=True)
class Nearest:
    """Of raw rows: the one of these `codes` in whose footprint each lies deepest."""

    sketch: Sketch
    codes: Array
    footprints: Sequence[Footprint]

    def __call__(self, block: Block) -> Array:
        rows = self.sketch(block)
        return self.codes[np.argmin([each.strangeness(rows) for each in self.footprints], axis=0)]


@dataclass(frozen=True)
class _Likeness:
    """Of some rows to a domain: their `ranks`, how far their mean is `off`, with its `error`.

    A mean of the ranks varies by `noise` times what one does, as the footprint is a sample too.
    """

    ranks: Array
    off: float
    error: float
    noise: float

    @classmethod
    def of(cls, footprint: Footprint, rows: Array) -> _Likeness:
        return cls(
            footprint.placed(rows).ranks,
            *footprint.unexplained(rows),
            1 / len(rows) + 1 / footprint.count,
        )

    @property
    def far(self) -> float:
        return float(np.mean(self.ranks > _FAR))

    @property
    def is_alike(self) -> bool:
        is_near = self.far < _ALIKE + np.sqrt(self.noise) / 2
        return bool(is_near and self.off < _SLIGHT + _ERRORS * self.error)

    @property
    def is_unlike(self) -> bool:
        return self.far > _UNLIKE + self.noise or self.off > _PLAIN + _ERRORS * self.error

    def is_likelier(self, other: _Likeness) -> bool:
        """Whether the rows, which are like this domain's, are plainly less like the other's."""
        gaps = other.ranks - self.ranks
        is_deeper = gaps.mean() > max(0.1, _ERRORS * np.sqrt((self.noise + other.noise) / 24))
        is_nearer = other.off > max(_SLIGHT + _ERRORS * other.error, 3 * self.off)
        return bool(
            other.is_unlike or is_nearer or (is_deeper and other.ranks.mean() > _OUTER_RANK)
        )


def recognised(model: Model, sample: Block) -> int | Nearest | Whose:
    """A fitted domain's code, a way to tell each row's, or that they are new.

    The rows are the only target's unless they plainly are not. One class alone lies within its
    domain's footprint, so it is no new domain.
    """
    if model.sketch is None or sample.shape[0] < FEWEST_ROWS:
        return TARGET
    rows, domain_index = model.sketch(sample), model.domain_index
    if domain_index.rows[TARGET] and _is_plainly_in(model.footprints.get(TARGET), rows):
        return TARGET
    codes = [code for code in model.footprints if domain_index.rows[code]]
    gaps = [np.square(model.footprints[code].centre - rows.mean(axis=0)).sum() for code in codes]
    codes = [codes[at] for at in np.argsort(gaps)[:_CANDIDATES]] + [TARGET] * (TARGET in codes)
    found = {code: _Likeness.of(model.footprints[code], rows) for code in codes}
    if (target := found.get(TARGET)) is None and domain_index.rows[TARGET]:
        # Too few of its rows are known to tell others from them.
        return min((code for code, each in found.items() if each.is_alike), default=TARGET)

    alike = [code for code, each in found.items() if each.is_alike]
    if alike:
        best = min(alike, key=lambda code: found[code].ranks.mean() + found[code].off)
        return best if target is None or found[best].is_likelier(target) else TARGET
    if len(found) > 1 and (mixture := _mixture(model, [*found], sample, rows)):
        return mixture
    if len(rows) < FEWEST_TO_ALIGN or (target is not None and not target.is_unlike):
        return TARGET
    return Whose.NEW


def _is_plainly_in(footprint: Footprint | None, rows: Array) -> bool:
    """If so, no other domain is likelier, and none need be looked at."""
    if footprint is None or footprint.gap_by_nearest(rows) >= _SLIGHT:
        return False
    ranks = footprint.placed(rows).ranks
    return bool(np.mean(ranks > _FAR) < _ALIKE and ranks.mean() <= _OUTER_RANK)


def _mixture(model: Model, codes: list[int], sample: Block, rows: Array) -> Nearest | None:
    """If the rows come from several fitted domains, each part is as its domain's own rows are."""
    assert model.sketch is not None
    owners = Nearest(model.sketch, np.array(codes), [model.footprints[k] for k in codes])(sample)
    present, counts = np.unique(owners, return_counts=True)
    parts = {k: _Likeness.of(model.footprints[k], rows[owners == k]) for k in present.tolist()}
    ranks = np.concatenate([each.ranks for each in parts.values()])
    is_usual = ranks.mean() < _MIXED_RANK + 0.5 / np.sqrt(len(ranks))
    if not is_usual or counts @ [each.is_alike for each in parts.values()] < 0.9 * len(rows):
        return None
    return Nearest(model.sketch, np.array(codes), [model.footprints[code] for code in codes])


def with_sketch(model: Model, source: Sample) -> Model:
    scale = _scale(model, source)
    return model if scale is None else replace(model, sketch=Sketch(scale))


def with_footprints(model: Model, source: Sample, labelled: Sample, target: Sample) -> Model:
    """Those of its sources and of the pooled target, if it has a sketch."""
    if (sketch := model.sketch) is None:
        return model
    codes, counts = np.unique(source.codes, return_counts=True)
    parts = {code: source.of_domain(code) for code in codes[counts >= FEWEST_ROWS].tolist()}
    if not model.domain_index.rows[TARGET]:
        parts[TARGET] = target
    footprints = {code: Footprint.of(sketch, rows, model.seed) for code, rows in parts.items()}
    some = labelled.thinned(_CORRELATED_ROWS, model.seed, "correlations")
    classes = np.zeros(len(some)) if model.task is None else model.task.strata(some.y)
    return replace(
        model,
        footprints={code: each for code, each in footprints.items() if each},
        correlations=Correlations.of(sketch(some.rows), classes * 2**20 + some.codes),
    )


def _scale(model: Model, source: Sample) -> Map | None:
    """What makes distances between raw rows mean something."""
    if model.alignment.facts.get("kernel") == "precomputed":
        return None
    if model.schema.kind == "object":
        kernel = model.method.settings.kernel  # type: ignore[attr-defined]
        anchors = source.thinned(_OBJECT_LANDMARKS, model.seed, "sketch").rows
        space = FeatureSpace.spanned_by(kernel, anchors, np.float64)
        return space.projection(np.eye(space.width), np.zeros(space.width))
    scaler = model.source_scalers[0]
    view = model.alignment.statistics.source.view if isinstance(model.method, DomainWise) else None
    if isinstance(view, ColumnMap):  # It ignores a timestamp, by which every batch would be new.
        return Composed(scaler, view)
    if scaler.unit or (profile := Profile.of(source, model.seed)) is None:
        return scaler
    return (profile.scaled() if profile.is_table else profile.plain()).unclipped()
