"""Choose the view, move the sources into one frame, and train the learners there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.engine import meanwhile
from dkalign.blocks.forecast import expecting
from dkalign.blocks.keeping import stored_if_room
from dkalign.blocks.passes import take
from dkalign.blocks.rows import Rows, kind_of
from dkalign.blocks.sources import constant
from dkalign.core.blends import Composed
from dkalign.core.geometry.bandwidth import are_weighted_terms
from dkalign.core.geometry.column_maps import Profile
from dkalign.core.geometry.counts import are_cells, usual_genes
from dkalign.core.problem import Domain, Facts, Problem
from dkalign.core.projection import InputBasis, Picked, Projection, RowMap
from dkalign.core.repeats import RowKeys
from dkalign.core.samples import Sample
from dkalign.learners.coding import Coding
from dkalign.learners.ensemble import weigh
from dkalign.learners.growing.doubling import growing, started
from dkalign.learners.linear import linear
from dkalign.learners.logistic import logistic
from dkalign.learners.own import own
from dkalign.learners.rbf import rbf
from dkalign.learners.training_set import FEWEST_ROWS, Learner, Learnt, TrainingSet
from dkalign.learners.trees import continued, trees
from dkalign.linalg.arrays import Array
from dkalign.maps.kernel.settings import DEFAULT_COMPONENTS
from dkalign.selection.channels import ChannelMoves
from dkalign.selection.left_out import LeftOut, left_out_sources
from dkalign.selection.reference import Reference
from dkalign.selection.shares.model import SharesModel
from dkalign.selection.source import SourceModel, with_held_out
from dkalign.selection.views import VIEWS, Inputs, View, chosen_view

if TYPE_CHECKING:
    from dkalign.selection.method import Auto

LEARNERS: dict[str, Learner] = {
    "linear": linear,
    "logistic": logistic,
    "trees": trees,
    "growing": growing,
}
"""Beside "rbf", whose leading directions are also the model's features."""
_CHEAP = ("linear", "logistic")
_REFERENCE_ROWS = 200
_EVENNESS = 0.5  # A table's learners fail differently, so their weights are drawn to equal ones.


def learn_source(problem: Problem, settings: Auto) -> tuple[SourceModel, Sample, Facts]:
    """Also gives the source's sample in the frame, and what there is to tell of the fit."""
    assert problem.task is not None
    source, per_row = _with_units(problem.sources[0])
    target = problem.target.sample if problem.has_target else replace(source, labels=None)
    keys = RowKeys.between(source.rows, target.rows)
    source, target = keys.merged(source), keys.distinct(target)
    coding, figures = Coding.of(problem.task, source), {}
    if problem.counts:
        figures["genes"] = usual_genes(source.rows)
        target = target[np.flatnonzero(are_cells(target.rows, figures["genes"]))]
    disjoint = settings.shift != "instrument" and problem.pairs is None
    # The user's estimator expects the user's columns.
    free = settings.estimator is None
    names = [name for name in VIEWS if name not in settings.without and (free or name != "axes")]
    name, view = chosen_view(
        Inputs(coding, source, target, problem.seed, disjoint, settings.windows),
        names,
        problem.counts,
    )
    with _in_frame(problem, source, coding, view, name == "axes", settings.shift) as framed:
        rows, sample, evidence = framed
        # Wide sparse rows are not moved, so the survey's moments still hold.
        unmoved = view.column_map.keeps_sparse and not view.steps
        dataset = TrainingSet(
            coding,
            ((0, [rows, *per_row]),),
            keys.merged(sample),
            keys,
            view.is_table,
            problem.seed,
            settings.landmarks,
            columns=problem.sources[0].columns if unmoved else None,
        )
        learners = _learners(settings, name, view)
        with expecting(*dataset.likely_passes):
            # So that the work beside the learners meets a table's trees, which leave a core free.
            first = _CHEAP * view.is_table
            dataset.learn({key: learners.pop(key) for key in first if key in learners})
            apart = partial(_without_learners, dataset, source, view, settings.without)
            with meanwhile(apart) as result:
                features, facts = _learn(dataset, problem, target, view, learners, settings.without)
                reference, shares = result()
    if name == "axes":  # They hold the target's own variation too, and cost nothing more.
        width = sample.rows.shape[1]
        features = Projection(InputBasis(width), np.eye(width), np.zeros(width))
    elif features is None:
        assert reference.topics is not None
        axes = reference.topics.axes
        features = axes.then(np.eye(axes.width, dtype=np.float32)[:, :DEFAULT_COMPONENTS])
        facts = {"kernel": "linear", "n_components": features.width}
    model = _averaged(dataset, view, features, evidence, settings.without)
    figures = model.held_out | figures
    model = replace(model, held_out=figures, reference=reference, shares=shares, seed=problem.seed)
    said = "Took logs of counts per 10,000. " * problem.counts + view.sentence
    return model, dataset.sample, facts | {"view": said}


def _learn(
    dataset: TrainingSet,
    problem: Problem,
    target: Sample,
    view: View,
    learners: dict[str, Learner],
    without: tuple[str, ...],
) -> tuple[RowMap | None, Facts]:
    """Fill `dataset.learnt`. Gives the kernel's leading directions and facts, if it has one."""
    # The cheap ones first, for a costly one sees all rows only if it may beat them.
    cheap = (*_CHEAP, *["trees"] * (view.is_table and dataset.is_large))
    with ExitStack() as stack:
        if "trees" in cheap and {"trees", "growing"} <= {*learners}:
            early = stack.enter_context(meanwhile(partial(started, dataset)))
            learners["growing"] = partial(growing, early=early)
        dataset.learn({key: learners.pop(key) for key in cheap if key in learners})
    features, facts, rows = None, Facts(), dataset.sample.rows
    # Documents are all about equally far apart, so a kernel would only repeat "linear".
    if not (dataset.learnt and sp.issparse(rows) and (problem.table or are_weighted_terms(rows))):
        dataset.learnt["rbf"], features, facts = rbf(dataset, target.mapped(view))
    dataset.learn(learners)
    if problem.table and sp.issparse(rows):
        dataset.learnt.update(_beside_terms(dataset, target, range(*problem.table), without))
    return features, facts


