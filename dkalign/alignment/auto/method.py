"""Fit and adapt: which rows each step sees, and what is kept between batches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import call
from typing import Any

from dkalign.alignment.auto.candidates import source_model
from dkalign.alignment.auto.decision import CANDIDATES, Decision, decide, following, gather
from dkalign.alignment.auto.detail import with_detail
from dkalign.alignment.auto.evidence import REFERENCE_ROWS, weigh_evidence
from dkalign.alignment.auto.frame import Frame, source_kernel
from dkalign.alignment.auto.linear import Affine
from dkalign.alignment.auto.source import Source, study_sources
from dkalign.alignment.auto.sparse_ridge import fit_sparse_ridge
from dkalign.alignment.auto.sums import Coding, sums_of_domains, sums_of_sample
from dkalign.alignment.auto.target import Target
from dkalign.alignment.auto.transport import transported
from dkalign.alignment.auto.verdict import verdict_on
from dkalign.alignment.core.problem import Alignment, Head, Problem, Update
from dkalign.alignment.core.projection import Projection, ProjectionSum, RowMap
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.features import landmarks
from dkalign.alignment.features.landmarks import has_fallen
from dkalign.alignment.kernel.settings import DEFAULT_LANDMARKS
from dkalign.blocks.engine import side_by_side
from dkalign.blocks.rows import Rows
from dkalign.errors import warn
from dkalign.records import record

FIT_ROWS = 4096
ADAPT_ROWS = 1280
_FEATURES = 30


@record("auto-statistics")
class Statistics:
    """What `adapt` starts from. `predictor` gives the last model's scores, less the detail."""

    frame: Frame
    source: Source
    predictor: Projection | None = None
    renewals: int = 0


@record("auto-method")
class AutoMethod:
    """The fields switch parts off, to measure what each is worth. The estimators set neither."""

    candidates: tuple[str, ...] = CANDIDATES
    refine: bool = True
    detail: bool = True

    def require_memory(self, rows: Sequence[Rows]) -> None:
        count = min(DEFAULT_LANDMARKS, sum(map(len, rows)))
        landmarks.require_memory(count, rows[-1].row_bytes, len(rows))

    def align(self, problem: Problem) -> Alignment:
        task, seed, domain = problem.task, problem.seed, problem.target
        samples = [source.labelled for source in problem.sources if source.labelled]
        pooled = reduce(Sample.joined, samples)
        assert task is not None and pooled.labels is not None
        uniform = [source.sample for source in problem.sources]
        frame = Frame.drawn(source_kernel(problem), uniform, domain.sample, problem.dtype, seed)
        coding = Coding.of(task, pooled.labels)
        sums = sums_of_domains(frame.space, coding, problem.sources)
        linear = fit_sparse_ridge(problem, coding) if self.detail else None
        jobs = [
            lambda: study_sources(frame.space, coding, sums, samples, seed, linear),
            lambda: _target(frame, domain.sample, domain.labelled, FIT_ROWS, seed),
        ]
        source, target = side_by_side(call, jobs)
        alignment = self._alignment(Statistics(frame, source), samples, target, seed)
        if message := alignment.facts["verdict"]["warning"]:
            warn(message)
        return alignment

    def adapt(self, alignment: Alignment, update: Update) -> Alignment:
        """Decide afresh on the reservoir. With forgetting, the last model competes as well."""
        statistics, reservoir, seed = alignment.statistics, update.target, update.seed
        assert reservoir is not None
        covered = statistics.frame.target_coverage(reservoir, seed)
        if has_fallen(covered, statistics.frame.coverage[-1]):
            statistics = _renewed(statistics, update.sources, reservoir, seed)
            covered = statistics.frame.coverage[-1]
        if update.kept_share == 1:
            statistics = replace(statistics, predictor=None)
        target = _target(statistics.frame, reservoir, update.labelled_target, ADAPT_ROWS, seed)
        alignment = self._alignment(statistics, update.sources, target, seed)
        alignment.facts["coverage"]["target"] = covered
        return alignment

    def _alignment(
        self, statistics: Statistics, samples: Sequence[Sample], target: Target, seed: int
    ) -> Alignment:
        frame, source = statistics.frame, statistics.source
        reference = reduce(Sample.joined, samples).thinned(REFERENCE_ROWS, seed, "reference")
        moved = transported(target.rows, target.inputs, source.inputs)
        evidence = weigh_evidence(source, reference.rows, target, moved)
        candidates = gather(self.candidates, frame.space, source, target, moved, evidence)
        if statistics.predictor is not None:
            previous = statistics.predictor(target.rows / frame.scale)
            candidates, evidence = following(previous, candidates, source, evidence)
        decision = decide(candidates, source, target, evidence, self.refine)
        predictor = frame.on_target(decision.model)
        decision, share = with_detail(decision, source, target)
        head = _head(frame, source, decision, share)
        facts = _facts(statistics, target)
        facts["verdict"] = {**verdict_on(decision, source, target, evidence), "detail": share}
        maps = _feature_maps(frame, source, target, decision.weights.get("unadapted", 0.0))
        return Alignment(*maps, facts, replace(statistics, predictor=predictor), head)


