"""A regressor's scores. Those of several outputs are averaged, as in scikit-learn."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dkalign.diagnostics.scoring.intervals import Comparison, compare, contrasted, of_one_model
from dkalign.diagnostics.scoring.sums import ScoreSums
from dkalign.diagnostics.scoring.tally import Tally, Terms
from dkalign.linalg.arrays import Array

# Errors have heavy tails: an unseen row may lie so much further out than the furthest seen.
_BEYOND = 1.7
_STEP = 1e-20

# Each score from the means of some terms, and the least and the most that it can be.
_SCORES: dict[str, tuple[Callable[[Terms], Array], float, float]] = {
    "r2": (lambda m: 1 - m["error²"] / m["label²"], -np.inf, 1),
    "mae": (lambda m: m["|error|"], 0, np.inf),
    "rmse": (lambda m: np.sqrt(m["error²"]), 0, np.inf),
    "bias": (lambda m: m["error"], -np.inf, np.inf),
    "slope": (lambda m: m["label prediction"] / m["prediction²"], -np.inf, np.inf),
}


def quantity_scores(sums: ScoreSums) -> dict[str, Comparison | None]:
    """R² needs labels that differ, and the slope predictions that do."""
    labelled, predicted = sums.labelled, sums.sample["prediction"]
    means, expected = _means(labelled, labelled), _means(sums.expected, labelled)
    found = _terms(sums.sample["label"][..., None], predicted, labelled)
    guessed = _terms(predicted[..., :1], predicted, labelled)
    undefined = {"r2": not labelled.varies("label").all()}
    undefined["slope"] = not labelled.varies("prediction").all()
    scores: dict[str, Comparison | None] = dict.fromkeys(_SCORES)
    for name, (score, least, most) in _SCORES.items():
        if not undefined.get(name):
            pulls = _pulls(score, means, found, means)
            if name == "slope" and sums.count <= 2:  # Any line fits two rows.
                pulls *= 0
            extremes = _BEYOND * np.quantile(contrasted(pulls), [0, 1], axis=0)
            if name == "r2":  # It is a ratio of squares, and falls much further than it can rise.
                extremes[0, :2] *= _BEYOND
            guesses, values = (
                _pulls(score, means, guessed, expected),
                score(means).mean(axis=(0, 1)),
            )
            scores[name] = compare(sums, values, pulls, extremes, guesses, (least, most))
    return scores if sums.expected.mean["absolute error"].any() else of_one_model(scores)


def _terms(labels: Array, predicted: Array, centre: Tally) -> Terms:
    y, p = labels - centre.mean["label"], predicted - centre.mean["prediction"]
    error = predicted - labels
    terms = {"error": error, "|error|": np.abs(error), "error²": error**2}
    return terms | {"label²": y**2, "prediction²": p**2, "label prediction": y * p}


def _means(tally: Tally, centre: Tally) -> Terms:
    """Of `_terms`, over all of the tally's rows."""
    means = _terms(tally.mean["label"], tally.mean["prediction"], centre)
    y, p, error = (tally.scatter[key] / tally.count for key in ("label", "prediction", "error"))
    spreads = {"label²": y, "prediction²": p, "label prediction": (y + p - error) / 2}
    means |= {key: means[key] + spread for key, spread in spreads.items()}
    return means | {"|error|": tally.mean["absolute error"], "error²": tally.mean["squared error"]}


def _pulls(score: Callable[[Terms], Array], at: Terms, rows: Terms, means: Terms) -> Array:
    """The score's derivative towards each row, by a complex step: the infinitesimal jackknife."""
    moved = {key: at[key] + 1j * _STEP * (rows[key] - means[key]) for key in at}
    return np.mean(score(moved).imag / _STEP, axis=1)
