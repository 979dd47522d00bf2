"""When a stream adapts. That depends on the rows so far alone, never on clocks or restarts."""

from __future__ import annotations

import copy
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dkalign.blocks.passes import collect
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import constant, is_lazy
from dkalign.core.domains.index import TARGET
from dkalign.core.domains.moments import FEWEST_ROWS
from dkalign.data.features.featurizers import encoding_of
from dkalign.data.files.datasets import Batch
from dkalign.data.names import Names, code_of, read_names
from dkalign.data.windows.featurizer import WindowFeaturizer
from dkalign.errors import StorageError, warn
from dkalign.estimators.routing import can_meet_domains, require_same_measurement
from dkalign.linalg.arrays import stack
from dkalign.pipeline.model import Model
from dkalign.storage.row_sources import selected
from dkalign.streaming.options import BatchOptions
from dkalign.streaming.scores import NEW_CLASS, decoded, has_classes
from dkalign.streaming.state import Backlog, Gathered, StreamState

POOLED = -1
"""What the estimators call the target that has no name."""

LARGE_BATCH = 200
"""So many rows of one domain are worth an `adapt` of their own, and so are so many labels."""
# Fewer gather until they match the domain's rows adapted to so far, since a few more rows change
# less and less. These bound that number, as does a half-life.
_FEWEST_GATHERED, _MOST_GATHERED = 500, 2500
_MOST_WAITING = 10_000  # Of all domains together.


def with_names(model: Any, batch: Batch) -> Batch:
    """If the model has domains and the rows name none, they are the only or the pooled target's."""
    domain_index = model.state_.domain_index
    has_names = encoding_of(model).columns.by or len(domain_index.side(source=False)) > 1
    if batch.sample_domain is not None or not has_names:
        return batch
    name = np.array(
        POOLED if domain_index.names[TARGET] is None else domain_index.names[TARGET], object
    )
    names = constant(len(batch), name) if batch.is_lazy else np.full(len(batch), name)
    return replace(batch, sample_domain=names)


def with_rows(state: StreamState, batch: Batch, frozen: Any, options: BatchOptions) -> StreamState:
    """The state that is to predict the batch: it has adapted to its rows, or holds them for later.

    Each domain goes by its own rows, so the others in a batch neither hurry nor delay it.
    """
    if not options.adapt:
        if (new := _of_new_domains(frozen.state_, batch)) is None:
            return state
        require_same_measurement(state.model.state_, batch := new)
    names, half_life = batch.domains, options.half_life
    due = _due(state, names, len(batch), frozen, half_life)
    rows = Gathered(batch.X, None, batch.sample_domain)  # type: ignore[arg-type]
    if not due:
        return replace(state, unlabelled=state.unlabelled.plus(_in_memory(rows)))
    state = _with_labels_learnt(state, half_life)
    now, later = _divided(state.unlabelled.items, due)
    own, others = _divided([rows], due)
    count = sum(item.rows.shape[0] for item in (*now, *own))
    if len(batch) < LARGE_BATCH or (now and not is_lazy(batch.X)):
        model = _folded(state.model, [*now, *own], half_life)
    else:  # A failure here is this batch's.
        model = _folded(state.model, now, half_life)
        model = _adapted(model, own[0], half_life) if own else model
    waiting = state.unlabelled.emptied()
    if later := [*later, *map(_in_memory, others)]:
        waiting = waiting.plus(_stacked(later))
    return replace(state, model=model, unlabelled=waiting, adapted_rows=state.adapted_rows + count)


def with_labels(state: StreamState, given: Gathered, half_life: float | None) -> StreamState:
    """Labels are learnt once enough have gathered, and before any unlabelled rows are."""
    known = np.flatnonzero((given.labels != NEW_CLASS) | (not has_classes(state.model)))
    if len(known):
        given = Gathered._make(None if part is None else part[known] for part in given)
        state = replace(state, labelled=state.labelled.plus(given))
    if size_of(state.labelled) < min(LARGE_BATCH, half_life or LARGE_BATCH):
        return state
    return _with_labels_learnt(state, half_life)


def size_of(backlog: Backlog[Gathered]) -> int:
    return sum(item.rows.shape[0] for item in backlog.items)


