"""What a block of predictions adds to `evaluate`'s scores. Its size does not grow with the rows.

A row's results have a last axis of two: the model's, and the unadapted model's.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from dkalign.core.tasks import Classification
from dkalign.diagnostics.scoring.tally import Tally, Terms, columns
from dkalign.linalg.arrays import Array, spans
from dkalign.linalg.draws import row_uniforms

SAMPLE_CELLS = 2**22
MOST_RANKED_CLASSES = 100
_ROUND_OFF = 1e-6
_TILE_CELLS = 2**20


@dataclass(frozen=True)
class ScoreSums:
    """A tally of the `labelled` rows, and one of every row as `expected` if the model were right.

    The `sample` gives ranks and spreads. It holds all labelled rows, unless they are very many.
    """

    labelled: Tally
    expected: Tally
    sample: Terms
    at_random: bool = True

    @property
    def pool(self) -> int:
        """The number of rows that the labelled ones stand for."""
        return self.rows if self.at_random else self.count

    @property
    def rows(self) -> int:
        return int(self.expected.count[0])

    @property
    def count(self) -> int:
        return int(self.labelled.count[0])

    def __add__(self, later: ScoreSums) -> ScoreSums:
        sample = {name: np.concatenate([a, later.sample[name]]) for name, a in self.sample.items()}
        return ScoreSums(
            self.labelled + later.labelled, self.expected + later.expected, _bounded(sample)
        )


def class_sums(
    task: Classification, start: int, own: Array, plain: Array, labels: Array
) -> ScoreSums:
    """`labels` are objects, with None for a gap. The others are each model's probabilities."""
    tiles = spans(max(len(labels), 1), max(_TILE_CELLS // task.n_strata, 1))
    parts = (_class_tile(task, start + t.start, own[t], plain[t], labels[t]) for t in tiles)
    return reduce(add, parts)


def _class_tile(
    task: Classification, start: int, own: Array, plain: Array, labels: Array
) -> ScoreSums:
    classes = task.classes
    code_of = {None: -1} | {name: code for code, name in enumerate(classes.tolist())}
    codes = np.array([code_of.get(label, len(classes)) for label in labels.tolist()], np.intp)
    given, rows = codes >= 0, np.arange(len(codes))
    both = np.stack([own, plain], axis=-1)
    losses = -np.log(np.maximum(both, np.finfo(both.dtype).eps), dtype=np.float64)
    predicted = np.c_[task.decided(own), task.decided(plain)]
    loss = losses[rows, np.minimum(codes, len(classes) - 1)]
    expected = {
        "right": np.take_along_axis(own, predicted, axis=1),
        "loss": np.einsum("ik,ikm->im", own, losses),
        "disagree": predicted[:, 0] != predicted[:, 1],
        "unlike": np.abs(own - plain).max(axis=1) > _ROUND_OFF,
    }
    sample = {"code": codes, "right": predicted == codes[:, None], "loss": loss}
    sample |= {f"expected {name}": expected[name] for name in ("right", "loss")}
    sample["loss if wrong"] = losses[rows, np.argpartition(own, -2)[:, -2]]
    if len(classes) <= MOST_RANKED_CLASSES:
        sample["chances"] = both[:, 1:] if len(classes) == 2 else both
    labelled = Tally.of_classes(labels[given], classes[predicted[given]], loss=loss[given])
    return ScoreSums(labelled, Tally.of(expected), _sampled(start, given, sample))


def quantity_sums(start: int, own: Array, plain: Array, labels: Array) -> ScoreSums:
    """A row with a NaN among its `labels` has none."""

    def tally(labels: Array, both: Array) -> Tally:
        return Tally.of_quantities(labels, both, prediction=both, error=both - labels[..., None])

    both = np.stack([columns(own), columns(plain)], axis=-1).astype(np.float64)
    truth = columns(labels).astype(np.float64)
    given = np.isnan(truth).sum(axis=1) == 0
    sample = _sampled(start, given, {"label": truth, "prediction": both})
    return ScoreSums(tally(truth[given], both[given]), tally(both[..., 0], both), sample)


def _sampled(start: int, given: Array, terms: Terms) -> Terms:
    keys = {"key": row_uniforms(start, len(given), 0, "scores")}
    keys["position"] = start + np.arange(len(given))
    return _bounded({name: each[given] for name, each in (terms | keys).items()})


def _bounded(sample: Terms) -> Terms:
    """The rows with the smallest random keys, which are the same however the rows are cut."""
    room = SAMPLE_CELLS // sum(columns(each).shape[1] for each in sample.values())
    if len(keys := sample["key"]) <= room:
        return sample
    kept = keys < np.partition(keys, room)[room]
    return {name: each[kept] for name, each in sample.items()}
