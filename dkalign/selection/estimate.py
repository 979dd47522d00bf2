"""How well the model will do on a target, without its labels.

A calibrated model's mean confidence is its accuracy (NannyML's CBPE), but only where the source's
calibration holds. The signs say how far it does not, and a fitted model says what that costs.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import expit, logit

from dkalign.learners.ensemble import learners_confidence
from dkalign.linalg.arrays import Array
from dkalign.selection import signals
from dkalign.selection.selector import predicted
from dkalign.selection.shift import MappedRows, ramp

Signs = dict[str, float]
_PRIOR_LABELS, _PRIOR_ERRORS = 15, 3  # The fitted models count for so many labels.
_USUAL_TIMIDITY = 1.1
_FALSELY_NOVEL = 0.5
_FAR_DISTANCE, _FAR_SHARE = 0.7, 0.7
_UNKNOWN_DISTANCE = (2, 3)
_CAUTION = (
    "Even after any alignment, most of the target's rows lie far from the source's, so the "
    "estimate says little. Label the rows that `suggest` lists, and fit again with those."
)
_SURE_WIDTH, _SURE_FACTOR = (0.13, 0.23), (1.4, 1.8)


def signs_of(framed: MappedRows, scores: Array) -> Signs:
    """Of a model that gives these `scores` to rows in this frame."""
    shift, held_out = framed.shift, framed.shift.source.held_out
    signs = {
        "rows": len(shift),
        "source_rows": min(held_out["rows"], 2048),
        "source_score": held_out["score"],
        "outside": framed.outside,
        "distance": max(framed.distance, 0.0),
    }
    signs["chance"] = signs["source_rows"] ** -0.5 + signs["rows"] ** -0.5
    if not shift.source.coding.has_classes:
        unit = shift.source.coding.unit
        spread = framed.spread * float(unit.mean())
        return signs | {"error": float(np.mean(held_out["error"] * unit)), "spread": spread}
    # Among very many classes the learners are less sure than they are right, on the source too.
    timidity = held_out["score"] / held_out.get("learners' confidence", 1.0) / _USUAL_TIMIDITY
    confidence = learners_confidence(framed.member_scores, scores) * max(timidity, 1)
    signs |= signals.of_scores(framed, scores) | {
        "classes": scores.shape[1],
        "purity": held_out["purity"],
        "learners_confidence": min(confidence, 1.0),
    }
    return signs


def derived(signs: Signs) -> Signs:
    """With log-odds, which the fitted models add up, and losses, which are 0 without a shift."""
    if "error" in signs:
        # What the error would grow by, were the candidates' differences all mistakes.
        differences = max(1 - signs["consensus"] - signs["chance"] ** 2, 0)
        risk = np.log1p(differences / max(1 - signs["source_score"], 1e-4)) / 2
        return signs | {"away": ramp(signs["outside"], 0.1, 1), "risk": float(risk)}
    shares = ("learners_confidence", "source_score")
    skills = {e: (signs[e] * signs["classes"] - 1) / (signs["classes"] - 1) for e in shares}
    skill = skills["source_score"]
    return signs | {
        # Neighbours may agree only because they are one person's, which helps no held-out row.
        "neighbours count": float(np.clip(skill / (signs["purity"] or 1), 0, 1)),
        **{f"{e} odds": float(logit(np.clip(skills[e], 0.02, 0.995))) for e in shares},
        "candidates differ": 1 - signs["consensus"],
    }


def expectation(signs: Signs) -> dict[str, Any]:
    """The expected accuracy or mean absolute error, its range, a word for that, and any caution."""
    signs = derived(signs)
    name = "error" if "error" in signs else "accuracy"
    low, expected, high = _errors(signs) if name == "error" else _accuracies(signs)
    found: dict[str, Any] = {f"expected_{name}": expected, "expected_range": [low, high]}
    is_far = signs["distance"] > _FAR_DISTANCE and signs["outside"] > _FAR_SHARE
    found["sureness"] = sureness(found)
    return found | {"caution": _CAUTION if is_far and found["sureness"] == "low" else None}


def interval_error(signs: Signs) -> float:
    """The mean absolute error by which to scale a regression's held-out errors into intervals."""
    signs = derived(signs)
    logs = predicted("error", signs) + predicted("interval", signs)
    return _with_labelled_error(signs, signs["error"] * np.exp(logs), 1)


def _accuracies(signs: Signs) -> list[float]:
    middle = predicted("accuracy", signs)
    below, above = (predicted(f"{end} accuracy", signs) for end in ("least", "most"))
    guess, skills = (
        1 / signs["classes"],
        expit(middle + np.array([min(below, 0), 0, max(above, 0)])),
    )
    skills[0] *= 1 - _unknown(signs)
    ends = (guess + (1 - guess) * skills) * (1 - signs["novel"])
    ends[1:] = ends[1:].clip(guess)
    # From a few rows, or of a few, nothing is foretold more closely than by a binomial deviation.
    rows = max(min(signs["rows"], signs["source_rows"]), 1)
    noise = np.sqrt(max(ends[1] * (1 - ends[1]), 1 / rows) / rows)
    reach = np.maximum(np.abs(ends - ends[1]), 2 * noise)
    reach[2] += _FALSELY_NOVEL * signs["novel"]
    if "labelled accuracy" in signs:
        count, seen = signs["labels"], signs["labelled accuracy"]
        share = count / (count + _PRIOR_LABELS)
        ends[1] += share * (seen - ends[1])
        own = 2 * np.sqrt(max(seen * (1 - seen), 2 / count) / count)
        reach = np.hypot((1 - share) * reach, share * own)
    low, expected, high = np.clip(ends[1] + reach * [-1, 0, 1], [0, guess, guess], 1).tolist()
    return [math.floor(100 * low) / 100, expected, math.ceil(100 * high) / 100]


def _errors(signs: Signs) -> list[float]:
    below, above = (predicted(f"{end} error", signs) for end in ("least", "most"))
    logs = predicted("error", signs) + np.array([min(below, 0), 0, max(above, 0)])
    errors = signs["error"] * np.exp(logs + np.array([0, 0, _unknown(signs)]))
    return [_with_labelled_error(signs, *e) for e in zip(errors, (-2, 0, 2), strict=True)]


def _unknown(signs: Signs) -> float:
    """Up to 1, for a target farther out than nearly all that the models were fitted on."""
    return ramp(signs["distance"], *_UNKNOWN_DISTANCE) * signs["outside"]


def _with_labelled_error(signs: Signs, error: float, deviations: float) -> float:
    """Drawn towards the labelled rows' error, plus so many of that one's standard `deviations`."""
    if not (signs.get("labelled error") and error):
        return float(error)
    count = signs["labels"]
    seen = signs["labelled error"] * np.exp(deviations / np.sqrt(count))
    return float(error * (seen / error) ** (count / (count + _PRIOR_ERRORS)))


def sureness(verdict: dict[str, Any]) -> str:
    low, high = verdict["expected_range"]
    width, limits = (
        (round(high - low, 6), _SURE_WIDTH)
        if "expected_accuracy" in verdict
        else (np.sqrt(high / (low or 1)), _SURE_FACTOR)
    )
    return "high" if width <= limits[0] else "medium" if width <= limits[1] else "low"
