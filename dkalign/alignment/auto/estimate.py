"""How well the model will do on a target, without its labels.

A calibrated model's mean confidence is its accuracy (NannyML's CBPE), but only where the source's
calibration holds. The signs say how far it does not, and a fitted model says what that costs.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dkalign.alignment.auto import signals
from dkalign.alignment.auto.shift import Framed
from dkalign.linalg.arrays import Array
from dkalign.linalg.scores import confidence, hard_labels, probabilities

Signs = dict[str, float]
_PRIOR_LABELS = 15
_FAR = 2.0  # Of `Framed.distance`.
_SURE_WIDTH, _SURE_FACTOR = (0.13, 0.23), (1.4, 1.8)


def signs_of(framed: Framed, scores: Array, sharpness: float) -> Signs:
    """Of a model that gives these `scores` to rows in this frame."""
    shift, home = framed.shift, framed.shift.source.model.held_out
    signs = {
        "rows": len(shift),
        "source_rows": min(home["rows"], 2048),
        "source_score": home["score"],
        "between sources": home["domains"],
        "several sources": float(bool(home["gains"])),
        "outside": framed.outside,
        "distance": max(framed.distance, 0.0),
        "mismatch": float(np.log1p(framed.mixture.left / 3)),
    }
    signs["chance"] = signs["source_rows"] ** -0.5 + signs["rows"] ** -0.5
    signs |= signals.of_target(shift)
    if not shift.source.coding.has_classes:
        unit = shift.source.coding.unit
        error, spread = float(np.mean(home["error"] * unit)), framed.spread
        signs |= {"error": error, "spread": spread * float(unit.mean())}
        signs["level"] = signals.level(shift, scores)
        return signs | {"dissent": float(np.log1p(spread / (np.mean(home["error"]) + 1e-9)))}
    predicted, classes = scores.argmax(axis=1), scores.shape[1]
    rows = np.arange(len(scores))
    theirs = np.array([probabilities(each)[rows, predicted] for each in framed.member_scores])
    agreeing = np.mean(framed.member_scores.argmax(axis=2) == predicted)
    signs |= signals.of_scores(framed, scores) | {
        "classes": classes,
        "purity": home["purity"],
        "source_confidence": home["confidence"],
        "confidence": confidence(scores, sharpness),
        "learners_confidence": float(theirs.mean()),
        "least_confidence": float(theirs.min(axis=0).mean()),
        "agreement": max(float(agreeing * classes - 1) / (classes - 1), 0.0),
        "shares_moved": float(np.abs(hard_labels(scores).mean(axis=0) - home["shares"]).sum() / 2),
    }
    return signs


def expectation(signs: Signs) -> dict[str, Any]:
    if "error" in signs:
        return {
            "expected_error": signs["error"],
            "expected_range": [signs["error"] / 2, signs["error"] * 2],
            "sureness": "low",
        }
    return {"expected_accuracy": signs["confidence"], "expected_range": [0, 1], "sureness": "low"}


def sureness(verdict: dict[str, Any]) -> str:
    low, high = verdict["expected_range"]
    width, limits = (
        (high - low, _SURE_WIDTH)
        if "expected_accuracy" in verdict
        else (np.sqrt(high / (low or 1)), _SURE_FACTOR)
    )
    return "high" if width <= limits[0] else "medium" if width <= limits[1] else "low"


def interval_error(verdict: dict[str, Any]) -> float | None:
    return verdict.get("expected_error")
