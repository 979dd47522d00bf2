"""From one batch of cells to arrays, with the counts that the whole input will need."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.data.features.categories import key_of, level_of
from dkalign.data.features.dates import date_features
from dkalign.data.features.labels import too_many_classes
from dkalign.data.features.roles import Columns
from dkalign.data.features.row_names import combined_names, names_in
from dkalign.data.features.terms import WIDTHS, count_terms, documents_with_terms
from dkalign.data.features.units import without_unit
from dkalign.data.features.unlabelled import blanked_cells
from dkalign.data.labels import LISTS
from dkalign.errors import option
from dkalign.formats.batches import Cells
from dkalign.formats.column_names import Header
from dkalign.formats.limits import MAX_CLASSES, MAX_LABEL_CHARACTERS
from dkalign.formats.numbers import CellError, is_missing_word, to_numbers, to_text
from dkalign.linalg.arrays import Array

_NOT_NUMERIC = (
    f"Correct the cell, or remove the row if it holds units. To fit without numbers there, pass "
    f"the column to {option('categorical')} or {option('ignore')}"
)


@dataclass
class BatchTally:
    """What consecutive batches gave. Rows are numbered from the first of them.

    `parts` are each batch's arrays, in which a category or class is its `key_of`. `levels` counts
    (column, category) pairs. `gaps` has the first row of each label that may stand for none, and
    `fault` the row and reason of the first bad cell, after which nothing is added. `lengths` are
    the rows that each task read.
    """

    parts: list[dict[str, Any]] = field(default_factory=list)
    files: list[tuple[str, int]] = field(default_factory=list)
    totals: Any = 0
    levels: Counter[tuple[int, str]] = field(default_factory=Counter)
    classes: Counter[str] = field(default_factory=Counter)
    gaps: dict[str, int] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)
    fault: tuple[int, str] | None = None
    term_totals: Any = 0
    text_bytes: int = 0
    lengths: tuple[int, ...] = ()

    def __add__(self, later: BatchTally) -> BatchTally:
        start = sum(rows for _, rows in self.files)
        return (
            self
            if self.fault
            else BatchTally(
                self.parts + later.parts,
                self.files + later.files,
                self.totals + later.totals,
                self.levels + later.levels,
                self.classes + later.classes,
                {name: start + row for name, row in later.gaps.items()} | self.gaps,
                self.notes | later.notes,
                later.fault and (start + later.fault[0], later.fault[1]),
                self.term_totals + later.term_totals,
                self.text_bytes + later.text_bytes,
                self.lengths + later.lengths,
            )
        )

    def place(self, row: int) -> str:
        before: Counter[str] = Counter()
        for file, rows in self.files:
            if row < rows:
                break
            row, before[file] = row - rows, before[file] + rows
        return f"{file}, data row {before[file] + row + 1:,}"


def totals_of(numbers: Array) -> Array:
    """The columns' sums above their counts, without gaps."""
    with np.errstate(invalid="ignore", over="ignore"):  # Infinity is refused later.
        if not np.isnan(sums := numbers.sum(0, np.float64)).any():
            return np.array([sums, np.full(len(sums), len(numbers))])
        present = ~np.isnan(numbers)
        return np.array([numbers.sum(0, np.float64, where=present), present.sum(0)])


def tally_of(cells: Cells, columns: Columns, regression: bool) -> BatchTally:
    header, table = Header(cells.table.column_names, cells.file), cells.table

    def column(name: str) -> Any:
        position = header.find(name) if cells.keyed else header.require(name)
        return pa.nulls(len(table)) if position is None else table.column(position)

    tally, rows = BatchTally([part := dict[str, Any]()]), cells.matrix
    if columns.text:
        texts = [to_text(column(name)) for name in columns.text]
        text = pc.binary_join_element_wise(*texts, " ") if texts[1:] else texts[0]
        if columns.encoder:
            part["documents"] = text.to_numpy(zero_copy_only=False)
            tally.text_bytes = pc.sum(pc.binary_length(text)).as_py() or 0
        if not columns.pictures:
            rows = count_terms(text, WIDTHS[columns.finest_terms])
            tally.term_totals = documents_with_terms(rows)
    if rows is not None:
        part["matrix"] = rows
    if cells.matrix is None and columns.tabular.features:
        part["values"] = _table_values(column, columns, cells, tally)
    if columns.id is not None:
        part["ids"] = _ids(column(columns.id))
    if by := [names_in(column(name), "by", name, tally.notes) for name in columns.by_columns]:
        part["by"] = combined_names(by)
    if (name := columns.pairs) is not None:
        part["pairs"] = names_in(column(name), "pairs", name, tally.notes)
    if (name := columns.label) is not None and pa.types.is_nested(column(name).type):
        raise CellError(0, f"{name!r} {LISTS}")
    labels = (
        None if columns.label is None else blanked_cells(column(columns.label), columns.unlabelled)
    )
    if (name := columns.weight) is not None:
        part["weights"] = _weights(column(name), name, cells.decimal, labels)
    if (name := columns.label) is not None and regression:
        remedy = f"Correct it. If the labels are classes, leave out {option('regression')}"
        (part["labels"],) = to_numbers([labels], [name], cells.decimal, remedy).astype(float)
        tally.gaps = {"": int(gaps.argmax())} if (gaps := np.isnan(part["labels"])).any() else {}
    elif name is not None:
        part["labels"] = _class_keys(labels, name, tally)
    return tally