def _target(frame: Frame, sample: Sample, labelled: Sample | None, count: int, seed: int) -> Target:
    labelled = labelled and frame.scaled(labelled)
    return Target.of(frame.space, frame.scaled(sample), labelled, count, seed)


def _renewed(old: Statistics, sources: Sequence[Sample], target: Sample, seed: int) -> Statistics:
    """New landmarks, on which the sources are summed up again from their kept samples."""
    frame = Frame.drawn(old.frame.basis.kernel, sources, target, target.rows.dtype, seed)
    coding = old.source.coding
    sums = [sums_of_sample(frame.space, coding, sample) for sample in sources]
    source = study_sources(frame.space, coding, sums, sources, seed)
    source = replace(source, linear=old.source.linear, linear_share=old.source.linear_share)
    return Statistics(frame, source, old.predictor, old.renewals + 1)


def _head(frame: Frame, source: Source, decision: Decision, linear_share: float) -> Head:
    # One sharpness serves both domains, so the source's scores are scaled to keep their own.
    factor = (source.habits.sharpness if source.habits else 1.0) / decision.sharpness
    coarse = frame.on_source(source_model(source) * (factor * (1 - source.linear_share)))
    on_source = _outputs(source, coarse, factor * source.linear_share, 1.0)
    on_target = _outputs(source, frame.on_target(decision.model), linear_share, frame.scale)
    return Head((on_source,) * len(source.means), on_target, decision.sharpness, "kernel ridge")


def _outputs(source: Source, coarse: Projection, share: float, scale: float) -> RowMap:
    """`coarse` plus `share` of the linear model on rows times `scale`, in the labels' units."""
    unit, linear = source.coding.unit, source.linear
    offset = coarse.offset * unit + source.coding.centre
    coarse = Projection(coarse.basis, coarse.weights * unit, offset)
    if linear is None:
        return coarse
    weights = (linear.weights * (share * scale * unit)).astype(linear.weights.dtype)
    return ProjectionSum((coarse, Projection(linear.basis, weights, linear.offset * share * unit)))


def _feature_maps(
    frame: Frame, source: Source, target: Target, unadapted: float
) -> tuple[tuple[Projection, ...], Projection]:
    """Both domains along the target's leading directions, as far apart as the model left them."""
    directions = target.directions[:, :_FEATURES]
    on_target = frame.on_target(Affine(directions, -target.mean @ directions))
    origins = (1 - unadapted) * source.means + unadapted * target.mean
    maps = (
        replace(on_target, basis=frame.basis, offset=-origin @ directions) for origin in origins
    )
    return tuple(maps), on_target


def _facts(statistics: Statistics, target: Target) -> dict[str, Any]:
    frame, count = statistics.frame, min(_FEATURES, len(target.eigenvalues))
    return {
        "method": "auto",
        "solver": "landmarks",
        "kernel": "rbf",
        "gamma": frame.basis.kernel.gamma,
        "penalty": statistics.source.penalty,
        "target_scale": frame.scale,
        "n_components": count,
        "n_landmarks": frame.basis.anchors.shape[0],
        "landmark_renewals": statistics.renewals,
        "coverage": {"source": min(frame.coverage[:-1]), "target": frame.coverage[-1]},
        "source_eigenvalues": statistics.source.eigenvalues[:count],
        "target_eigenvalues": target.eigenvalues[:count],
    }
