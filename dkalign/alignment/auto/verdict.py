"""What the model says of itself: what it chose, how sure it is, and what it would warn of."""

from __future__ import annotations

from typing import Any

import numpy as np

from dkalign.alignment.auto.decision import Decision
from dkalign.alignment.auto.estimate import Signs, expectation, signs_of
from dkalign.alignment.auto.shift import Shift
from dkalign.alignment.features.neighbours import share_outside
from dkalign.linalg.arrays import Array
from dkalign.linalg.scores import hard_labels

_CLEAR_WEIGHT = 0.8
_NOTABLE_DISSENT = 0.1
_NOTABLE_LABEL_SHIFT = 0.5


def verdict_on(decision: Decision, shift: Shift) -> dict[str, Any]:
    """Plain values; `docs/auto.md` explains each."""
    teacher, chosen = shift.teacher, decision.chosen
    classes = teacher.coding.has_classes
    dissent = [_dissent(p.scores, decision.scores, classes) for p in decision.proposals.values()]
    consensus = 1 - float(np.mean(dissent))
    signs = _signs(decision, shift)
    learners = {name: float(member.weight.mean()) for name, member in teacher.members.items()}
    verdict = {
        "chosen": chosen,
        "weights": dict(decision.weights),
        "learners": learners,
        "consensus": consensus,
        "departure": shift.departure,
        "label_shift": shift.explained,
        "self_training": decision.strength,
        "detail": learners.get("linear", 0.0),
        "source_score": teacher.score,
        "warning": _warning(decision, shift),
    }
    verdict |= {**expectation(signs, shift.tuning), "signs": signs}
    if shift.span.yardstick is not None:
        verdict["source_shares"] = shift.span.yardstick.priors
        verdict["target_shares"] = hard_labels(decision.scores).mean(axis=0)
    text = decision.proposals[chosen].statement
    if shift.can_align:
        text += f" (weight {decision.weights[chosen]:.2f})"
    else:
        text += ", as there are too few distinct target rows to align"
    if shift.target.known is not None:
        text += f", corrected it with {len(shift.target.known):,} target labels"
    if decision.strength or decision.learnt_words:
        text += ", then self-trained on the target" + " and its own words" * decision.learnt_words
    return {"statement": f"{text}. Sureness: {verdict['sureness']}.", **verdict}


def _signs(decision: Decision, shift: Shift) -> Signs:
    teacher, target, yardstick = shift.teacher, shift.target, shift.span.yardstick
    placement = decision.proposals[decision.chosen].placement or teacher.shared
    members, outside = [*shift.member_scores.values()], shift.positions.outside
    if placement not in (teacher.shared, shift.positions.roomy):
        placed = placement(target.rows)
        members = [member.calibrated(placed) for member in teacher.members.values()]
        outside = share_outside(shift.source.rows, placed)
    shares, real = np.empty(0), decision.weights.get("shares", 0)
    if yardstick is not None:
        shares = (1 - real) * yardstick.shares + real * shift.shares
    return signs_of(
        teacher,
        np.array(members),
        decision.scores * decision.sharpness,
        shares,
        outside=outside,
        labels=0 if target.known is None else len(target.known),
        self_trained=decision.strength * (yardstick.trust if yardstick else 0),
    )


def _dissent(scores: Array, final: Array, classes: bool) -> float:
    """The share of rows with another class, or of the outputs' variance that the two differ by."""
    if classes:
        return float(np.mean(scores.argmax(axis=1) != final.argmax(axis=1)))
    return min(float(np.mean((scores - final) ** 2)), 1.0)


def _warning(decision: Decision, shift: Shift) -> str | None:
    """Only where the choice matters: alignment was rejected, and would have changed much."""
    classes = shift.teacher.coding.has_classes
    aligning = {name: each for name, each in decision.proposals.items() if each.aligns}
    if not aligning or shift.explained < _NOTABLE_LABEL_SHIFT:
        return None
    if sum(decision.weights[name] for name in aligning) > 1 - _CLEAR_WEIGHT:
        return None
    dissent = [_dissent(each.scores, decision.scores, classes) for each in aligning.values()]
    if np.median(dissent) < _NOTABLE_DISSENT:
        return None
    labels = "class proportions" if classes else "distribution of the outputs"
    return (
        "Alignment is expected to hurt on this target, so the model leaves it out. A change in "
        f"the {labels} explains {shift.explained:.0%} of the shift. To align regardless, choose "
        "the method KOT; a few target labels would settle it."
    )