def _weights(cells: Any, name: str, mark: str | None, labels: Any) -> Array:
    """A row without a label needs none."""
    (weights,) = to_numbers([cells], [name], mark, "Correct it").astype(float)
    faulty = ~(weights >= 0)
    if faulty.any() and labels is not None:
        codes, names = _coded(labels)
        faulty &= (weights < 0) | ~np.array(list(map(is_missing_word, names)))[codes]
    for row in np.flatnonzero(faulty)[:1].tolist():
        raise CellError(row, f"the weight {name!r} is empty or negative. Give 0 or more")
    return weights


def _table_values(
    column: Callable[[str], Any], columns: Columns, cells: Cells, tally: BatchTally
) -> Array:
    numbers = np.empty((0, len(cells.table)))
    if names := columns.numeric:
        bare = [without_unit(column(name), columns.units.get(name)) for name in names]
        numbers = to_numbers(bare, names, cells.decimal, _NOT_NUMERIC)
    for name, day_first in zip(columns.date, columns.day_first, strict=True):
        numbers = np.vstack([numbers, date_features(column(name), name, day_first)])
    tally.totals, keys = totals_of(numbers.T), []
    for at, name in enumerate(columns.categorical):
        codes, spellings = _coded(column(name))
        levels = list(map(level_of, spellings))
        for level, count in zip(levels, np.bincount(codes).tolist(), strict=True):
            tally.levels[at, level] += count
        keys.append(_keys(levels)[codes])
    return np.ascontiguousarray((np.vstack([numbers, *keys]) if keys else numbers).T)


def _class_keys(cells: Any, column: str, tally: BatchTally) -> Array:
    codes, names = _coded(cells)
    _, rows, counts = (each.tolist() for each in np.unique(codes, True, return_counts=True))
    if len(names) > MAX_CLASSES:
        raise CellError(rows[MAX_CLASSES], too_many_classes(repr(column)))
    for name, row, count in zip(names, rows, counts, strict=True):
        if len(name) > MAX_LABEL_CHARACTERS:
            reason = f"a label of over {MAX_LABEL_CHARACTERS:,} characters. Check its quotes"
            raise CellError(row, f"{column!r} holds {reason}")
        tally.classes[name] = count
        tally.gaps |= {name: row} if is_missing_word(name) else {}
    return _keys(names)[codes]


def _coded(cells: Any) -> tuple[Array, list[str]]:
    """Codes in order of first appearance, and the trimmed values that they stand for."""
    if pa.types.is_dictionary(cells.type):  # Its values are in any order, and some may be unused.
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        spelled = pc.dictionary_encode(cells.indices, null_encoding="encode")
        values = to_text(cells.dictionary.take(spelled.dictionary))
    else:
        values = (spelled := pc.dictionary_encode(to_text(cells))).dictionary
    coded = pc.dictionary_encode(pc.utf8_trim_whitespace(values))
    return coded.indices.take(spelled.indices).to_numpy(), coded.dictionary.to_pylist()


def _keys(names: Iterable[str]) -> Array:
    return np.array(list(map(key_of, names)), np.float64)


def _ids(cells: Any) -> Array:
    if pa.types.is_signed_integer(cells.type) and not cells.null_count:
        return np.asarray(cells.cast(pa.int64()))
    return pc.utf8_trim_whitespace(to_text(cells)).to_numpy(zero_copy_only=False)
