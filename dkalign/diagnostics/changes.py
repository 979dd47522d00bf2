"""Which of an input's columns or words have changed, by how far that moves the predictions.

Each column that differs by more than chance allows is tried alone: known rows are given its new
distribution, keeping their order in it, and the model predicts them again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypedDict

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from dkalign.blocks.scratch import Scratch
from dkalign.blocks.sources import is_lazy
from dkalign.core.domains.footprints import FEWEST_ROWS, dependence
from dkalign.core.domains.index import TARGET
from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification
from dkalign.data.domains import _vocabulary
from dkalign.data.features.featurizers import Featurizer, encoding_of
from dkalign.data.files.inputs import open_like
from dkalign.data.frames import is_dask
from dkalign.diagnostics.columns import Column, columns_at, words_by_feature
from dkalign.diagnostics.faults import in_other_units
from dkalign.diagnostics.known import known_rows, pooled
from dkalign.diagnostics.scoring.table import aligned
from dkalign.errors import InputError, noting, printable
from dkalign.formats.options import InputOptions
from dkalign.linalg.arrays import Array, Block, stack
from dkalign.linalg.draws import draw_indices
from dkalign.linalg.scores import probabilities
from dkalign.pipeline.model import Model
from dkalign.pipeline.scales import in_scale

_TRIED_ROWS = 256
_TRIED, LISTED, _SAID = 48, 20, 3  # Columns.
_KEPT_WORDS = 200
_DENSE_COLUMNS = 1024
_SMALLEST_SHIFT, _SURE_SHIFT = 0.1, 1.0
_FALSE_ALARMS = 0.01


class Changes(TypedDict):
    """Each column's effect, largest first; and its old and new values in words."""

    columns: dict[str, float]
    values: dict[str, list[str]]


def changes_in(
    estimator: Any, rows: Block, code: int = TARGET, words: Callable[[], Sequence[str]] = tuple
) -> Changes:
    """Of a batch's checked rows, since the known rows of its domain. `words` gives the batch's."""
    model = estimator.state_
    if _knows_rows(estimator) and (known := known_rows(model, code)):
        return _ranked(estimator, known, in_scale(model.schema, rows), words)
    return Changes(columns={}, values={})


def changes_of(estimator: Any) -> Changes | None:
    """From the sources to the targets. None if the model keeps nothing to tell from."""
    fitted, found = getattr(estimator, "_columns", (None, None))
    if fitted != estimator.state_.id:  # Otherwise it was found when the real rows were at hand.
        sides = _sides(estimator)
        found = sides and _ranked(estimator, *sides, tuple)
        estimator._columns = estimator.state_.id, found
    return found


def what_changed(estimator: Any) -> str | None:
    """`changes_of` in one sentence."""
    if (found := changes_of(estimator)) is None:
        return None
    noun = "word" if encoding_of(estimator).columns.text else "column"
    parts = [f"{name!r} was {old}, and is {new}" for name, (old, new) in found["values"].items()]
    if parts[_SAID:]:
        parts[_SAID:] = [f"other {noun}s matter less"]
    return "; ".join(parts or [f"no single {noun} moved by more than chance"]) + "."


def table_of(changes: Mapping[str, Any]) -> list[list[str]]:
    """With its titles."""
    effects, values = changes["columns"], changes["values"]
    rows = [[name, f"{effect:.3f}", *values[name]] for name, effect in effects.items()]
    return [["Column", "Effect", "Was", "Is"], *rows]


def table_lines(changes: Mapping[str, Any]) -> Iterator[str]:
    if changes["columns"]:
        yield from aligned([list(map(printable, row)) for row in table_of(changes)], "<")


def moved_words(estimator: Any, words: Sequence[str]) -> tuple[str, ...]:
    """Those of `words` that moved most, then the first. A model has hashes, and must save these."""
    named, moved = words_by_feature(words), []
    if sides := _sides(estimator):
        moved = _moved(sides[0].rows, sides[1]).tolist()
    chosen = [named[at] for at in moved if at in named][:_KEPT_WORDS]
    return tuple(dict.fromkeys([*chosen, *words[:_KEPT_WORDS]]))


def words_in(data: Any, steps: Featurizer, options: InputOptions) -> tuple[str, ...]:
    """The common words of a batch, from its own text. Rows that are features have none."""
    if not steps.columns.text or is_lazy(data) or is_dask(data):
        return ()
    with Scratch(options.scratch) as space, noting():
        try:
            return _vocabulary([open_like(data, steps.columns, options, space)], steps.columns.text)
        except InputError:
            return ()


def _knows_rows(estimator: Any) -> bool:
    model = estimator.state_
    has_columns = model.schema.kind != "object" and not encoding_of(estimator).columns.pictures
    return bool(has_columns and model.memory and model.memory.kept_sources)


def _sides(estimator: Any) -> tuple[Sample, Block] | None:
    memory = estimator.state_.memory
    if not (_knows_rows(estimator) and memory.kept_targets):
        return None
    return pooled(*memory.kept_sources), pooled(*memory.kept_targets.values()).rows


