"""What landmarks miss in text: the gap between a linear model on all columns and their own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.alignment.auto.candidates import Candidate, source_model
from dkalign.alignment.auto.decision import Decision
from dkalign.alignment.auto.source import Source
from dkalign.alignment.auto.target import Target

_PRIOR_ROWS = 50  # The source's evidence for the detail counts as much as this many target labels.


def with_detail(decision: Decision, source: Source, target: Target) -> tuple[Decision, float]:
    """The decision with the detail in it, and the share of `source.linear` to add to its model.

    The detail counts for as much as self-training left of the source's word.
    """
    if source.linear is None:
        return decision, 0.0
    coarse = source_model(source)
    detail = source.linear(target.rows) - target.scores(coarse)
    shift = (1 - decision.weights.get("unadapted", 0)) * detail.mean(axis=0)
    detail -= shift
    share = source.linear_share * (1 - decision.strength)
    if target.labels is not None:
        last = slice(-len(target.labels), None)
        errors = source.coding(target.labels) - decision.scores[last]
        prior = _PRIOR_ROWS * np.sum(detail**2) / len(detail) or 1.0
        fitted = (np.sum(errors * detail[last]) + prior * share) / (
            np.sum(detail[last] ** 2) + prior
        )
        share = float(np.clip(fitted, 0, share))
    detailed = replace(
        decision,
        model=decision.model + coarse.shifted(shift) * -share,
        scores=decision.scores + share * detail,
        candidates={
            name: Candidate(each.scores + share * detail)
            for name, each in decision.candidates.items()
        },
    )
    return detailed, share
