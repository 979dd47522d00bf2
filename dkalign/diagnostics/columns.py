"""An input's own columns and words among a model's features, and their values in words."""

from __future__ import annotations

import calendar
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dkalign.data.features import dates
from dkalign.data.features.corpora import DocumentFeaturizer
from dkalign.data.features.featurizers import Featurizer
from dkalign.data.features.tables import TableFeaturizer
from dkalign.data.features.terms import count_terms
from dkalign.data.features.words import HASHED_COLUMNS
from dkalign.linalg.arrays import Array
from dkalign.linalg.quantiles import matched

_NOTABLE_GAPS = 0.1
_LONGEST = 40
_HOURS = [f"{hour}:00" for hour in range(24)]
_TURNS = _HOURS, calendar.day_name[:], calendar.month_name[1:]  # As in `dates.PARTS`.


@dataclass(frozen=True)
class Column:
    """Its `features` are a model's. The methods take their values in old rows and in new ones."""

    name: str
    features: range

    def changed(self, old: Array, new: Array) -> Array:
        """The old values, changed as little as gives them the distribution of the new."""
        return matched(old, new)

    def described(self, old: Array, new: Array) -> tuple[str, str]:
        raise NotImplementedError


@dataclass(frozen=True)
class Number(Column):
    """A cell is its feature * `unit` + `origin`. The feature of an empty cell is `fill`."""

    fill: float = np.nan
    unit: float = 1.0
    origin: float = 0.0

    def described(self, old: Array, new: Array) -> tuple[str, str]:
        was, now = (np.mean(each == each.dtype.type(self.fill)) for each in (old, new))
        # A mean that is a whole number may just be a usual value.
        if abs(now - was) > _NOTABLE_GAPS and (self.fill * self.unit + self.origin) % 1:
            return f"{was:.0%} empty", f"{now:.0%} empty"
        cells = [each.astype(float) * self.unit + self.origin for each in (old, new)]
        ranges = np.array([np.quantile(each, [0.1, 0.9], method="nearest") for each in cells])
        if np.array_equal(*ranges):
            first, second = _numbers([each.mean() for each in cells])
            return f"{first} on average", f"{second} on average"
        ends = _numbers(ranges.ravel().tolist())
        first, second = (a if a == b else f"{a} to {b}" for a, b in (ends[:2], ends[2:]))
        return first, second


@dataclass(frozen=True)
class Category(Column):
    """A row has a feature of 1 / `unit` for one of the `levels`, or for none if it is unknown."""

    levels: tuple[str, ...]
    unit: float = 1.0

    def changed(self, old: Array, new: Array) -> Array:
        """Rows leave only the levels that shrank, for those that grew."""
        before, after = self._shares(old), self._shares(new)
        random, codes = np.random.default_rng(0), np.c_[old * self.unit, np.full(len(old), 0.5)]
        codes, grown = codes.argmax(axis=1), np.maximum(after - before, 0)
        leaves = random.random(len(old)) * before[codes] > after[codes]
        if not grown.any():
            return old
        chosen = random.choice(len(grown), len(old), p=grown / grown.sum())
        return np.where(
            leaves[:, None], (chosen[:, None] == np.arange(old.shape[1])) / self.unit, old
        )

    def described(self, old: Array, new: Array) -> tuple[str, str]:
        names = [level[:_LONGEST] or "empty" for level in self.levels]
        return _of_levels([*names, "empty or unknown"], self._shares(old), self._shares(new))

    def _shares(self, values: Array) -> Array:
        known = values.mean(axis=0, dtype=np.float64) * self.unit
        return np.r_[known, max(1 - known.sum(), 0)]


class Date(Column):
    def described(self, old: Array, new: Array) -> tuple[str, str]:
        """By the hour, the weekday or the month, whichever moved most."""
        part = int(np.square(new.mean(axis=0) - old.mean(axis=0)).reshape(-1, 2).sum(1).argmax())
        count = len(names := _TURNS[part])

        def shares(values: Array) -> Array:
            turns = np.arctan2(*values[:, 2 * part : 2 * part + 2].T) / (2 * np.pi)
            return np.bincount(np.rint(turns * count).astype(int) % count, None, count) / len(turns)

        return _of_levels(names, shares(old), shares(new))


class Word(Column):
    def described(self, old: Array, new: Array) -> tuple[str, str]:
        return f"in {np.mean(old != 0):.0%} of the rows", f"in {np.mean(new != 0):.0%}"


def columns_at(steps: Featurizer, features: Array, words: Sequence[str]) -> Iterator[Column]:
    """Those that have these `features`, in that order. A text's are hashed, and need `words`."""
    table: list[Column] = []
    if isinstance(steps, TableFeaturizer):
        ones = np.ones(len(steps.feature_names))
        table = [*_of_table(steps, 0, ones, 0 * ones)]
    elif isinstance(steps, DocumentFeaturizer) and (beside := steps.beside):
        first = steps.dense_columns.stop - len(beside.factors)
        table = [*_of_table(beside.table, first, beside.spreads / beside.factors, beside.centres)]
    known = {at: column for column in table for at in column.features}
    named, names, seen = words_by_feature(words), steps.feature_names, set[str]()
    for at in features.tolist():
        if at in named:
            name = named[at][:_LONGEST]
            taken = any(name == column.name for column in table)
            known[at] = Word(f"{name} (word)" if taken else name, range(at, at + 1))
        elif not (table or steps.columns.text):
            known[at] = Number(names[at] if names else f"column {at + 1}", range(at, at + 1))
        if at in known and known[at].name not in seen:
            seen.add(known[at].name)
            yield known[at]


def words_by_feature(words: Sequence[str]) -> dict[int, str]:
    """Of words with the same hash, the first."""
    if not words:
        return {}
    counts = count_terms(pa.array(words, pa.string()), HASHED_COLUMNS)
    single = np.flatnonzero(np.diff(counts.indptr) == 1)[::-1]
    return {int(counts.indices[counts.indptr[at]]): words[at] for at in single}


def _of_table(steps: TableFeaturizer, first: int, units: Array, origins: Array) -> Iterator[Column]:
    columns, at = steps.columns, 0

    def span(width: int) -> range:
        nonlocal at
        at += width
        return range(first + at - width, first + at)

    for own, name in enumerate(columns.numeric):
        fill = (steps.target_means[own] - origins[own]) / units[own]
        yield Number(name, span(1), fill, units[own], origins[own])
    for name in columns.date:
        yield Date(name, span(len(dates.PARTS)))
    for name, levels in zip(columns.categorical, steps.levels, strict=True):
        yield Category(name, span(len(levels)), levels, units[at - 1])


def _of_levels(names: Sequence[str], old: Array, new: Array) -> tuple[str, str]:
    """The level that shrank most, and the one that grew most."""
    shown = int((new - old).argmin()), int((new - old).argmax())
    was, now = (", ".join(f"{e[at]:.0%} {names[at]}" for at in shown) for e in (old, new))
    return was, now


def _numbers(values: Sequence[float]) -> list[str]:
    """With three digits, or as many as tell them apart."""
    for digits in range(3, 12):
        rounded = [float(f"{value:.{digits}g}") for value in values]
        if len(set(rounded)) == len(set(values)):
            break
    return [f"{value:z,.12g}" for value in rounded]
