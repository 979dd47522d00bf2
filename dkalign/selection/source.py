"""What the sources teach: the view, the learners, and how well those did on held-out rows."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dkalign.core.blends import Composed
from dkalign.core.domains.maps import Map, Moves
from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.core.geometry.counts import FILLED
from dkalign.core.geometry.embedding import class_offsets
from dkalign.core.geometry.neighbours import Graph
from dkalign.core.metrics import tuned
from dkalign.core.projection import InputBasis, Projection, RowMap
from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification, Task
from dkalign.learners.coding import Coding
from dkalign.learners.ensemble import (
    Member,
    disagreement,
    learners_confidence,
    quality,
    reweighed,
)
from dkalign.linalg.arrays import Array
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS
from dkalign.linalg.scores import (
    confidence,
    fit_sharpness,
    hard_labels,
    margins,
    probabilities,
    sharpness_for,
)
from dkalign.records import record
from dkalign.selection.frames import ColumnMoments
from dkalign.selection.left_out import LeftOut
from dkalign.selection.reference import Reference
from dkalign.selection.shares.model import SharesModel
from dkalign.selection.spread import Spread

_DISAGREEMENT_ROWS = 512
_UNSEEN_ODDS = -10.0
_CORRECTED_SOURCES = 64
_OF_TABLES = ("logistic", "trees")


@record("source-model")
class SourceModel:
    """Rows pass through the `view`, their domain's move and the `clipping` to the `members`.

    `features` are the frame's leading directions. `moves` are the sources', if they have any.
    `held_out` has figures of the learners' mean on source rows that it had not seen. The
    `reference` is what a target is compared with. Classes may have a model for other `shares`, and
    a regression one of its errors' `spread`.
    """

    coding: Coding
    view: Map
    clipping: ColumnMap
    members: dict[str, Member]
    features: RowMap
    is_table: bool
    held_out: dict[str, Any]
    moves: Moves | None = None
    reference: Reference = None  # type: ignore[assignment]
    seed: int = 0
    shares: SharesModel | None = None
    spread: Spread | None = None

    @property
    def priors(self) -> Array:
        return self.reference.priors

    @property
    def columns(self) -> ColumnMoments:
        return self.reference.columns

    @property
    def sharpness(self) -> float:
        return float(self.held_out["sharpness"])

    @property
    def has_words(self) -> bool:
        """Whether rows are wide, sparse and as they came, so that landmarks span little of them.

        Words do not count if a table beside them does better without them. Nor are genes words:
        every cell has many, so a target has none of its own.
        """
        errors = {name: member.error for name, member in self.members.items()}
        return (
            self.clipping.keeps_sparse
            and isinstance(self.view, ColumnMap)
            and self.coding.has_classes
            and self.held_out.get("genes", 0) < FILLED * self.columns.variance.shape[-1]
            and errors.get("linear", np.inf) < min(errors.get(e, np.inf) for e in _OF_TABLES)
        )

    def placed(self, sample: Sample) -> Sample:
        """Of the sources, as the learners saw them."""
        if self.moves is None:
            return sample.mapped(Composed(self.view, self.clipping))
        return replace(sample, rows=self.clipping(self.moves(self.view(sample.rows), sample.codes)))

    def widened(self, task: Task) -> tuple[SourceModel, Projection]:
        """For a task with further classes; and the map from the old scores to the new."""
        assert isinstance(task, Classification) and isinstance(self.coding.task, Classification)
        places = np.eye(task.n_strata)[np.searchsorted(task.classes, self.coding.task.classes)]
        widen = Projection(InputBasis(len(places)), places, _UNSEEN_ODDS * (1 - places.sum(axis=0)))
        members = {
            name: Member(
                Composed(each.calibrated, widen),
                1.0,
                0 * widen.offset,
                each.weight[0] * np.ones(task.n_strata),
                each.error,
            )
            for name, each in self.members.items()
        }
        figures = self.held_out | {
            "mean": widen(self.held_out["mean"][None])[0],
            "shares": self.held_out["shares"] @ places,
        }
        figures |= {
            "class means": np.zeros((task.n_strata, self.features.width + task.n_strata)),
            "offsets": {},
        }
        coding = Coding(task, np.zeros(task.n_strata), np.ones(task.n_strata))
        reference = self.reference.widened(places)
        wider = replace(self, coding=coding, members=members, held_out=figures, reference=reference)
        return wider, widen

    @cached_property
    def weights(self) -> Array:
        """The learners', for rows like the source's."""
        return reweighed(self.members, np.zeros(1), 0, self.clipping.keeps_sparse)


def with_held_out(
    model: SourceModel, validation: Sample, scores: Array, evidence: LeftOut
) -> SourceModel:
    """From each learner's `scores`. With several sources, they are made to hold for a new one."""
    coding, y, weights = model.coding, model.coding(validation.y), validation.weights
    mean = np.einsum("anc,ac->nc", scores, model.weights)
    some = validation.thinned(_DISAGREEMENT_ROWS, 0, "disagreement").rows
    figures: dict[str, Any] = {
        "disagreement": disagreement(
            np.array([e.calibrated(some) for e in model.members.values()]), coding.has_classes
        ),
        "spread": float(np.sqrt(mean.var(axis=0).sum())) or 1.0,
        "mean": np.average(mean, axis=0, weights=weights),
        "gains": evidence.gains,
        "needs a move": evidence.is_needed,
        "sharpness": 1.0,
    }
    # In the features, the scores weigh as much as the directions.
    directions = model.features(validation.rows)
    figures["size"] = float(np.sqrt(directions.var(axis=0).sum())) / figures["spread"] or 1.0
    score = quality(coding, validation, mean)
    figures["score"] = honest = score - evidence.optimism
    if not coding.has_classes:
        misses = np.abs(mean - y) * np.sqrt(
            (1 - honest) / max(1 - score, 1e-12) if evidence.optimism else 1
        )
        levels = np.linspace(0, 1, min(len(misses), 201))
        error = np.average(misses, axis=0, weights=weights)
        spread, sizes = Spread.of(validation.rows, mean, misses)
        # Rows count by their spread, or a mass of easy ones would set the hard ones' widths.
        misses = np.quantile(misses / sizes, levels, axis=0, weights=sizes, method="inverted_cdf")
        figures |= {"error": error, "misses": misses}
        return replace(model, held_out=figures, spread=spread)
    sharpness = fit_sharpness(mean, validation.y, coding.weights(validation))
    if evidence.optimism > 0.01:
        wanted = max(confidence(mean, sharpness) - evidence.optimism, 1.1 / coding.width)
        sharpness = min(sharpness, sharpness_for(mean, wanted))
    features = np.c_[directions, mean * figures["size"]]
    counts = y.sum(axis=0)[:, None]
    figures["class means"] = means = (
        y.T @ features / np.where(counts < FEWEST_MEMBERS, np.inf, counts)
    )
    if 1 < len(codes := np.unique(validation.codes)) <= _CORRECTED_SOURCES:
        parts = {code: validation.codes == code for code in codes.tolist()}
        figures["offsets"] = {
            k: class_offsets(features[at], y[at], means) for k, at in parts.items()
        }
    apart = replace(validation, positions=np.arange(len(y))).few_of_each_unit(1)
    graph = Graph.of(apart.rows)
    figures |= {
        "sharpness": sharpness,
        "learners' confidence": learners_confidence(scores, mean),
        "margin": float(np.average(margins(mean), weights=weights)),
        "agreement": graph.agreement(hard_labels(mean[apart.positions])),
        "purity": max(graph.agreement(y[apart.positions]), 0.0),
        "shares": np.average(hard_labels(mean), axis=0, weights=weights),
    }
    task = tuned(coding.task, probabilities(mean, sharpness), validation.y, weights)
    return replace(model, coding=replace(coding, task=task), held_out=figures)