def _of_new_domains(fitted: Model, batch: Batch) -> Batch | None:
    """The rows whose domains the fit did not meet, if it can give them maps."""
    if not can_meet_domains(fitted) or fitted.head is None:
        return None
    if (names := batch.domains) is None:
        return None if fitted.has_target else batch
    is_new = np.array(
        [e != POOLED and code_of(fitted.domain_index, e) is None for e in names.distinct]
    )
    return batch.select(names.spread(is_new)) if is_new.any() else None


def _due(
    state: StreamState, names: Names | None, count: int, frozen: Any, half_life: float | None
) -> set[Any]:
    """The domains to adapt to now. Rows that have no names are the domain None."""
    arriving = dict(zip(names.distinct, names.counts, strict=True)) if names else {None: count}
    totals = Counter(arriving)
    for rows, _, domains in state.unlabelled.items:
        totals.update({None: rows.shape[0]} if domains is None else domains.tolist())

    def enough(name: Any) -> float:
        adapted, fewest = state.adapted_rows, _FEWEST_GATHERED
        if name is not None:
            # A new domain has no map yet, so its first few rows change much.
            known, at_first = (_rows_of(each, name) for each in (state.model, frozen))
            adapted, fewest = known - at_first, min(max(known, FEWEST_ROWS), fewest)
        elif not frozen.state_.has_target:
            fewest = FEWEST_ROWS
        elif isinstance(encoding_of(frozen), WindowFeaturizer):  # A whole recording may be fewer.
            fewest = min(max(frozen.state_.target_rows, FEWEST_ROWS), fewest)
        return min(max(adapted, fewest), _MOST_GATHERED, half_life or math.inf)

    due = {name for name, n in arriving.items() if n >= LARGE_BATCH or totals[name] >= enough(name)}
    left = totals.total() - sum(totals[name] for name in due)
    return due if left <= _MOST_WAITING else set(totals)


def _rows_of(model: Any, name: Any) -> int:
    domain_index = model.state_.domain_index
    codes = {code_of(domain_index, name), domain_index.find(name, source=True)} - {None}
    return int(domain_index.rows[list(codes)].sum())


def _divided(items: Sequence[Gathered], due: set[Any]) -> tuple[list[Gathered], list[Gathered]]:
    """The rows of the domains that are `due`, and the others."""
    sides: tuple[list[Gathered], list[Gathered]] = [], []
    for item in items:
        if item.domains is None:
            sides[0].append(item)
            continue
        names = read_names(item.domains, "by", len(item.domains))
        is_due = np.array([name in due for name in names.distinct])[names.in_memory]
        for side, chosen in zip(sides, (is_due, ~is_due), strict=True):
            if chosen.all():
                side.append(item)
            elif chosen.any():
                rows, domains = (selected(part, chosen) for part in (item.rows, item.domains))
                side.append(Gathered(rows, None, domains))  # type: ignore[arg-type]
    return sides


def _in_memory(item: Gathered) -> Gathered:
    return Gathered._make(collect("keeping rows", p) if isinstance(p, Rows) else p for p in item)


def _stacked(items: Sequence[Gathered]) -> Gathered:
    columns = zip(*items, strict=True)
    return Gathered._make(None if parts[0] is None else stack(parts) for parts in columns)


def _with_labels_learnt(state: StreamState, half_life: float | None) -> StreamState:
    model = _folded(state.model, state.labelled.items, half_life)
    return replace(state, model=model, labelled=state.labelled.emptied())


def _folded(model: Any, items: Sequence[Gathered], half_life: float | None) -> Any:
    """Rows of batches that are done must not make each later batch fail, so they may be dropped."""
    if not items:
        return model
    gathered = _stacked(items)
    try:
        return _adapted(model, gathered, half_life)
    except StorageError:
        raise
    except (ValueError, ArithmeticError) as error:
        count = gathered.rows.shape[0]
        warn(f"The model could not adapt to the last {count:,} rows, and is kept: {error}")
        return model


def _adapted(model: Any, item: Gathered, half_life: float | None) -> Any:
    labels = None if item.labels is None else decoded(model, item.labels)
    return copy.copy(model).adapt(
        item.rows, labels, half_life=half_life, sample_domain=item.domains
    )
