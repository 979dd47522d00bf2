"""A decision as the rest of the library takes it: a head, features, facts, and state to keep."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.alignment.auto.candidates.proposal import FEATURES
from dkalign.alignment.auto.decision import Decision, decide
from dkalign.alignment.auto.shift import Earlier, Shift
from dkalign.alignment.auto.source import Span, Teacher
from dkalign.alignment.auto.verdict import verdict_on
from dkalign.alignment.core.blends import Composed, Joined, blend
from dkalign.alignment.core.problem import Alignment, Facts, Head
from dkalign.alignment.core.projection import RowMap
from dkalign.alignment.core.samples import Sample
from dkalign.linalg.arrays import Block
from dkalign.records import record


@record("auto-state")
class AutoState:
    """What `adapt` starts from. `fitted_rows` are some of the target's at the fit.

    `scaled` says whether the last decision studied the target under its own scaling.
    """

    teacher: Teacher
    span: Span
    fitted_rows: Block
    frozen: Earlier | None = None
    previous: Earlier | None = None
    renewals: int = 0
    scaled: bool = False

    @classmethod
    def first(cls, teacher: Teacher, span: Span, target: Sample, seed: int) -> AutoState:
        return cls(teacher, span, target.thinned(256, seed, "fitted").rows)


def outcome(state: AutoState, shift: Shift) -> Alignment:
    teacher, decision = state.teacher, decide(shift)
    coding, proposal = teacher.coding, decision.proposals[decision.chosen]
    # One sharpness serves both domains, so the source's scores are scaled to keep their own.
    plain = Composed(teacher.shared, teacher.model), teacher.sharpness / decision.sharpness
    models = blend([plain]), decision.model
    on_source, on_target = (blend([(model, coding.unit)], coding.centre) for model in models)
    learners = ", ".join(name for name, member in teacher.members.items() if member.weight.any())
    head = Head((on_source,) * len(proposal.sources), on_target, decision.sharpness, learners)
    # The scores carry what labels and self-training added, and weigh as much as the rest.
    size = np.sqrt(state.span.values[:FEATURES].sum()) / teacher.spread

    def features(view: RowMap, model: RowMap) -> Joined:
        return Joined((view, blend([(model, size)])))

    earlier = Earlier(decision.model, proposal.sources, proposal.target, proposal.placement)
    return Alignment(
        tuple(features(view, models[0]) for view in proposal.sources),
        features(proposal.target, decision.model),
        _facts(state, shift, decision),
        replace(
            state,
            frozen=state.frozen or earlier,
            previous=earlier,
            scaled=shift.positions.home.need > 0,
        ),
        head,
    )


def _facts(state: AutoState, shift: Shift, decision: Decision) -> Facts:
    span, count = state.span, decision.proposals[decision.chosen].target.width
    factors = np.broadcast_arrays(shift.target.placement.factor, state.teacher.shared.factor)
    return {
        "method": "auto",
        "solver": "landmarks",
        "kernel": span.space.kernel.name,
        "gamma": span.space.kernel.gamma,
        "penalty": span.penalty if np.ptp(span.penalty) else float(span.penalty[0]),
        "target_scale": float(factors[0].sum() / (factors[1].sum() or 1)),
        "n_components": count,
        "n_landmarks": span.space.basis_width,
        "landmark_renewals": state.renewals,
        "coverage": dict(zip(("source", "target"), span.landmarks.coverage, strict=True)),
        "source_eigenvalues": span.values[:count],
        "target_eigenvalues": shift.target.eigenvalues[:count],
        "verdict": verdict_on(decision, shift),
    }
