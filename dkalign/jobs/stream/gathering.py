"""When a stream adapts. That depends on the rows so far alone, never on clocks or restarts."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from dkalign.blocks.sources import is_lazy
from dkalign.errors import StorageError, warn
from dkalign.jobs.stream.scores import NEW_CLASS, decoded, has_classes
from dkalign.jobs.stream.state import Backlog, Gathered, StreamState
from dkalign.linalg.arrays import Array, Block, stack

LARGE_BATCH = 200
"""A batch of this many rows is worth an `adapt` of its own, and so are this many labels."""
# Smaller batches gather until they match the rows adapted to so far, since a few more rows change
# less and less. These bound that number, as does a half-life.
_FEWEST_GATHERED, _MOST_GATHERED = 500, 2500


def with_rows(state: StreamState, rows: Any, half_life: float | None) -> StreamState:
    """The state that is to predict `rows`: it has adapted to them, or holds them for later."""
    count = rows.shape[0]
    total = count + size_of(state.unlabelled)
    enough = min(max(state.adapted_rows, _FEWEST_GATHERED), _MOST_GATHERED, half_life or math.inf)
    if count < LARGE_BATCH and total < enough:
        return replace(state, unlabelled=state.unlabelled.plus(Gathered(rows)))
    state = _with_labels_learnt(state, half_life)
    if count < LARGE_BATCH or (state.unlabelled.items and not is_lazy(rows)):
        model = _folded(state.model, state.unlabelled.plus(Gathered(rows)), half_life)
    else:
        model = _folded(state.model, state.unlabelled, half_life)
        model = copy.copy(model).adapt(rows, half_life=half_life)
    state = replace(state, adapted_rows=state.adapted_rows + total)
    return replace(state, model=model, unlabelled=state.unlabelled.emptied())


def with_labels(
    state: StreamState, rows: Block, labels: Array, half_life: float | None
) -> StreamState:
    """Labels are learnt once enough have gathered, and before any unlabelled rows are."""
    if has_classes(state.model):
        known = np.flatnonzero(labels != NEW_CLASS)
        rows, labels = rows[known], labels[known]
    if len(labels):
        state = replace(state, labelled=state.labelled.plus(Gathered(rows, labels)))
    if size_of(state.labelled) < min(LARGE_BATCH, half_life or LARGE_BATCH):
        return state
    return _with_labels_learnt(state, half_life)


def size_of(backlog: Backlog[Gathered]) -> int:
    return sum(item.rows.shape[0] for item in backlog.items)


def _with_labels_learnt(state: StreamState, half_life: float | None) -> StreamState:
    model = _folded(state.model, state.labelled, half_life)
    return replace(state, model=model, labelled=state.labelled.emptied())


def _folded(model: Any, backlog: Backlog[Gathered], half_life: float | None) -> Any:
    """Rows of batches that are done must not make each later batch fail, so they may be dropped."""
    if not backlog.items:
        return model
    rows = stack([item.rows for item in backlog.items])
    parts = [item.labels for item in backlog.items if item.labels is not None]
    labels = decoded(model, np.concatenate(parts)) if parts else None
    try:
        return copy.copy(model).adapt(rows, labels, half_life=half_life)
    except StorageError:
        raise
    except (ValueError, ArithmeticError) as error:
        warn(f"The model could not adapt to the last {rows.shape[0]:,} rows, and is kept: {error}")
        return model
