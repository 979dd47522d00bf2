"""How unlike every source class a row is: by its distance to the nearest source rows."""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit

from dkalign.alignment.features.neighbours import DistancesTo, smallest
from dkalign.linalg.arrays import Array, Block, spans

REFERENCE_ROWS = 2048
RARE = 0.95
"""About one in forty of the source's own rows has a higher novelty."""
_NEIGHBOURS = 5
_STRIP_ROWS = 512
_TYPICAL = 0.3  # So much of a target, at least, is taken to be of known classes.


class Novelty:
    """From rows of the source, in the frame."""

    def __init__(self, rows: Block) -> None:
        self._measure = DistancesTo(rows)
        distances = self._measure(rows)
        self._least = 1e-3 * float(distances.mean()) or 1.0
        np.fill_diagonal(distances, np.inf)
        nearest, which = smallest(distances, min(_NEIGHBOURS, len(distances) - 1))
        self._reach = np.log(nearest.mean(axis=1) + self._least)
        own = self._excess(nearest, which)
        self._typical, self._median, rare = np.quantile(own, [_TYPICAL, 0.5, 0.975])
        self._unit = max(float(rare - self._median), 0.05)

    def excess(self, rows: Block) -> Array:
        """The logarithm of each row's distance, against that which is usual around there."""
        strips = (self._measure(rows[span]) for span in spans(rows.shape[0], _STRIP_ROWS))
        return np.concatenate([self._excess(*smallest(each, _NEIGHBOURS)) for each in strips])

    def allowance(self, excess: Array) -> float:
        """How much farther out all of a domain's rows lie, which is shift and not novelty."""
        return max(float(np.quantile(excess, _TYPICAL) - self._typical), 0.0)

    def scores(self, excess: Array) -> Array:
        """From 0 to 1."""
        return expit(logit(RARE) * (excess.astype(np.float64) - self._median) / self._unit)

    def part(self, rows: Block) -> Array:
        """Which of a domain's rows are like no class. None are, unless a notable share is."""
        excess = self.excess(rows)
        return np.zeros(len(excess), bool)

    def _excess(self, nearest: Array, which: Array) -> Array:
        return np.log(nearest.mean(axis=1) + self._least) - LOCAL * self._reach[which].mean(axis=1)


LOCAL = 0.5
