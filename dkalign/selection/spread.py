"""Which rows of a regression are harder: small trees on the held-out errors."""

from __future__ import annotations

import numpy as np

from dkalign.learners.trees import Trees, boosted
from dkalign.linalg.arrays import Array, Block
from dkalign.records import record

_FEWEST_ROWS, _MOST_OUTPUTS, _MOST_COLUMNS = 200, 8, 64
_FLOOR = 0.2  # No row is taken to be free of error.
_LEAST_GAIN = 0.02  # In log-likelihood a row.
_SETTINGS = {"objective": "poisson", "num_leaves": 6, "min_data_in_leaf": 25, "learning_rate": 0.3}
_ROUNDS = 25


@record("error-spread")
class Spread:
    """A row's usual error over the mean one, from its columns in the frame and its coded scores."""

    trees: Trees

    @classmethod
    def of(cls, rows: Block, scores: Array, misses: Array) -> tuple[Spread | None, Array]:
        """Also each row's held-out spread. None if all rows are about equally hard."""
        usual = misses.mean(axis=0)
        if len(misses) < _FEWEST_ROWS or misses.shape[1] > _MOST_OUTPUTS or not usual.all():
            return None, np.ones_like(misses)
        inputs, sizes = _inputs(rows, scores), misses / usual

        def fitted(chosen: Array) -> Spread:
            texts = (boosted(inputs[chosen], e, None, _ROUNDS, _SETTINGS) for e in sizes[chosen].T)
            return cls(Trees(tuple(texts), sizes.shape[1]))

        odd, held_out = np.arange(len(sizes)) % 2 == 1, np.empty_like(sizes)
        if not (sizes[odd].any(axis=0) & sizes[~odd].any(axis=0)).all():
            return None, np.ones_like(misses)
        for half in (odd, ~odd):
            held_out[half] = fitted(~half)(rows[np.flatnonzero(half)], scores[half])
        if np.mean(1 - np.log(held_out) - sizes / held_out) < _LEAST_GAIN:
            return None, np.ones_like(misses)
        return fitted(odd | ~odd), held_out

    def __call__(self, rows: Block, scores: Array) -> Array:
        return _FLOOR + (1 - _FLOOR) * np.exp(self.trees(_inputs(rows, scores)))


def _inputs(rows: Block, scores: Array) -> Array:
    is_narrow = isinstance(rows, np.ndarray) and rows.shape[1] <= _MOST_COLUMNS
    return np.hstack([scores, rows]) if is_narrow else scores
