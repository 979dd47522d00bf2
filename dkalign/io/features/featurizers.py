"""The fitted steps from a file's rows to a model's features. A model keeps them as `encoding_`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.errors import InputError, warn
from dkalign.io.features.extracted import Parsed
from dkalign.io.features.roles import Choices, Columns, find_label
from dkalign.io.features.words import HASHED_COLUMNS, inverse_frequencies, tf_idf
from dkalign.io.formats.batches import Reading
from dkalign.io.formats.column_names import Header, listed
from dkalign.io.inputs import Input, Wanted, open_input
from dkalign.io.storage.row_sources import Data, mapped
from dkalign.io.storage.workspace import scratch_space
from dkalign.linalg.arrays import Array, Block
from dkalign.records import record

_HOLDS = {"array": "an array", "svmlight": "sparse rows", "table": "a table", "text": "text"}


class Encoding:
    columns: Columns

    def encode(self, parsed: Parsed, source: bool = False) -> Data:
        """The features of parsed rows, which are the target's unless `source`."""
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        raise NotImplementedError

    def transform(self, rows: Any, *, source: bool = False) -> Block:
        """The features of a data frame, or of a list of strings if the model reads text."""
        if isinstance(rows, str):
            raise InputError("Pass a list of strings, even for one; read_batch reads files.")
        with scratch_space() as scratch:
            opened = open_input(rows, "X", Reading(), self.columns.text, scratch)
            return self.encode(parse_like(opened, self.columns, Wanted(Choices())), source)


@record("io.array-encoding")
class ArrayEncoding(Encoding):
    """Rows as they are. svmlight files do not declare a width, so there it is `open_ended`."""

    columns: Columns
    width: int
    open_ended: bool = False

    def encode(self, parsed: Parsed, source: bool = False) -> Data:
        if parsed.kind == "text" or parsed.columns.categorical:
            raise _mismatch(parsed, "arrays of numbers")
        if parsed.kind == "svmlight" and (parsed.width <= self.width or self.open_ended):
            if parsed.width > self.width:
                warn(f"{parsed.name}: indices above {self.width - 1} are new, and were left out.")
            return mapped(parsed.values, partial(_resized, self.width), tail=(self.width,))
        return _by_position(parsed, self.width)

    def summary(self) -> dict[str, Any]:
        return {"kind": "array", "columns": self.width}


@record("io.text-encoding")
class TextEncoding(Encoding):
    """Hashed word counts times `idf`, in rows of length one."""

    columns: Columns
    idf: Array

    def encode(self, parsed: Parsed, source: bool = False) -> Data:
        if parsed.kind != "text":
            raise _mismatch(parsed, "text")
        return mapped(parsed.values, partial(tf_idf, self.idf))

    def summary(self) -> dict[str, Any]:
        return {"kind": "text", "text": list(self.columns.text), "hashed_columns": HASHED_COLUMNS}


@record("io.table-encoding")
class TableEncoding(Encoding):
    """Numbers, with gaps filled by their domain's mean; then the source's `levels`, one-hot."""

    columns: Columns
    levels: tuple[tuple[str, ...], ...]
    source_means: Array
    target_means: Array

    def encode(self, parsed: Parsed, source: bool = False) -> Data:
        if parsed.kind == "array" and not self.levels:
            return _by_position(parsed, len(self.columns.numeric))
        if parsed.kind != "table":
            raise _mismatch(parsed, f"a table of {listed(self.columns.features)}")
        numeric, categorical = _positions(parsed, self.columns)
        _warn_of_gaps(parsed, numeric)
        width, slots = len(numeric), []
        for position, known in zip(categorical, self.levels, strict=True):
            slots.append(_slots(parsed, position, known, width))
            width += len(known)
        means = self.source_means if source else self.target_means
        step = _TableStep(numeric, means, list(zip(categorical, slots, strict=True)), width)
        row_bytes = parsed.values.dtype.itemsize * max(width, parsed.width)
        return mapped(parsed.values, step, tail=(width,), row_bytes=row_bytes)

    def summary(self) -> dict[str, Any]:
        numeric, categorical = list(self.columns.numeric), list(self.columns.categorical)
        return {"kind": "table", "numeric": numeric, "categorical": categorical}


def fit_encoding(source: Parsed, target: Parsed) -> Encoding:
    if source.kind == "text":
        if target.kind != "text":
            raise _mismatch(target, "text")
        frequencies = source.totals + target.totals
        return TextEncoding(
            source.columns, inverse_frequencies(frequencies, len(source) + len(target))
        )
    if source.kind != "table":
        open_ended = source.kind == target.kind == "svmlight"
        width = max(source.width, target.width) if open_ended else source.width
        return ArrayEncoding(source.columns, width, open_ended)
    source_means = target_means = _means(source, slice(None), 0.0)
    if target.kind == "table":
        target_means = _means(target, _positions(target, source.columns)[0], source_means)
    return TableEncoding(source.columns, source.levels, source_means, target_means)


