"""How well the model will do on the target, without its labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from dkalign.alignment.auto.source import Teacher
from dkalign.alignment.auto.tuning import Tuning
from dkalign.alignment.core.model import Model
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.scores import probabilities

_ROWS = 256


def estimate(
    teacher: Teacher, members: Array, scores: Array, outside: float, tuning: Tuning
) -> dict[str, Any]:
    """From each learner's scores, the model's own, and the share of rows outside the source."""
    if not teacher.coding.has_classes:
        error = float(np.sqrt(1 - min(teacher.score, 1)) * teacher.coding.unit.mean())
        return {"expected_error": error, "expected_range": [error / 2, error * 2]}
    expected = float(probabilities(scores).max(axis=1).mean())
    return {"expected_accuracy": expected, "expected_range": [expected - 0.1, expected]}


def estimate_for(model: Model, rows: Block) -> dict[str, Any] | None:
    """The estimate for a batch in memory. None for a model that has none."""
    verdict = model.alignment.facts.get("verdict", {})
    return {key: value for key, value in verdict.items() if key.startswith("expected")} or None
