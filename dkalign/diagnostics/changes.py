"""The columns or words that moved most between the domains, from the rows that a model keeps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from scipy.special import ndtri

from dkalign.core.samples import Sample
from dkalign.data.features.corpora import DocumentFeaturizer
from dkalign.data.features.featurizers import Featurizer, TableFeaturizer, encoding_of
from dkalign.data.features.terms import count_terms
from dkalign.data.features.words import HASHED_COLUMNS
from dkalign.linalg.arrays import Array, Block

_SHOWN_COLUMNS, _SHOWN_WORDS, _KEPT_WORDS = 3, 5, 200
_ROWS = 2000
_DENSE_COLUMNS = 1024
_SMALLEST_SHIFT = 0.1
_FALSE_ALARMS = 0.01
_NOTABLE_GAPS = 0.25
_LONGEST = 40


@dataclass(frozen=True)
class Movement:
    """The `columns` that moved by more than chance allows, most first, and each domain's rows.

    Wide sparse rows are compared by where they have a value, and are 1 there.
    """

    columns: Array
    source: Any
    target: Any

    @classmethod
    def between(cls, *pair: Block) -> Movement:
        if sp.issparse(pair[0]) and pair[0].shape[1] > _DENSE_COLUMNS:
            pair = tuple(sp.csr_array(rows != 0, dtype=np.float64) for rows in pair)
            used = np.union1d(*(rows.indices for rows in pair))
            means = [rows.mean(axis=0)[used] for rows in pair]
            shifts = _in_deviations(means, [mean * (1 - mean) for mean in means])
        else:
            pair = tuple(map(_dense, pair))
            used, shifts = np.arange(pair[0].shape[1]), _dense_shifts(*pair)
        noise = np.sqrt(sum(1 / rows.shape[0] for rows in pair))
        least = max(_SMALLEST_SHIFT, -ndtri(_FALSE_ALARMS / 2 / max(len(used), 1)) * noise)
        order = np.argsort(-shifts, kind="stable")
        return cls(used[order[shifts[order] > least]], *pair)

    def values(self, column: int) -> list[Array]:
        return [_dense(rows[:, [column]]).ravel() for rows in (self.source, self.target)]


def what_changed(model: Any) -> str | None:
    """One sentence. None if the model keeps no sample to tell from."""
    fitted, sentence = getattr(model, "_changes", (None, None))
    if fitted == model.state_.id:  # As it was saved, when the real rows were at hand.
        return sentence  # type: ignore[no-any-return]
    if not (pair := _kept_rows(model)):
        return None
    steps = encoding_of(model)
    kind = steps.summary()["kind"]
    if kind == "pictures":
        moved = len(Movement.between(*pair).columns)
        return f"{moved:,} of the pictures' {pair[0].shape[1]:,} features moved."
    if kind != "text":
        parts = _of_columns(Movement.between(*pair), steps, partial(_described, steps))
    else:
        parts = _of_words(_word_movement(pair), _by_column(getattr(steps, "moved_words", ())))
        if isinstance(steps, DocumentFeaturizer) and (beside := steps.beside):
            columns = (rows[:, -len(beside.factors) :] for rows in pair)
            parts += _of_columns(Movement.between(*columns), beside.table, _direction)
    noun = "word" if kind == "text" else "column"
    return "; ".join(parts) + "." if parts else f"no single {noun} moved by more than chance."


def moved_words(model: Any, words: Sequence[str]) -> tuple[str, ...]:
    """Those of `words` that moved most. A model has only hashes, so it must save these."""
    if not (pair := _kept_rows(model)):
        return ()
    known, columns = _by_column(words), _word_movement(pair).columns.tolist()
    return tuple(known[column] for column in columns if column in known)[:_KEPT_WORDS]


def _kept_rows(model: Any) -> list[Block]:
    memory = model.state_.memory
    if (
        memory is None
        or not (memory.kept_sources and memory.kept_targets)
        or model.state_.schema.kind == "object"
    ):
        return []
    domains = Sample.pooled(memory.sources), memory.target
    return [sample.evened(_ROWS, 0, "changes").rows for sample in domains]


def _word_movement(pair: Sequence[Block]) -> Movement:
    return Movement.between(*(rows[:, :HASHED_COLUMNS] for rows in pair))


def _by_column(words: Sequence[str]) -> dict[int, str]:
    """Of words with the same hash, the first."""
    counts = count_terms(pa.array(words, pa.string()), HASHED_COLUMNS)
    single = np.flatnonzero(np.diff(counts.indptr) == 1)[::-1]
    return {int(counts.indices[counts.indptr[at]]): words[at] for at in single}


def _dense(rows: Block) -> Array:
    return rows.toarray() if sp.issparse(rows) else rows


def _dense_shifts(source: Array, target: Array) -> Array:
    """The shift of the mean or of the distance from the median, without the wildest cells."""
    low, middle, high = np.quantile(np.vstack([source, target]), [0.01, 0.5, 0.99], axis=0)
    clipped = [np.clip(rows, low, high) - middle for rows in (source, target)]
    shifts = [
        _in_deviations([rows.mean(axis=0) for rows in pair], [rows.var(axis=0) for rows in pair])
        for pair in (clipped, list(map(np.abs, clipped)))
    ]
    return np.maximum(*shifts)


def _in_deviations(means: Sequence[Array], variances: Sequence[Array]) -> Array:
    """In deviations of both domains together, so at most 2."""
    shift = np.abs(means[1] - means[0])
    spread = np.sqrt(np.maximum(variances[0] + variances[1], 0) / 2 + shift**2 / 4)
    return np.divide(shift, spread, out=np.zeros_like(spread), where=spread > 0)


def _of_columns(moved: Movement, steps: Featurizer, describe: Callable[..., str]) -> list[str]:
    """A categorical column or a date is shown once, by the part of it that moved most."""
    names, columns, parts = steps.feature_names, steps.columns, dict[str, str]()
    for at in moved.columns.tolist():
        name = names[at] if names else f"column {at + 1}"
        date = next((c for c in columns.date if name.startswith(f"{c} (")), None)
        whole = date or next((c for c in columns.categorical if name.startswith(f"{c}=")), name)
        if whole in parts or len(parts) >= _SHOWN_COLUMNS:
            parts.setdefault(whole, "")
        elif date:
            unit = name.removeprefix(f"{date} (").split()[0]
            parts[whole] = f"{date[:_LONGEST]!r} is spread differently over the {unit}s"
        else:
            parts[whole] = f"{name[:_LONGEST]!r} {describe(at, *moved.values(at))}"
    rest = len(parts) - _SHOWN_COLUMNS
    others = [f"{rest:,} more column{'s' * (rest > 1)} moved less"] * (rest > 0)
    return [*filter(None, parts.values()), *others]


def _direction(_column: int, source: Array, target: Array) -> str:
    """For columns that are kept only scaled and clipped."""
    shift, widening = target.mean() - source.mean(), target.std() - source.std()
    if abs(shift) < abs(widening):
        return "varies more" if widening > 0 else "varies less"
    return "rose" if shift > 0 else "fell"


def _described(steps: Featurizer, column: int, source: Array, target: Array) -> str:
    if isinstance(steps, TableFeaturizer) and column < len(steps.columns.numeric):
        fills = zip((source, target), (steps.source_means, steps.target_means), strict=True)
        before, after = (np.mean(own == own.dtype.type(means[column])) for own, means in fills)
        # Gaps were filled with the mean. One that is a whole number may just be a usual value.
        if abs(after - before) > _NOTABLE_GAPS and steps.source_means[column] % 1:
            return f"went from {before:.0%} to {after:.0%} empty"
    if np.isin(np.r_[source, target], (0, 1)).all():
        return f"went from {source.mean():.0%} to {target.mean():.0%} of the rows"
    ranges = [np.quantile(values, [0.1, 0.9], method="nearest") for values in (source, target)]
    if np.array_equal(ranges[0], ranges[1]):
        return "went from {} to {} on average".format(*_numbers([source.mean(), target.mean()]))
    ends = _numbers(np.ravel(ranges).tolist())
    spans = [a if a == b else f"between {a} and {b}" for a, b in (ends[:2], ends[2:])]
    return "was mostly {}, and is {}".format(*spans)


def _numbers(values: Sequence[float]) -> list[str]:
    """With three digits, or as many as tell them apart."""
    for digits in range(3, 12):
        rounded = [float(f"{value:.{digits}g}") for value in values]
        if len(set(rounded)) == len(set(values)):
            break
    return [f"{value:z,.12g}" for value in rounded]


def _of_words(moved: Movement, known: dict[int, str]) -> list[str]:
    columns = moved.columns
    named = [column for column in columns.tolist() if column in known]
    if not named:
        return [f"{len(columns):,} words became more or less common"] if len(columns) else []
    rose = moved.target[:, named].mean(axis=0) > moved.source[:, named].mean(axis=0)
    parts = []
    for title, chosen in {"commoner in the target": rose, "rarer in the target": ~rose}.items():
        if words := [repr(known[c][:_LONGEST]) for c in np.array(named)[chosen][:_SHOWN_WORDS]]:
            parts.append(f"words {title}: {', '.join(words)}")
    return parts