def _with_units(source: Domain) -> tuple[Sample, list[Rows]]:
    """Its sample, and the labels, weights and units of all rows. Units count if some repeat."""
    sample, plain = source.numbered_sample, source.labels_and_weights
    if source.units is None:
        return sample, plain
    units = source.units.map_with_start(_alone_without_id)
    found = take("ids", units, sample.positions)
    if not FEWEST_ROWS <= len(np.unique(found)) < len(found):
        return sample, plain
    weights = constant(len(source), 1.0) if source.weights is None else source.weights
    return replace(sample, units=found), [plain[0], weights, units]


def _alone_without_id(units: Array, start: int) -> Array:
    return np.where(units, units, ~np.arange(start, start + len(units), dtype=np.uint64))


def _without_learners(
    dataset: TrainingSet, source: Sample, view: View, without: tuple[str, ...]
) -> tuple[Reference, SharesModel | None]:
    """What needs only samples. The `source` is as it was before the view."""
    coding, seed = dataset.coding, dataset.seed
    reference = Reference.of(coding, dataset.sample.few_of_each_unit(_REFERENCE_ROWS), seed)
    if "own shares" in without or not coding.has_classes or view.column_map.keeps_sparse:
        return reference, None
    zero = None if view.steps else view.unclipped(np.zeros((1, source.rows.shape[1])))[0]
    return reference, SharesModel.of(source, view.unclipped, coding.width, zero, seed)


@contextmanager
def _in_frame(
    problem: Problem, sample: Sample, coding: Coding, view: View, costly: bool, shift: str | None
) -> Iterator[tuple[Rows, Sample, LeftOut]]:
    """All of the sources' rows, and the sample, as the learners are to see them."""
    (domain,), clipping, row = problem.sources, view.column_map.clipping(), view(sample.rows[:1])
    layout = {"tail": row.shape[1:], "kind": kind_of(row)}
    rows = domain.rows if sp.issparse(row) else domain.rows.weighing(row.nbytes)
    viewed, sample = rows.map(view.unclipped, **layout), sample.mapped(view.unclipped)
    with ExitStack() as stack:
        viewed = stack.enter_context(stored_if_room("axes", viewed)) if costly else viewed
        source, count = (
            replace(domain, rows=viewed, labelled=sample),
            len(problem.domain_index.side(True)),
        )
        evidence = left_out_sources(source, count, coding, clipping, shift, problem.seed)
        if (moves := evidence.moves) is not None:
            rows = viewed.map_paired(moves, domain.row_codes).map(clipping)
            if isinstance(moves, ChannelMoves):  # Too costly to repeat in each pass.
                rows = stack.enter_context(stored_if_room("channels", rows))
            sample = replace(sample, rows=moves(sample.rows, sample.codes))
        else:
            rows = viewed.map(clipping) if costly else rows.map(view, **layout)
        yield rows, sample.mapped(clipping), evidence


def _beside_terms(
    dataset: TrainingSet, target: Sample, columns: range, without: tuple[str, ...]
) -> dict[str, Learnt]:
    """The learners that cannot take a text's terms, on the table or the embedding beside them."""
    pick = Picked(InputBasis(dataset.sample.rows.shape[1], columns=np.array(columns)))
    profile = Profile.of(dataset.sample.mapped(pick), dataset.seed)
    assert profile is not None
    step = Composed(pick, profile.scaled() if profile.is_table else profile.plain())
    dense = dataset.through(step, profile.is_table)
    dense.learn({name: LEARNERS[name] for name in ("logistic", "trees") if name not in without})
    if not profile.is_table:
        dense.learn({"embedding": linear})
    dense.learnt["rbf"] = rbf(dense, target.mapped(step))[0]
    return {name: replace(e, model=Composed(step, e.model)) for name, e in dense.learnt.items()}


def _learners(settings: Auto, name: str, view: View) -> dict[str, Learner]:
    # Classes do not follow single axes, so there trees would only cost.
    left_out = (*settings.without, *["trees"] * (name == "axes"))
    learners = {key: each for key, each in LEARNERS.items() if key not in left_out}
    if settings.estimator is not None:
        learners["own"] = partial(own, settings.estimator, view.column_map.inverse())
    return learners


def _averaged(
    dataset: TrainingSet, view: View, features: RowMap, evidence: LeftOut, without: tuple[str, ...]
) -> SourceModel:
    coding, clipping = dataset.coding, view.column_map.clipping()
    learnt = {
        name: e for name, e in dataset.learnt.items() if name not in without
    } or dataset.learnt
    if not coding.has_classes and not clipping.keeps_sparse:
        learnt = continued(learnt, dataset.sample.rows)
    has_table = view.is_table or "logistic" in learnt  # It may lie beside a text.
    members, scores = weigh(dataset, learnt, _EVENNESS * has_table)
    model = SourceModel(
        coding, view.unclipped, clipping, members, features, view.is_table, {}, evidence.moves
    )
    model = with_held_out(model, dataset.validation, scores, evidence)
    rows = float(coding.weights(dataset.sample).sum() / dataset.row_weight)
    rows *= len(dataset.sample.few_of_each_unit(1)) / len(dataset.sample)
    return replace(model, held_out=model.held_out | {"rows": rows})
