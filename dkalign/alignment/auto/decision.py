"""From the sources and a sample of the target to one affine model: weigh, blend, refine, distil."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dkalign.alignment.auto import candidates as make
from dkalign.alignment.auto.candidates import Candidate
from dkalign.alignment.auto.choice import class_weights, corrected, regression_weights
from dkalign.alignment.auto.evidence import Evidence, ramp
from dkalign.alignment.auto.linear import Affine
from dkalign.alignment.auto.refinement import refined
from dkalign.alignment.auto.scores import confidence, sharpness_for, soft_labels
from dkalign.alignment.auto.source import Habits, Source
from dkalign.alignment.auto.target import Target
from dkalign.alignment.features.space import FeatureSpace
from dkalign.linalg.arrays import Array, Block

CANDIDATES = ("unadapted", "subspace", "transport")
MAX_STRENGTH = 0.9
SHARES_CHANGE = (0.2, 0.35)
_NOISY_SHORTFALL = (0.0, 0.12)
_FOLLOWING_TRUST = 0.5
_FOLLOWING_DISSENT = (0.05, 0.15)
# Fewer rows than this, or than two a class, say too little about a domain to align it.
_MIN_TARGET_ROWS = 20


@dataclass(frozen=True)
class Decision:
    """`weights` are the candidates', and `strength` is how far self-training could overrule them.

    `scores` are the model's on the target's sample.
    """

    model: Affine
    scores: Array
    sharpness: float
    candidates: Mapping[str, Candidate]
    weights: Mapping[str, float]
    strength: float


def can_align(source: Source, target: Target) -> bool:
    classes = len(source.label_mean) if source.coding.has_classes else 0
    return len(target) >= max(_MIN_TARGET_ROWS, 2 * classes)


def gather(
    names: tuple[str, ...],
    space: FeatureSpace,
    source: Source,
    target: Target,
    moved: Sequence[Block],
    evidence: Evidence,
) -> dict[str, Candidate]:
    """Those of the named candidates that apply to these rows."""
    makers: dict[str, Callable[[], Candidate | None]] = {
        "unadapted": lambda: make.unadapted(source, target, evidence),
        "subspace": lambda: make.subspace(source, target),
        "projection": lambda: make.projection(source, target),
        "transport": lambda: make.transport(space, source, moved) if moved else None,
    }
    found = {name: makers[name]() for name in names} if can_align(source, target) else {}
    applying = {name: candidate for name, candidate in found.items() if candidate is not None}
    return applying or {"unadapted": Candidate.of(make.source_model(source), target)}


def following(
    previous: Array, candidates: dict[str, Candidate], source: Source, evidence: Evidence
) -> tuple[dict[str, Candidate], Evidence]:
    """Let a stream's last model compete, once the target has moved away from the source's.

    Self-training on its own results is stable only where neighbours mostly share a class.
    """
    if source.habits is None or source.habits.trust < _FOLLOWING_TRUST or len(candidates) == 1:
        return candidates, evidence
    dissent = np.mean(previous.argmax(axis=1) != candidates["unadapted"].scores.argmax(axis=1))
    departure = max(evidence.departure, ramp(dissent, _FOLLOWING_DISSENT))
    if not departure:
        return candidates, evidence
    return {**candidates, "previous": Candidate(previous)}, replace(evidence, departure=departure)


def decide(
    candidates: dict[str, Candidate],
    source: Source,
    target: Target,
    evidence: Evidence,
    refine: bool,
) -> Decision:
    habits = source.habits
    known = None if target.labels is None else source.coding(target.labels)
    strength = 0.0
    if len(candidates) == 1:
        weights = dict.fromkeys(candidates, 1.0)
    elif habits is None:
        weights = regression_weights(candidates, evidence, known)
    else:
        weights = class_weights(candidates, target, evidence, known)
    blend = np.sum([weights[name] * each.scores for name, each in candidates.items()], axis=0)
    scores = blend = blend if known is None else corrected(blend, target, known)
    if habits is not None and refine and can_align(source, target):
        scores, strength = _self_trained(blend, weights, habits, target, evidence, known)
    model = _distilled(scores, candidates, weights, target)
    scores = target.scores(model)
    # Self-training sharpens scores without making them surer, so the blend's confidence is kept.
    sharpness = sharpness_for(scores, confidence(blend, habits.sharpness)) if habits else 1.0
    return Decision(model, scores, sharpness, candidates, weights, strength)


def _self_trained(
    blend: Array,
    weights: Mapping[str, float],
    habits: Habits,
    target: Target,
    evidence: Evidence,
    known: Array | None,
) -> tuple[Array, float]:
    """As strongly as neighbours can be trusted and the shift still needs undoing."""
    unresolved = evidence.departure * (1 - evidence.displaced * weights.get("transport", 0))
    unadapted = weights.get("unadapted", 0)
    strength = min(habits.trust * unresolved, MAX_STRENGTH) * (1 - evidence.one_class * unadapted)
    if not strength:
        return blend, 0.0
    # A small change in the predicted shares is taken for bias, and a large one for real.
    change = soft_labels(blend).mean(axis=0) - habits.shares
    real = max(evidence.explained, unadapted * ramp(np.abs(change).sum() / 2, SHARES_CHANGE))
    anchor = (1 - strength) ** (2 - unadapted)
    scores = refined(blend, target, strength, anchor, habits.shares + real * change, known)
    # If even these scores disagree between neighbours, the target is noisier than was trusted.
    kept = 1 - ramp(strength - target.graph.agreement(soft_labels(scores)), _NOISY_SHORTFALL)
    return kept * scores + (1 - kept) * blend, kept * strength


def _distilled(
    scores: Array, candidates: Mapping[str, Candidate], weights: Mapping[str, float], target: Target
) -> Affine:
    """Affine candidates carry over exactly, so only what was added to them rests on the sample."""
    model = Affine(np.zeros((len(target.mean), scores.shape[1])), np.zeros(scores.shape[1]))
    for name, candidate in candidates.items():
        if candidate.model is not None:
            model += candidate.model * weights[name]
    for _ in range(3):  # Each pass recovers most of what the ridge penalty shrank away.
        model += target.fitted(scores - target.scores(model))
    return model
