"""A table's features: numbers with their gaps filled, and categories as one-hot columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from dkalign.blocks.passes import take
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.data.features import categories, dates
from dkalign.data.features.arranging import as_array, as_table
from dkalign.data.features.categories import MAX_LEVELS, level_of, spelling_of
from dkalign.data.features.extracted import Extracted
from dkalign.data.features.featurizers import Featurizer, mismatch, refuse_windows
from dkalign.data.features.labels import flag_key
from dkalign.data.features.roles import Columns
from dkalign.data.frames import is_dask, is_frame, is_records
from dkalign.data.matching.panel import Panel
from dkalign.errors import RevealingNote, warn
from dkalign.formats.column_names import listed
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import draw_indices
from dkalign.records import record
from dkalign.storage.row_sources import RowData, mapped
from dkalign.storage.workspace import is_small

_SAMPLE_CELLS, _SAMPLE_ROWS = 2**22, 20_000
_FEW_ROWS = 16  # So many are quicker to read cell by cell than through Arrow.
_PLAIN = {float, int, bool, type(None), np.float64, np.int64}


@record("io.table-encoding")
class TableFeaturizer(Featurizer):
    """Numbers, with gaps filled; then the source's `levels`, one-hot.

    A fit gives both domains the same means. The earliest of format 1 have each domain's own.
    `spellings` find a level's place by `spelling_of`, also where its name is withheld.
    """

    columns: Columns
    levels: tuple[tuple[str, ...], ...]
    source_means: Array
    target_means: Array
    shared: Panel | None = None
    spellings: tuple[dict[int, int], ...] = ()

    def encode(self, found: Extracted, source: bool | Array = False) -> RowData:
        refuse_windows(found.name, found.values.shape)
        if found.kind == "array" and not (self.levels or self.columns.date):
            return as_array(found, self.panel, len(self.columns.numeric))
        if found.kind != "table":
            raise mismatch(found, f"a table of {listed(self.columns.features)}")
        found, plain = as_table(found, self.columns, self.panel), len(self.columns.numeric)
        filled = [*found.totals[1][:plain], *found.totals[1][plain :: len(dates.PARTS)]]
        self._tell_of_gaps(found.name, len(found) - np.array(filled))
        slots = [self._slots(found, at) for at in range(len(self.levels))]
        values, width = found.values, self._starts[-1]
        if isinstance(values, Rows) or not (np.ndim(source) or is_small(len(found) * width / 2)):
            values = as_rows(values).weighing(8 * width) if slots else values  # One-hot is large.
        return mapped(values, _TableStep(self._means(source), slots, width), tail=(width,))

    def shortcut(self, rows: Any, source: bool | Array = False) -> Block | None:
        columns = self.columns
        if self.levels and is_frame(rows) and not is_dask(rows) and len(rows) <= _FEW_ROWS:
            names, cells = rows.columns.tolist(), rows.to_numpy(object).tolist()
            rows = [dict(zip(names, row, strict=True)) for row in cells if rows.columns.is_unique]
        if not is_records(rows) or len(rows) > _FEW_ROWS or columns.date:
            return None
        try:
            cells = [[record[name] for name in columns.numeric] for record in rows]
            slots = [
                list(map(partial(self._own_slot, row), range(len(self.levels)))) for row in rows
            ]
        except (KeyError, TypeError):
            return None
        if {type(cell) for row in cells for cell in row} - _PLAIN or any(-1 in s for s in slots):
            return None
        if np.isinf(numbers := np.array(cells, np.float64)).any():
            return None
        features, gaps = np.zeros((len(rows), self._starts[-1])), np.isnan(numbers)
        if gaps.any():
            self._tell_of_gaps("input", gaps.sum(axis=0))
            numbers = np.where(gaps, self._means(source), numbers)
        features[:, : len(columns.numeric)] = numbers
        np.put_along_axis(features, np.array(slots, np.intp), 1, axis=1)
        return features

    def unshared_categories(self, found: Extracted) -> set[str]:
        if found.columns.categorical != self.columns.categorical:
            return set()
        return {
            name
            for at, name in enumerate(self.columns.categorical)
            if {self._slot(at, level) for level in found.levels[at] if level} == {-1}
        }

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        pairs = zip(self.columns.categorical, self.levels, strict=True)
        return (
            *self.columns.numbers,
            *(f"{name}={each}" for name, known in pairs for each in known),
        )

    @property
    def reads_sides_alike(self) -> bool:
        return not self.columns.date and self.source_means is self.target_means

    def _described(self) -> dict[str, Any]:
        columns = self.columns
        roles = {"numeric": list(columns.numeric), "categorical": list(columns.categorical)}
        rarer = {"date": list(columns.date), "units": columns.units}
        return {"kind": "table", **roles, **{key: each for key, each in rarer.items() if each}}

    @cached_property
    def _starts(self) -> list[int]:
        return list(np.cumsum([len(self.columns.numbers), *map(len, self.levels)]).tolist())

    @cached_property
    def _places(self) -> list[dict[str, int]]:
        exact = [{level: at for at, level in enumerate(known)} for known in self.levels]
        return [{flag_key(level): at for level, at in own.items()} | own for own in exact]

    def _means(self, source: bool | Array) -> Array:
        return np.where(np.reshape(source, (-1, 1)), self.source_means, self.target_means)

    def _slot(self, at: int, level: str) -> int:
        """The feature of a level of the categorical column `at`, or -1."""
        place = self._places[at].get(level)
        if place is None and self.spellings:
            place = self.spellings[at].get(spelling_of(level))
        place = self._places[at].get(flag_key(level)) if place is None else place
        return -1 if place is None else self._starts[at] + place

    def _own_slot(self, record: Mapping[str, Any], at: int) -> int:
        cell = record[self.columns.categorical[at]]
        if cell is None or (type(cell) is float and cell != cell):
            return self._slot(at, "")
        return self._slot(at, level_of(str(cell))) if type(cell) in (str, int, bool) else -1

    def _slots(self, found: Extracted, at: int) -> Array:
        levels, known = found.levels[at], self.levels[at]
        slots = np.array([self._slot(at, level) for level in levels], int)
        if len(known) >= MAX_LEVELS:
            return slots
        place = f"{found.name}: {self.columns.categorical[at]!r}"
        counts = _level_counts(found, at)
        unseen = {levels[code]: counts[levels[code]] for code in np.flatnonzero(slots < 0)}
        if unseen.pop("", None):
            warn(f"{place} has empty cells, which the source lacks.")
        if unseen:
            lacks = f"{place} has values that the source lacks"
            ours = f" The source has {listed(filter(None, known))}; spell the same values alike."
            are_all = 1 < len(unseen) == sum(map(bool, levels))
            note = RevealingNote(f"{lacks}: {listed(unseen)}.{ours * are_all}")
            is_safe = all(categories.is_common(*each) for each in unseen.items())
            note.discreet = str(note) if is_safe else f"{lacks}.{ours * are_all}"
            warn(note)
        return slots

    def _tell_of_gaps(self, name: str, gaps: Array) -> None:
        if gaps.any():
            names = listed(self.columns.features[at] for at in np.flatnonzero(gaps))
            warn(f"{name}: filled {gaps.sum():,.0f} empty cell(s) in {names} with the mean.")


def fit_table(source: Extracted, target: Extracted | None) -> TableFeaturizer:
    levels, spellings, means = [], [], _robust_means(source)
    theirs = (
        {} if target is None else dict(zip(target.columns.categorical, target.levels, strict=True))
    )
    for at, name in enumerate(source.columns.categorical):
        known, places, is_all = categories.chosen_levels(_level_counts(source, at))
        if not is_all:
            warn(f"{source.name}: pooled all but the {MAX_LEVELS:,} commonest values of {name!r}.")
        meant = categories.abbreviations({*known} - {""}, {*theirs.get(name, ())} - {""})
        if target is not None and any(
            flag_key(short) != flag_key(own) for short, own in meant.items()
        ):
            warn(
                f"{target.name}: the values of {name!r} differ from the source's. Read "
                f"{listed(meant)} as {listed(meant.values())}."
            )
        levels.append(known)
        spellings.append(
            places | {spelling_of(other): known.index(own) for other, own in meant.items()}
        )
    return TableFeaturizer(
        source.columns, tuple(levels), means, means, source.panel, tuple(spellings)
    )


def _level_counts(found: Extracted, at: int) -> dict[str, int]:
    """Levels that were not counted are all taken to be common."""
    if not found.level_counts:
        return dict.fromkeys(found.levels[at], len(found))
    return dict(zip(found.levels[at], found.level_counts[at], strict=True))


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
    if not len(source):
        return np.zeros(len(source.columns.numbers))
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
        codes = block[:, numbers.shape[1] :].T.astype(np.intp, order="C")
        cells, firsts = features.reshape(-1), np.arange(len(block)) * self.width
        for slots, own in zip(self.slots, codes, strict=True):
            columns = slots.take(own)
            cells[(firsts + columns).compress(columns >= 0)] = 1
        return features
