"""What the estimate means for each class."""

from __future__ import annotations

from typing import Any

import numpy as np

from dkalign.core.metrics import recall_and_precision
from dkalign.core.tasks import Classification
from dkalign.errors import option
from dkalign.linalg.arrays import Array

_BETTER = 0.1  # The share of the commonest answer's mistakes that a model should avoid.


def by_class(task: Classification, chances: Array, expected: dict[str, Any]) -> dict[str, Any]:
    """The `expected` figures, for the task's decisions, with each class's recall and precision.

    The `chances` are blurred towards the classes' shares until they promise no more than those do.
    """
    rows, likeliest = np.arange(len(chances)), chances.argmax(axis=1)
    shares, accuracy = chances.mean(axis=0), expected["expected_accuracy"]
    promised, guessed = chances[rows, likeliest].mean(), shares[likeliest].mean()
    blur = float(np.clip((promised - accuracy) / max(promised - guessed, 1e-9), 0, 1))
    truth, chosen = (1 - blur) * chances + blur * shares, task.decided(chances)
    recall, precision = recall_and_precision(truth, chosen)
    found = expected | {"expected_recall": recall, "expected_precision": precision}
    if change := float(np.mean(truth[rows, chosen] - truth[rows, likeliest])):
        low, middle, high = np.clip(np.r_[expected["expected_range"], accuracy] + change, 0, 1)[
            [0, 2, 1]
        ].tolist()
        ends = [float(np.floor(100 * low)) / 100, float(np.ceil(100 * high)) / 100]
        return found | {"expected_accuracy": middle, "expected_range": ends}
    if not found["caution"] and 1 - promised > (1 - _BETTER) * (1 - shares.max()):
        found["caution"] = _no_better(task, shares, recall)
    return found


def _no_better(task: Classification, shares: Array, recall: Array) -> str:
    names, (second, first) = task.classes.tolist(), np.argsort(shares)[-2:]
    advice = f" To find more of the rarer classes, pass {option('metric', 'f1')}."
    return (
        f"The model is hardly better than always answering {names[first]!r}, which is right for "
        f"about {shares[first]:.0%} of rows. It finds {recall[second]:.0%} of {names[second]!r}."
        + advice
        * (task.metric == "accuracy")
    )
