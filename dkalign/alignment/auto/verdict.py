"""What the model says of itself: what it chose, how sure it is, and what it would warn of."""

from __future__ import annotations

from typing import Any

import numpy as np

from dkalign.alignment.auto.decision import Decision, can_align
from dkalign.alignment.auto.evidence import Evidence
from dkalign.alignment.auto.scores import confidence
from dkalign.alignment.auto.source import Source
from dkalign.alignment.auto.target import Target
from dkalign.linalg.arrays import Array

_CLEAR_WEIGHT = 0.8
_NOTABLE_DISSENT = 0.1
_NOTABLE_LABEL_SHIFT = 0.3
_SURENESS = {"high": 0.9, "medium": 0.75, "low": -np.inf}
_DESCRIPTIONS = {
    "unadapted": "Kept the source's model without alignment",
    "subspace": "Aligned the domains along the target's leading kernel directions",
    "projection": "Projected the source on the target's leading kernel directions",
    "transport": "Moved the target to the source's mean and covariance",
    "previous": "Followed the drift from the previous model",
}


def verdict_on(
    decision: Decision, source: Source, target: Target, evidence: Evidence
) -> dict[str, Any]:
    """Plain values; `docs/auto.md` explains each."""
    weights, classes = decision.weights, source.habits is not None
    chosen = max(weights, key=weights.__getitem__)
    dissent = {
        name: _dissent(candidate.scores, decision.scores, classes)
        for name, candidate in decision.candidates.items()
    }
    consensus = 1 - float(np.mean(list(dissent.values())))
    sureness = next(word for word, least in _SURENESS.items() if consensus >= least)
    verdict = {
        "chosen": chosen,
        "weights": dict(weights),
        "sureness": sureness if can_align(source, target) else "low",
        "consensus": consensus,
        "departure": evidence.departure,
        "label_shift": evidence.explained,
        "self_training": decision.strength,
        "source_score": source.held_out,
        "warning": _warning(decision, dissent, evidence, classes),
    }
    if source.habits is not None:
        predicted = np.bincount(decision.scores.argmax(axis=1), minlength=len(source.label_mean))
        verdict["expected_accuracy"] = confidence(decision.scores, decision.sharpness)
        verdict["source_shares"] = source.habits.priors
        verdict["target_shares"] = predicted / len(target)
    text = f"{_DESCRIPTIONS[chosen]} (weight {weights[chosen]:.2f})"
    if not can_align(source, target):
        text = f"{_DESCRIPTIONS[chosen]}, as {len(target)} target rows are too few to align"
    if decision.strength:
        text += ", then self-trained on the target"
    return {"statement": f"{text}. Sureness: {verdict['sureness']}.", **verdict}


def _dissent(scores: Array, final: Array, classes: bool) -> float:
    """The share of rows with another class, or of the outputs' variance that the two differ by."""
    if classes:
        return float(np.mean(scores.argmax(axis=1) != final.argmax(axis=1)))
    return min(float(np.mean((scores - final) ** 2)), 1.0)


def _warning(
    decision: Decision, dissent: dict[str, float], evidence: Evidence, classes: bool
) -> str | None:
    """Only where the choice matters: alignment was rejected, and would have changed much."""
    unadapted = decision.candidates.get("unadapted")
    if unadapted is None or len(dissent) == 1 or decision.weights["unadapted"] < _CLEAR_WEIGHT:
        return None
    others = (each for name, each in decision.candidates.items() if name != "unadapted")
    if min(_dissent(each.scores, unadapted.scores, classes) for each in others) < _NOTABLE_DISSENT:
        return None
    if not classes and evidence.explained < _NOTABLE_LABEL_SHIFT:
        return None  # A regression has no other sign that alignment would be worse.
    labels = "class proportions" if classes else "distribution of the outputs"
    return (
        "Alignment is expected to hurt on this target, so the model leaves it out. A change in "
        f"the {labels} explains {evidence.explained:.0%} of the shift. To align regardless, pass "
        "aligner=KOT(); a few target labels in yt would settle it."
    )