def _ranked(
    estimator: Any, known: Sample, new: Block, words: Callable[[], Sequence[str]]
) -> Changes:
    steps = encoding_of(estimator)
    if not len(moved := _moved(known.rows, new)):
        return Changes(columns={}, values={})
    vocabulary = (*getattr(steps, "moved_words", ()), *words())
    columns = list(islice(columns_at(steps, moved, vocabulary), _TRIED))
    pairs = list(zip(_values(known.rows, columns), _values(new, columns), strict=True))
    changed = [each.changed(*pair) for each, pair in zip(columns, pairs, strict=True)]
    effects = _effects(estimator.state_, known, columns, changed)
    order = np.argsort(-effects, stable=True)[:LISTED].tolist()
    return Changes(
        columns={columns[at].name: round(float(effects[at]), 6) for at in order},
        values={columns[at].name: [*columns[at].described(*pairs[at])] for at in order},
    )


def _effects(model: Model, known: Sample, columns: list[Column], changed: list[Array]) -> Array:
    """The mean probability that goes to other classes, or the mean move in outputs' deviations."""
    tried = draw_indices(len(known), _TRIED_ROWS, 0, "tried")
    rows, places = known.rows[tried], [np.arange(len(tried))]
    variants = [rows]
    for column, old, values in zip(columns, _values(rows, columns), changed, strict=True):
        at = np.flatnonzero(np.any(values[tried] != old, axis=1))
        places.append(at)
        variants.append(_with_values(rows[at], column.features, old[at], values[tried][at]))
    every = np.concatenate(places)
    codes, head = known.codes[tried][every], model.head
    answers = (model.scores if head else model.features)(
        model.normalise(stack(variants), codes), codes
    )
    if head and isinstance(model.task, Classification):
        answers = probabilities(answers, float(head.sharpness))
        moves = np.abs(answers - answers[every]).sum(axis=1) / 2
    else:
        deviations = answers[: len(tried)].std(axis=0)
        moves = np.mean(np.abs(answers - answers[every]) / np.where(deviations, deviations, 1), 1)
    owners = np.repeat(np.arange(len(places)), list(map(len, places)))
    return np.bincount(owners, np.nan_to_num(moves), len(places))[1:] / len(tried)


def _values(rows: Block, columns: list[Column]) -> list[Array]:
    """Each column's features, picked at once: every pick from sparse rows costs their width."""
    picked = _dense(rows[:, [at for each in columns for at in each.features]])
    return np.split(picked, np.cumsum([len(each.features) for each in columns], dtype=int), 1)[:-1]


def _with_values(rows: Block, features: range, old: Array, values: Array) -> Block:
    if not sp.issparse(rows):
        rows[:, features] = values
        return rows
    step = sp.csr_array((values - old).astype(rows.dtype))
    return rows + sp.csr_array((step.data, step.indices + features[0], step.indptr), rows.shape)


def _moved(old: Block, new: Block) -> Array:
    """The features that differ by more than chance allows, most first.

    Dense ones go by their means and their distances from the median, without the wildest cells,
    and by their units. Wide sparse ones go by where they have a value, unless most rows do.
    """
    if min(old.shape[0], new.shape[0]) < FEWEST_ROWS:
        return np.empty(0, np.intp)
    used = dense = np.arange(old.shape[1])
    shifts, filled = np.zeros(len(used)), slice(None)
    if sp.issparse(old) and len(used) > _DENSE_COLUMNS:
        counts = [np.bincount(e.indices, None, e.shape[1]) for e in (old, new)]
        used = np.flatnonzero(counts[0] + counts[1])
        shares = [count[used] / e.shape[0] for count, e in zip(counts, (old, new), strict=True)]
        shifts = _in_deviations(shares, [share * (1 - share) for share in shares])
        dense = used[filled := np.maximum(*shares) > 0.9]
        old, new = old[:, dense], new[:, dense]
    noise = 1 / old.shape[0] + 1 / new.shape[0]
    if len(dense):
        pair = [_dense(each).astype(np.float64) for each in (old, new)]
        rescaled = np.arange(len(used))[filled][[at for at, *_ in in_other_units(*pair)]]
        shifts[rescaled] = _SURE_SHIFT
        both = np.sort(np.vstack(pair).T, axis=1)
        tail = max(min(map(len, pair)) // 100, 1)
        low, middle, high = both[:, [tail, both.shape[1] // 2, -1 - tail]].T
        pair = [
            (each.clip(low, high) - middle) / np.where(high > low, high - low, 1) for each in pair
        ]
        for values in (pair, list(map(np.abs, pair))):
            found = _in_deviations([e.mean(axis=0) for e in values], [e.var(0) for e in values])
            shifts[filled] = np.maximum(shifts[filled], found)
        noise *= dependence(pair[1])
    least = max(_SMALLEST_SHIFT, -ndtri(_FALSE_ALARMS / 4 / max(len(used), 1)) * np.sqrt(noise))
    order = np.argsort(-shifts, stable=True)
    return used[order[shifts[order] >= min(least, _SURE_SHIFT)]]


def _in_deviations(means: Sequence[Array], variances: Sequence[Array]) -> Array:
    """In deviations of both sides together, so at most 2."""
    shift = np.abs(means[1] - means[0])
    spread = np.sqrt(np.maximum(variances[0] + variances[1], 0) / 2 + shift**2 / 4)
    return np.divide(shift, spread, out=np.zeros_like(spread), where=spread > 0)


def _dense(rows: Block) -> Array:
    return rows.toarray() if sp.issparse(rows) else rows
