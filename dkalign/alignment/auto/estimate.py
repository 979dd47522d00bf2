"""How well the model will do on the target, without its labels.

A calibrated model's mean confidence is its accuracy (NannyML's CBPE), but only where the source's
calibration holds. Unlike learners lose theirs in different places, so their disagreement shows it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dkalign.alignment.auto.source import Teacher
from dkalign.alignment.auto.tuning import Tuning, ramp
from dkalign.alignment.core.model import Model
from dkalign.alignment.features.neighbours import share_outside
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.scores import confidence, hard_labels, probabilities

Signs = dict[str, float]
_BATCH_ROWS = 256
_SOURCE_ROWS = 128
_PRIOR_LABELS = 200


def signs_of(
    teacher: Teacher, members: Array, scores: Array, shares: Array, **known: float
) -> Signs:
    """From each learner's scores and the model's own. `shares` are the classes' expected ones."""
    signs = {**known, "rows": len(scores), "source_score": teacher.score}
    signs["source_rows"] = min(teacher.rows or 1, 2048)
    if not teacher.coding.has_classes:
        weights = np.array([member.weight for member in teacher.members.values()])
        spread = np.sqrt(np.einsum("ac,anc->nc", weights, np.square(members - scores)))
        unit = teacher.coding.unit
        return signs | {"error": teacher.miss, "spread": float(np.mean(spread * unit))}
    predicted, classes = scores.argmax(axis=1), scores.shape[1]
    theirs = np.array([probabilities(each)[np.arange(len(each)), predicted] for each in members])
    agreeing = np.mean(members.argmax(axis=2) == predicted)
    return signs | {
        "confidence": confidence(scores),
        "learners_confidence": float(theirs.mean()),
        "least_confidence": float(theirs.min(axis=0).mean()),
        "agreement": max(float(agreeing * classes - 1) / (classes - 1), 0.0),
        "shares_moved": float(np.abs(hard_labels(scores).mean(axis=0) - shares).sum() / 2),
    }


def expectation(signs: Signs, tuning: Tuning) -> dict[str, Any]:
    """The expected accuracy or mean absolute error, the range around it, and a word for that."""
    chance = signs["source_rows"] ** -0.5 + signs["rows"] ** -0.5
    if "error" in signs:
        beyond = max(signs["outside"] - tuning.beyond[0], 0)
        expected = signs["error"] * (1 + beyond) + beyond * signs["spread"]
        factor = tuning.least_factor + 2 * chance + tuning.outside_factor * beyond
        found = {
            "expected_error": expected,
            "expected_range": [expected / factor, expected * factor],
        }
        return found | {"sureness": _word(factor, tuning.sure_factor)}
    source, own, theirs = signs["source_score"], signs["confidence"], signs["learners_confidence"]
    # The model's own confidence counts as far as the learners, or target labels, bear it out.
    borne_out = max(signs["agreement"], signs["labels"] / (signs["labels"] + _PRIOR_LABELS))
    expected = theirs + borne_out * (own - theirs)
    # Rows outside the source only seem easier than its own.
    expected -= max(expected - source, 0) * ramp(signs["outside"], tuning.beyond)
    # Where neighbours share a class, self-training wins back what the shift took.
    expected += tuning.recovery * signs["self_trained"] * signs["agreement"] * (source - expected)
    doubt = tuning.least_doubt + chance + tuning.shares_doubt * signs["shares_moved"]
    doubt += tuning.dissent_doubt * max(own - signs["least_confidence"], 0)
    half = doubt * float(np.sqrt(max(expected * (1 - expected), 1e-3)))
    low, high = max(expected - half, 0.0), min(expected + half, 1.0)
    found = {"expected_accuracy": expected, "expected_range": [low, high]}
    return found | {"sureness": _word(high - low, tuning.sure_width)}


def estimate_for(model: Model, rows: Block) -> dict[str, Any] | None:
    """The `expectation` for a batch in memory. None for a model that cannot give one."""
    state, verdict = model.alignment.statistics, model.alignment.facts.get("verdict", {})
    if "signs" not in verdict or model.memory is None or model.head is None or not rows.shape[0]:
        return None
    teacher, placement = state.teacher, state.previous.placement or state.teacher.shared
    rows = model.target_scaler(rows[:: rows.shape[0] // _BATCH_ROWS + 1])
    source = model.memory.sources[0].rows
    source = teacher.shared(model.source_scalers[0](source[:: source.shape[0] // _SOURCE_ROWS + 1]))
    placed = placement(rows)
    members = np.array([member.calibrated(placed) for member in teacher.members.values()])
    scores = state.previous.model(rows) * model.head.sharpness
    known = {name: verdict["signs"][name] for name in ("labels", "self_trained")}
    shares = state.span.yardstick.shares if state.span.yardstick else np.empty(0)
    signs = signs_of(
        teacher, members, scores, shares, **known, outside=share_outside(source, placed)
    )
    found = expectation(signs, Tuning())
    return {key: value for key, value in found.items() if key.startswith("expected")}


def _word(width: float, limits: tuple[float, float]) -> str:
    return "high" if width <= limits[0] else "medium" if width <= limits[1] else "low"
