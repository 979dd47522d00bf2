"""Weigh the candidates, and correct their blend with any target labels that the user gave."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.special import softmax

from dkalign.alignment.auto.candidates import Candidate
from dkalign.alignment.auto.evidence import Evidence
from dkalign.alignment.auto.scores import soft_labels
from dkalign.alignment.auto.source import PENALTIES
from dkalign.alignment.auto.target import Target
from dkalign.linalg.arrays import Array

# In units of agreement: a lead of this much multiplies a candidate's weight by e.
TEMPERATURE = 0.02
# The unadapted model's head start when it is at home, and when class shares explain the shift.
HOME_BONUS = 0.05
SHARES_BONUS = 0.2
# Transport's, when it alone brings the target to where the source is.
DISPLACED_BONUS = 0.2
# The last model's, in a stream: where several labellings are clean, drift keeps to the same one.
CONTINUITY_BONUS = 0.15
# One class has no agreement to show. Where it looks right, only a cleaner split than this wins.
_ONE_CLASS_MERIT = 0.88
_LEAST_WEIGHT = 1e-3


def class_weights(
    candidates: Mapping[str, Candidate], target: Target, evidence: Evidence, known: Array | None
) -> dict[str, float]:
    """A good classifier gives neighbours the same class, without giving all rows the same one."""
    bonus = {
        "unadapted": HOME_BONUS * (1 - evidence.departure) + SHARES_BONUS * evidence.explained,
        "transport": DISPLACED_BONUS * evidence.displaced,
        "previous": CONTINUITY_BONUS,
    }
    logits = []
    for name, candidate in candidates.items():
        labels = soft_labels(candidate.scores)
        merit = target.graph.agreement(labels) + bonus.get(name, 0)
        if name == "unadapted" and evidence.one_class:
            merit = max(merit, _ONE_CLASS_MERIT * evidence.one_class)
        right = 0 if known is None else np.sum(labels[-len(known) :] * known)
        logits.append(merit / TEMPERATURE + right)
    return dict(zip(candidates, softmax(logits).tolist(), strict=True))


def regression_weights(
    candidates: Mapping[str, Candidate], evidence: Evidence, known: Array | None
) -> dict[str, float]:
    """Any smooth function agrees with its neighbours, so align only rather than extrapolate."""
    aligned = max(evidence.displaced, evidence.departure * (1 - evidence.explained))
    preferred = "transport" if "transport" in candidates else "subspace"
    priors = np.array(
        [{"unadapted": 1 - aligned, preferred: aligned}.get(n, 0) for n in candidates]
    )
    if known is not None:
        errors = [np.mean((c.scores[-len(known) :] - known) ** 2) for c in candidates.values()]
        fit = -len(known) / 2 * np.log(np.maximum(errors, np.finfo(np.float64).tiny))
        priors = softmax(np.log(priors + _LEAST_WEIGHT) + fit)
    return dict(zip(candidates, priors.tolist(), strict=True))


def corrected(scores: Array, target: Target, known: Array) -> Array:
    """The scores, plus a ridge model of their errors on the last rows, if leave-one-out likes it.

    The scores are among its features, so that a few labels can rescale or offset them.
    """
    blocks = target.centred, scores - scores.mean(axis=0), np.ones((len(scores), 1))
    sizes = [np.linalg.norm(block) / np.sqrt(len(block)) or 1.0 for block in blocks]
    features = np.hstack([b / s for b, s in zip(blocks, sizes, strict=True)], dtype=np.float32)
    errors = known - scores[-len(known) :]
    left, singular, right = np.linalg.svd(features[-len(known) :], full_matrices=False)
    along, least, gains = left.T @ errors, np.sum(errors**2), np.zeros(len(singular))
    for penalty in PENALTIES:
        kept = singular**2 / (singular**2 + penalty)
        held_out = (errors - left @ (kept[:, None] * along)) / (1 - left**2 @ kept)[:, None]
        if np.sum(held_out**2) < least:
            least, gains = np.sum(held_out**2), singular / (singular**2 + penalty)
    return scores + features @ (right.T @ (gains[:, None] * along)).astype(np.float32)
