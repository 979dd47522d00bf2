"""The default method, which needs no target labels. docs/default.md describes it.

`views` and `source` learn from the sources. For each target, `candidates` propose moves, `signals`
measure them, the `selector` weighs them, and `decision` refines the result.
"""

from dkalign.selection.method import Auto, own_estimator

__all__ = ["Auto", "own_estimator"]
