"""Notice when a scikit-learn pipeline is about to learn skada's mask as a class."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from dkalign.blocks.sources import is_lazy
from dkalign.errors import warn


def warn_of_masked_labels(y: Any, sample_domain: Any) -> None:
    """The step after an aligner gets every row and label. skada's pipelines drop the masked."""
    if y is None or is_lazy(y) or is_lazy(sample_domain):
        return
    if (ids := np.asarray(sample_domain)).dtype.kind not in "if":
        return
    y, in_target = np.asarray(y), ids < 0
    if y.shape != in_target.shape or not in_target.any() or y.dtype.kind not in "iufO":
        return
    if np.all(y[in_target] == -1) and not _called_by("skada"):
        warn(
            "The target's labels are masked with -1, which the next step of a scikit-learn "
            "Pipeline will learn as a class. Use AlignedClassifier(aligner, estimator=...), pass "
            "the target as Xt, or use skada's make_da_pipeline."
        )


def _called_by(package: str) -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").split(".")[0] != package:
        frame = frame.f_back
    return frame is not None
