"""What a block of predictions adds to the scores. Its size does not grow with the rows.

A column of a row's results has a last axis of two: the model's, and the unadapted model's.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from dkalign.linalg.arrays import Array, spans
from dkalign.linalg.draws import row_uniforms
from dkalign.linalg.moments import Moments, column_moments

SAMPLE_CELLS = 2**22
MOST_RANKED_CLASSES = 100
_ROUND_OFF = 1e-6
_TILE_CELLS = 2**20

Results = dict[str, Array]


@dataclass(frozen=True)
class ScoreSums:
    """Moments over the `labelled` rows and over `every` row, and a sample of the labelled ones.

    `outcomes` counts (label, predicted class's position, whether the unadapted model was right).
    The sample gives ranks and spreads. It holds all labelled rows, unless they are very many.
    """

    labelled: dict[str, Moments]
    every: dict[str, Moments]
    outcomes: Counter[tuple[Any, int, bool]]
    sample: Results
    at_random: bool = True

    @property
    def pool(self) -> int:
        """The number of rows that the labelled ones stand for."""
        return self.rows if self.at_random else self.count

    @property
    def rows(self) -> int:
        return int(self.every["differ"].count)

    @property
    def count(self) -> int:
        return int(self.labelled["differ"].count)

    @property
    def models_differ(self) -> float:
        """The share of all rows for which the two predict something else."""
        return float(self.every["differ"].mean[0])

    def __add__(self, later: ScoreSums) -> ScoreSums:
        labelled, every = (
            {name: moments.merge(second[name]) for name, moments in first.items()}
            for first, second in ((self.labelled, later.labelled), (self.every, later.every))
        )
        sample = {name: np.concatenate([a, later.sample[name]]) for name, a in self.sample.items()}
        return ScoreSums(labelled, every, self.outcomes + later.outcomes, _bounded(sample))


def class_sums(classes: Array, start: int, own: Array, plain: Array, labels: Array) -> ScoreSums:
    """`labels` are objects, with None for a gap. The others are each model's probabilities."""
    tiles = spans(max(len(labels), 1), max(_TILE_CELLS // len(classes), 1))
    parts = (_class_tile(classes, start + t.start, own[t], plain[t], labels[t]) for t in tiles)
    return reduce(add, parts)


def _class_tile(classes: Array, start: int, own: Array, plain: Array, labels: Array) -> ScoreSums:
    code_of = {None: -1} | {name: code for code, name in enumerate(classes.tolist())}
    codes = np.array([code_of.get(label, len(classes)) for label in labels.tolist()], np.intp)
    given, rows = codes >= 0, np.arange(len(codes))
    both = np.stack([own, plain], axis=-1)
    losses = -np.log(np.maximum(both, np.finfo(both.dtype).eps), dtype=np.float64)
    predicted, ours = both.argmax(axis=1), both[:, :, 0]
    # What each score would be if the model's probabilities were true.
    every = {
        "differ": predicted[:, 0] != predicted[:, 1],
        "unlike": np.abs(own - plain).max(axis=1) > _ROUND_OFF,
        "expected right": np.take_along_axis(ours, predicted, axis=1),
        "expected loss": np.einsum("ik,ikm->im", ours, losses),
    }
    right = predicted == codes[:, None]
    scored = {"right": right, "loss": losses[rows, np.minimum(codes, len(classes) - 1)]}
    sampled = {"code": codes, "loss if wrong": losses[rows, np.argpartition(ours, -2)[:, -2]]}
    if len(classes) <= MOST_RANKED_CLASSES:
        sampled["chances"] = both[:, 1:] if len(classes) == 2 else both
    outcomes = (each[given].tolist() for each in (labels, predicted[:, 0], right[:, 1]))
    return _sums(start, given, every, scored, sampled, Counter(zip(*outcomes, strict=True)))


def quantity_sums(start: int, own: Array, plain: Array, labels: Array) -> ScoreSums:
    """A row with a NaN among its `labels` has none."""
    both = np.stack([_columns(own), _columns(plain)], axis=-1).astype(np.float64)
    truth = _columns(labels).astype(np.float64)
    errors, gaps = both - truth[:, :, None], both[:, :, 1] - both[:, :, 0]
    every = {
        "differ": gaps.any(axis=1),
        "prediction": both[:, :, 0],
        "gap": np.abs(gaps).mean(axis=1),
        "squared gap": gaps**2,
    }
    scored = {"label": truth, "predicted": both, "signed error": errors}
    scored["error"] = np.abs(errors).mean(axis=1)
    return _sums(start, np.isnan(truth).sum(axis=1) == 0, every, scored, {}, Counter())


def _sums(
    start: int,
    given: Array,
    every: Results,
    scored: Results,
    sampled: Results,
    outcomes: Counter[tuple[Any, int, bool]],
) -> ScoreSums:
    keys = {"key": row_uniforms(start, len(given), 0, "scores")}
    keys["position"] = start + np.arange(len(given))
    sample = {name: each[given] for name, each in (every | scored | sampled | keys).items()}
    return ScoreSums(
        {name: column_moments(_columns(sample[name])) for name in ("differ", *scored)},
        {name: column_moments(_columns(each)) for name, each in every.items()},
        outcomes,
        _bounded(sample),
    )


def _bounded(sample: Results) -> Results:
    """The rows with the smallest random keys, which are the same however the rows are cut."""
    room = SAMPLE_CELLS // sum(_columns(each).shape[1] for each in sample.values())
    if len(keys := sample["key"]) <= room:
        return sample
    kept = keys < np.partition(keys, room)[room]
    return {name: each[kept] for name, each in sample.items()}


def _columns(values: Array) -> Array:
    return values.reshape(len(values), int(np.prod(values.shape[1:])))
