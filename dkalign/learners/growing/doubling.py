"""Double the landmarks and the rows, while held-out error falls and may end below the others'."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.plan import Plan
from dkalign.core.samples import Sample
from dkalign.learners.ensemble import held_out_error, is_linear
from dkalign.learners.growing.cholesky import most_landmarks
from dkalign.learners.growing.examples import MAX_AXES, Examples
from dkalign.learners.growing.size import ROWS_PER_LANDMARK, ModelSize
from dkalign.learners.growing.training import Trained
from dkalign.learners.training_set import Learnt, TrainingSet
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS
from dkalign.linalg.tiles import STRIP_ROWS

_FEWEST_ROWS = 8192
_MAX_OUTPUTS = 200
_SINGLE_RANGE = 1e12  # Beyond it, sums of squares leave float32.
_FIRST_LANDMARKS = 400  # To twice as many.
# Times the rows' cube root, so that factoring the landmarks costs the same for each row.
_LANDMARK_SCALE = 205
_NEGLIGIBLE = 0.005  # An error that is this share of the labels' variance needs no larger model.
_DOUBLING_GAIN = 0.02
_LEAD = 0.05  # Over the other learners, to be worth its cost in every prediction.
_PATIENCE = 3


class Start(NamedTuple):
    """The landmarks' `counts` to try, and the `best` model of the first `size`."""

    counts: list[int]
    examples: Examples
    pool: Sample
    size: ModelSize
    best: Trained


def started(dataset: TrainingSet) -> Start | None:
    """None if the rows do not suit. It needs no pass and no other learner, so it can run early."""
    if len(dataset) < _FEWEST_ROWS or dataset.coding.width > _MAX_OUTPUTS:
        return None
    if sp.issparse(dataset.sample.rows) or np.sum(dataset.folds < 0) < 2 * _FIRST_LANDMARKS:
        return None
    if not 1 / _SINGLE_RANGE < np.abs(dataset.validation.rows).max() < _SINGLE_RANGE:
        return None
    if len(counts := _landmark_counts(dataset)) < 2:
        return None
    examples = Examples.of(dataset)
    validation = examples.unskipped(dataset.validation, weightless=True)
    if len(pool := examples(dataset.sample)) < counts[0] or not pool.rows.size:
        return None
    size = ModelSize.of(dataset, pool, validation, counts[0])
    return Start(counts, examples, pool, size, size.first())


def growing(dataset: TrainingSet, early: Callable[[], Start | None] | None = None) -> Learnt | None:
    """For many dense rows, unless the learners before it are about as good."""
    if len(dataset) < _FEWEST_ROWS:
        return None
    y, weights = dataset.coding(dataset.validation.y), dataset.coding.weights(dataset.validation)
    variance = weights @ np.square(y - np.average(y, axis=0, weights=weights)).sum(axis=1)
    errors = [
        (held_out_error(dataset, e.held_out), is_linear(e.model)) for e in dataset.learnt.values()
    ]
    rival = min((error for error, _ in errors), default=variance)
    if rival <= _NEGLIGIBLE * variance or not (start := early() if early else started(dataset)):
        return None
    straight = min((error for error, linear in errors if linear), default=np.inf) * (1 - _LEAD)
    if straight <= rival:  # No learner beats a line, so small models must nearly do so.
        return _climbed(dataset, start, rival * (1 - _LEAD), 1)
    if held_out_error(dataset, start.best.held_out) > straight:  # It has missed what they found.
        return None
    return _climbed(dataset, start, rival * (1 - _LEAD), _PATIENCE)


def _landmark_counts(dataset: TrainingSet) -> list[int]:
    """Each twice the one before, up to the budget and to what memory allows."""
    plan = Plan.current()
    # A task holds a strip of kernel values, and a few copies of the landmarks and the outputs.
    columns = min(dataset.sample.rows.shape[1], MAX_AXES)
    each = 8 * STRIP_ROWS + 16 * columns + 48 * dataset.coding.width
    most = min(
        dataset.budget or int(_LANDMARK_SCALE * len(dataset) ** (1 / 3)),
        len(dataset) // FEWEST_MEMBERS,
        most_landmarks(plan.client_bytes / 2),
        plan.task_bytes // (2 * each),
    )
    return [most >> halved for halved in reversed(range((most // _FIRST_LANDMARKS).bit_length()))]


def _climbed(dataset: TrainingSet, start: Start, wanted: float, patience: int) -> Learnt | None:
    """Gives up once `patience` more doublings like the last would not reach the `wanted` error.

    The first two sizes use the dataset's sample, so giving up there costs no pass.
    """
    (counts, examples, pool, size, best), validation = start, start.size.validation
    for count in counts[1:]:
        if count in counts[2:3]:
            pool = examples.drawn(dataset, ROWS_PER_LANDMARK * counts[-1])
        larger = ModelSize.of(dataset, pool, validation, count)
        found = larger.trained(best.settings, best)
        before, now = (held_out_error(dataset, each.held_out) for each in (best, found))
        doublings = min(math.log2(len(dataset) / len(larger.rows)), patience)
        if now - doublings * max(before - now, 0) > wanted:
            return None
        if found.error > best.error * (1 - _DOUBLING_GAIN):
            break
        # Higher up, trying other settings would cost more than the last step does.
        size, best = (
            larger,
            larger.tuned(found) if count <= max(counts[1], counts[-1] / 4) else found,
        )
    examples, penalty = examples.narrowed(best.settings.columns), size.penalty(best.settings)
    if len(dataset) > 1.25 * (len(size.rows) + len(validation)):
        penalty = size.penalty(best.settings, len(size.rows) / len(dataset))
        best = best.continued(partial(examples.summed, dataset), penalty)
    if held_out_error(dataset, best.held_out) > wanted:
        return None
    model = best.model
    if not dataset.can_spare_validation:
        model = best.completed(partial(examples.unskipped.summed, dataset), penalty)
    return Learnt(examples.model(model), best.held_out + examples.label_mean)
