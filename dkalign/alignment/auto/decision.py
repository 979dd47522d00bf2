"""From the candidates to one model: weigh, blend, correct, self-train, distil."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from dkalign.alignment.auto.candidates import CANDIDATES
from dkalign.alignment.auto.candidates.proposal import Proposal
from dkalign.alignment.auto.candidates.unadapted import unadapted
from dkalign.alignment.auto.refining.correction import corrected, reweighed
from dkalign.alignment.auto.refining.self_training import self_trained
from dkalign.alignment.auto.refining.vocabulary import with_own_words
from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.core.blends import Blend, blend
from dkalign.linalg.arrays import Array
from dkalign.linalg.scores import confidence, sharpness_for, soft_labels

_LEAST_WEIGHT = 0.05  # A candidate with less is not worth its cost in every prediction.


@dataclass(frozen=True)
class Decision:
    """`scores` are the model's on the target's sample, and `sharpness` calibrates them.

    `weights` are the proposals', and `strength` is how far self-training could overrule them.
    """

    model: Blend
    scores: Array
    sharpness: float
    proposals: Mapping[str, Proposal]
    weights: Mapping[str, float]
    strength: float
    learnt_words: bool

    @property
    def chosen(self) -> str:
        return max(self.weights, key=self.weights.__getitem__)


def decide(shift: Shift) -> Decision:
    proposals, teacher, without = _proposals(shift), shift.teacher, shift.tuning.without
    weights = dict(zip(proposals, _weights(shift, proposals).tolist(), strict=True))
    scores = first = np.sum([weights[n] * each.scores for n, each in proposals.items()], axis=0)
    if shift.target.known is not None:
        scores = first = corrected(shift, first)
    trains = teacher.coding.has_classes and shift.can_align
    # What the frozen model holds has been self-trained already.
    fresh, strength = 1 - weights.get("frozen", 0) * (1 - shift.drifted), 0.0
    if trains and "self-training" not in without:
        unaligned = sum(weights[name] for name, each in proposals.items() if not each.aligns)
        moved = shift.positions.need * (1 - unaligned)
        unresolved = max(shift.departure * (1 - moved), weights.get("previous", 0)) * fresh
        scores, strength = self_trained(shift, first, unaligned, unresolved)
    if strength and shift.target.known is not None:
        scores = corrected(shift, scores)  # Neighbours may have outvoted a label.
    model, scores = _distilled(shift, scores, proposals, weights)
    words = trains and shift.has_words and fresh > 0.5 and "words" not in without
    if words := words and shift.target.placement is teacher.shared:
        model, scores = with_own_words(shift, model, scores)
    sharpness = teacher.sharpness
    if strength or words:  # Self-training sharpens scores without making them surer.
        sharpness = sharpness_for(scores, confidence(first, sharpness))
    return Decision(model, scores, sharpness, proposals, weights, strength, words)


def _proposals(shift: Shift) -> dict[str, Proposal]:
    names = [name for name in CANDIDATES if name not in shift.tuning.without]
    if not shift.can_align:
        names = ["frozen"]
    found = {name: proposal for name in names if (proposal := CANDIDATES[name](shift))}
    return found or {"unadapted": unadapted(shift)}


def _weights(shift: Shift, proposals: Mapping[str, Proposal]) -> Array:
    """A good classifier gives neighbours the same class, without giving all rows the same one."""
    logits = []
    for proposal in proposals.values():
        merit = proposal.head_start
        if shift.reliance:
            merit += shift.reliance * shift.target.graph.agreement(soft_labels(proposal.scores))
        logits.append(max(merit, proposal.least_merit) / shift.tuning.temperature)
    weights = softmax(logits)
    if shift.target.known is not None:
        weights = reweighed(shift, np.array([each.scores for each in proposals.values()]), weights)
    weights[weights < _LEAST_WEIGHT] = 0
    return weights / weights.sum()


def _distilled(
    shift: Shift, scores: Array, proposals: Mapping[str, Proposal], weights: Mapping[str, float]
) -> tuple[Blend, Array]:
    """Proposals carry over exactly, so only what was added to them rests on the sample."""
    target = shift.target
    exact = [(each, weights[name]) for name, each in proposals.items() if each.model is not None]
    terms = [(each.model, weight) for each, weight in exact if each.model is not None]
    missing = scores - np.sum([each.scores * weight for each, weight in exact], axis=0)
    if not missing.any():
        return blend(terms), scores
    rest = target.student.fitted(missing)
    for _ in range(2):  # Each pass recovers most of what the ridge penalty shrank away.
        rest += target.student.fitted(missing - target.scores(rest))
    return blend([*terms, (target.on_rows(rest), 1.0)]), scores - missing + target.scores(rest)
