"""The fitted steps from an input's rows to a model's features. A model has one as `encoding_`."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from dkalign.blocks.passes import collect, take
from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import Scratch
from dkalign.blocks.sources import as_rows
from dkalign.errors import InputError, warn
from dkalign.estimators.inputs import as_pandas, is_frame
from dkalign.estimators.matching.panel import Panel
from dkalign.io.features import dates
from dkalign.io.features.arranging import as_array, as_table
from dkalign.io.features.extracted import Extracted, Wanted
from dkalign.io.features.labels import flag_key
from dkalign.io.features.roles import Columns
from dkalign.io.features.row_names import member_names
from dkalign.io.formats.batches import Reading
from dkalign.io.formats.column_names import Header, listed
from dkalign.io.formats.opening import open_input
from dkalign.io.inputs import extract_like
from dkalign.io.options import ColumnOptions, as_names
from dkalign.io.storage.row_sources import RowData, mapped
from dkalign.io.storage.workspace import is_small
from dkalign.linalg.arrays import Array, Block, with_width
from dkalign.linalg.draws import draw_indices
from dkalign.records import record

MAX_LEVELS = 1_000
"""A categorical column has a feature for so many of its values. Rarer ones are pooled."""
_SAMPLE_CELLS, _SAMPLE_ROWS = 2**22, 20_000
_HOLDS = {"array": "an array", "svmlight": "sparse rows", "table": "a table"}


class Featurizer:
    """`shared` is None for text and pictures, and in a released model."""

    columns: Columns
    shared: Panel | None = None

    @cached_property
    def panel(self) -> Panel:
        columns = self.columns
        names = () if columns.text else (*columns.numbers, *columns.categorical)
        by, layer = as_names(columns.by), columns.file_options("target").get("layer")
        return replace(self.shared or Panel(names), by=by, layer=layer)

    def encode(self, found: Extracted, source: bool | Array = False) -> RowData:
        """The features of extracted rows, which are the target's unless `source`."""
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        raise NotImplementedError

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.columns.numeric or None

    def transform(self, rows: Any, *, source: bool | Array = False) -> Block:
        """The features of a data frame, or of a list of documents or of pictures' paths."""
        if isinstance(rows, str):
            raise InputError("Pass a list of strings, even for one; read_batch reads files.")
        with Scratch() as scratch:
            opened = open_input(rows, "X", Reading(text=self.columns.text), scratch)
            columns = self.columns.of_domain("source" if np.all(source) else "target")
            wanted = Wanted(ColumnOptions(), genes=self.panel.genes)
            features = self.encode(extract_like(opened, columns, wanted), source)
            return collect("features", features) if isinstance(features, Rows) else features

    def domain_names(self, rows: Any) -> Array | None:
        """Each row's domain, if the model has a column for it and this data frame does too."""
        if self.columns.by is None or not is_frame(rows):
            return None
        frame = as_pandas(rows)
        if (at := Header(list(map(str, frame.columns)), "X").find(self.columns.by)) is None:
            return None
        return np.asarray(member_names(np.asarray(frame.iloc[:, at]), "by", self.columns.by, "X"))


@record("io.array-encoding")
class ArrayFeaturizer(Featurizer):
    """Rows as they are. svmlight files do not declare a width, so there it is `open_ended`."""

    columns: Columns
    width: int
    open_ended: bool = False
    shared: Panel | None = None

    def encode(self, found: Extracted, source: bool | Array = False) -> RowData:
        if found.kind in ("text", "pictures") or found.columns.categorical or found.columns.date:
            raise mismatch(found, "arrays of numbers")
        if found.kind == "svmlight" and (found.width <= self.width or self.open_ended):
            if found.width > self.width:
                warn(f"{found.name}: indices above {self.width - 1} are new, and were left out.")
            return mapped(found.values, partial(with_width, self.width), tail=(self.width,))
        return as_array(found, self.panel, self.width)

    def summary(self) -> dict[str, Any]:
        return {"kind": "array", "columns": self.width}


@record("io.table-encoding")
class TableFeaturizer(Featurizer):
    """Numbers, with gaps filled; then the source's `levels`, one-hot.

    A fit gives both domains the same means. The earliest of format 1 have each domain's own.
    """

    columns: Columns
    levels: tuple[tuple[str, ...], ...]
    source_means: Array
    target_means: Array
    shared: Panel | None = None

    def encode(self, found: Extracted, source: bool | Array = False) -> RowData:
        if found.kind == "array" and not (self.levels or self.columns.date):
            return as_array(found, self.panel, len(self.columns.numeric))
        if found.kind != "table":
            raise mismatch(found, f"a table of {listed(self.columns.features)}")
        found, count = as_table(found, self.columns, self.panel), len(self.columns.numbers)
        plain = len(self.columns.numeric)
        filled = [*found.totals[1][:plain], *found.totals[1][plain :: len(dates.PARTS)]]
        if (gaps := len(found) - np.array(filled)).any():
            names = listed(self.columns.features[at] for at in np.flatnonzero(gaps))
            warn(f"{found.name}: filled {gaps.sum():,.0f} empty cell(s) in {names} with the mean.")
        starts = np.cumsum([count, *map(len, self.levels)]).tolist()
        slots = [_slots(found, at, known, starts[at]) for at, known in enumerate(self.levels)]
        means = np.where(np.reshape(source, (-1, 1)), self.source_means, self.target_means)
        values, row_bytes = found.values, 8 * starts[-1]
        if isinstance(values, Rows) or (
            len(means) == 1 and not is_small(len(found) * row_bytes / 16)
        ):
            values = as_rows(values).weighing(row_bytes)  # One-hot rows are large.
        return mapped(values, _TableStep(means, slots, starts[-1]), tail=(starts[-1],))

    @property
    def feature_names(self) -> tuple[str, ...]:
        pairs = zip(self.columns.categorical, self.levels, strict=True)
        return (
            *self.columns.numbers,
            *(f"{name}={each}" for name, known in pairs for each in known),
        )

    def summary(self) -> dict[str, Any]:
        numeric, categorical = list(self.columns.numeric), list(self.columns.categorical)
        dated = {"date": list(self.columns.date)} if self.columns.date else {}
        return {"kind": "table", "numeric": numeric, "categorical": categorical, **dated}