def encoding_of(model: Any) -> Encoding:
    """A model that was fitted on arrays reads tables by its feature names, if it has any."""
    if (encoding := getattr(model, "encoding_", None)) is not None:
        return encoding
    names = getattr(model, "feature_names_in_", ())
    return ArrayEncoding(Columns(numeric=tuple(map(str, names))), model.n_features_in_)


def parse_like(opened: Input, columns: Columns, wanted: Wanted) -> Parsed:
    """Parse the features `columns`. If they have no names, a table gives all of its numbers."""
    if columns.features:
        return opened.parse(replace(wanted, columns=columns))
    if opened.header is not None and wanted.choices.label is None:
        label = find_label(opened.header, None)
        wanted = replace(wanted, choices=replace(wanted.choices, label=label))
    return opened.parse(wanted)


@dataclass(frozen=True)
class _TableStep:
    """`categories` gives, for a column of codes, each code's output column or -1."""

    numeric: list[int]
    means: Array
    categories: list[tuple[int, Array]]
    width: int

    def __call__(self, block: Array) -> Array:
        in_order = self.numeric == list(range(block.shape[1]))
        numbers = block if in_order else block[:, self.numeric]
        if (gaps := np.isnan(numbers)).any():
            numbers = np.where(gaps, self.means.astype(block.dtype), numbers)
        if not self.categories:
            return numbers
        features = np.zeros((len(block), self.width), block.dtype)
        features[:, : len(self.numeric)] = numbers
        for position, slots in self.categories:
            columns = slots[block[:, position].astype(int)]
            known = np.flatnonzero(columns >= 0)
            features[known, columns[known]] = 1
        return features


def _positions(parsed: Parsed, columns: Columns) -> tuple[list[int], list[int]]:
    """Where the wanted numeric and categorical columns are. A converted store has its own order."""
    header, count = Header(parsed.columns.features, parsed.name), len(parsed.columns.numeric)
    found = {name: header.require(name) for name in columns.features}
    for name, position in found.items():
        if (position < count) != (numeric := name not in columns.categorical):
            option = "--numeric" if numeric else "--categorical"
            raise InputError(
                f"{parsed.name} holds {name!r} as another type than the source does. Convert it "
                f"again with {option} {name!r}."
            )
    return [found[name] for name in columns.numeric], [found[name] for name in columns.categorical]


def _slots(parsed: Parsed, position: int, known: tuple[str, ...], first: int) -> Array:
    levels = parsed.levels[position - len(parsed.columns.numeric)]
    column_of = {level: column for column, level in enumerate(known, start=first)}
    name = parsed.columns.features[position]
    if "" in levels and "" not in column_of:
        warn(f"{parsed.name}: {name!r} has empty cells, which the source lacks.")
    if unseen := [level for level in levels if level and level not in column_of]:
        warn(f"{parsed.name}: {name!r} has values that the source lacks: {listed(unseen)}.")
    return np.array([column_of.get(level, -1) for level in levels], int)


def _means(parsed: Parsed, positions: Any, default: Any) -> Array:
    sums, counts = parsed.totals[:, positions]
    return np.where(counts > 0, sums / np.maximum(counts, 1), default)


def _warn_of_gaps(parsed: Parsed, positions: list[int]) -> None:
    gaps = len(parsed) - parsed.totals[1, positions]
    if gaps.any():
        names = [parsed.columns.numeric[positions[index]] for index in np.flatnonzero(gaps)]
        count = int(gaps.sum())
        warn(f"{parsed.name}: filled {count:,} empty cell(s) in {listed(names)} with the mean.")


def _by_position(parsed: Parsed, width: int) -> Data:
    if parsed.width != width:
        raise InputError(
            f"{parsed.name} has {parsed.width:,} feature columns, but the source has {width:,}. "
            "Give the same features in the same order."
        )
    return parsed.values


def _resized(width: int, block: Block) -> Block:
    if block.shape[1] > width:
        return block[:, :width]
    return sp.csr_array((block.data, block.indices, block.indptr), shape=(block.shape[0], width))


def _mismatch(parsed: Parsed, wanted: str) -> InputError:
    return InputError(
        f"{parsed.name} holds {_HOLDS[parsed.kind]}, but the source holds {wanted}. Give data of "
        "the same kind."
    )
