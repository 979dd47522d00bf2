"""The default method, which needs no target labels. `docs/auto.md` describes the procedure."""

from dkalign.alignment.auto.method import Auto, own_estimator
from dkalign.alignment.auto.tuning import Tuning

__all__ = ["Auto", "Tuning", "own_estimator"]