def fit_featurizer(source: Extracted, target: Extracted) -> Featurizer:
    """For arrays and tables; `fit_corpus` is for text and pictures."""
    if source.kind == "table":
        return fit_table(source)
    open_ended = source.kind == target.kind == "svmlight"
    width = max(source.width, target.width) if open_ended else source.width
    return ArrayFeaturizer(source.columns, width, open_ended, source.panel)


def fit_table(source: Extracted) -> TableFeaturizer:
    levels, means = list(source.levels), _robust_means(source)
    for at, name in enumerate(source.columns.categorical):
        if len(levels[at]) > MAX_LEVELS:
            warn(f"{source.name}: pooled all but the {MAX_LEVELS:,} commonest values of {name!r}.")
            common = np.argsort(np.negative(source.level_counts[at]), stable=True)[:MAX_LEVELS]
            levels[at] = itemgetter(*sorted(common))(levels[at])
    return TableFeaturizer(source.columns, tuple(levels), means, means, source.panel)


def encoding_of(model: Any) -> Featurizer:
    """A model that was fitted on arrays reads tables by its feature names, if it has any."""
    if (featurizer := getattr(model, "encoding_", None)) is not None:
        return featurizer
    columns = Columns(numeric=tuple(map(str, getattr(model, "feature_names_in_", ()))))
    if (panel := getattr(model, "panel_", None)) is not None:
        by, layer = next(iter(panel.by), None), {"layer": panel.layer}
        columns = replace(columns, numeric=panel.names, by=by, read_as={"target": layer})
    return ArrayFeaturizer(columns, model.n_features_in_, shared=panel)


def tamed_sample(source: Extracted) -> Array:
    """A sample of a table's numbers, each column sorted and clipped by a hundredth at both ends."""
    count, values = len(source.columns.numbers), source.values
    size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // source.width)
    rows = draw_indices(len(source), size, 0, "gaps")
    sample = take("sampling numbers", values, rows) if isinstance(values, Rows) else values[rows]
    ordered = np.sort(sample[:, :count].astype(np.float64), axis=0)  # Gaps come last.
    seen, columns = np.sum(~np.isnan(ordered), axis=0), np.arange(count)
    cut = np.minimum(-(-seen // 100), np.maximum(seen - 1, 0) // 2)
    return np.clip(ordered, ordered[cut, columns], ordered[seen - 1 - cut, columns])


def _robust_means(source: Extracted) -> Array:
    """Means that a wild cell does not move."""
    (sums, counts), sample = source.totals, tamed_sample(source)
    seen = np.sum(~np.isnan(sample), axis=0)
    return np.where(
        seen > 0, np.nansum(sample, 0) / np.maximum(seen, 1), sums / np.maximum(counts, 1)
    )


@dataclass(frozen=True)
class _TableStep:
    """`slots` gives, for each column of codes, each code's output column or -1."""

    means: Array
    slots: list[Array]
    width: int

    def __call__(self, block: Array) -> Array:
        numbers = block[:, : self.means.shape[1]]
        if (gaps := np.isnan(numbers)).any():
            numbers = np.where(gaps, self.means.astype(block.dtype), numbers)
        if not self.slots:
            return numbers
        features = np.zeros((len(block), self.width), block.dtype)
        features[:, : numbers.shape[1]] = numbers
        for position, slots in enumerate(self.slots, start=numbers.shape[1]):
            columns = slots[block[:, position].astype(int)]
            known = np.flatnonzero(columns >= 0)
            features[known, columns[known]] = 1
        return features


def _slots(found: Extracted, at: int, known: tuple[str, ...], first: int) -> Array:
    column_of = {level: column for column, level in enumerate(known, start=first)}
    column_of = {flag_key(level): column for level, column in column_of.items()} | column_of
    name, levels = found.columns.categorical[at], found.levels[at]
    slots = [column_of.get(level, column_of.get(flag_key(level), -1)) for level in levels]
    unseen = [level for level, slot in zip(levels, slots, strict=True) if slot < 0]
    if "" in unseen and len(known) < MAX_LEVELS:
        warn(f"{found.name}: {name!r} has empty cells, which the source lacks.")
    if any(unseen) and len(known) < MAX_LEVELS:
        new = listed(filter(None, unseen))
        warn(f"{found.name}: {name!r} has values that the source lacks: {new}.")
    return np.array(slots, int)


def mismatch(found: Extracted, wanted: str) -> InputError:
    holds = _HOLDS.get(found.kind, found.kind)
    return InputError(
        f"{found.name} holds {holds}, but the source holds {wanted}. Give data of the same kind."
    )
