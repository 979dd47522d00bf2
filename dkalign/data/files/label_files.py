"""Labels in a file of their own, as `dkalign suggest` asks for them, and their rows in an input."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.blocks.passes import Reduction, collect, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import Scratch
from dkalign.blocks.sources import as_rows
from dkalign.data.features.extracted import Extracted, Wanted
from dkalign.data.features.featurizers import encoding_of
from dkalign.data.features.labels import target_labels
from dkalign.data.features.roles import Columns, find_id
from dkalign.data.files.ids import id_keys, id_texts
from dkalign.data.files.inputs import extract
from dkalign.data.labels import is_missing
from dkalign.data.opening import open_data
from dkalign.errors import InputError, option
from dkalign.formats.batches import Reading
from dkalign.formats.column_names import Header, find_label, is_index, listed, name_key
from dkalign.formats.numbers import spelled_number
from dkalign.formats.opening import Input, Tables
from dkalign.formats.options import ColumnOptions, FileOptions, InputOptions
from dkalign.linalg.arrays import Array
from dkalign.storage.row_sources import RowData

RANK_COLUMN = "suggested"
MAX_LABELS = 2_000_000
_ROW_COLUMNS = ("row", "row number", "number of the row")


@dataclass(frozen=True)
class Labelled:
    """An input that labels are meant for. `classes` is None for a regression."""

    name: str
    rows: RowData
    ids: RowData | None
    id_name: str
    columns: Columns
    classes: Sequence[Any] | None

    @property
    def shows_ids(self) -> bool:
        """Whether a sheet can hold the ids under their own name."""
        return self.ids is not None and name_key(self.id_name) not in ("label", RANK_COLUMN)

    @property
    def row_column(self) -> str:
        """The name for a column of row numbers, which no column that we read may have."""
        taken = set(map(name_key, (*self.columns.features, self.columns.label or "", self.id_name)))
        return next((name for name in _ROW_COLUMNS if name_key(name) not in taken), "row")


@dataclass(frozen=True)
class Answers:
    """The `labels` of the rows at sorted `positions`, and whether the file says we chose them."""

    positions: Array
    labels: Array
    suggested: bool

    def spread(self, rows: RowData, own: RowData | None = None) -> RowData:
        """A label or a gap for each of `rows`. Where there is no answer, the `own` one stays."""
        count, dtype = rows.shape[0], self.labels.dtype
        kind: Any = "object" if dtype.hasobject else "dense"
        if own is None and isinstance(rows, Rows):
            own = Rows.of([_Gaps(dtype)], [count], (), dtype, kind)
        if isinstance(own, Rows):
            return own.map_with_start(self._filled, dtype=dtype, kind=kind)
        return self._filled(_Gaps(dtype)[0:count] if own is None else own, 0)

    def _filled(self, block: Array, start: int) -> Array:
        first, last = np.searchsorted(self.positions, [start, start + len(block)])
        filled = block.astype(self.labels.dtype)
        filled.reshape(-1)[self.positions[first:last] - start] = self.labels[first:last]
        return filled


@dataclass(frozen=True)
class _Gaps:
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice) -> Array:
        return np.full(rows.stop - rows.start, None, self.dtype)  # Among floats, None is NaN.


def read_answers(
    data: Any,
    target: Labelled,
    scratch: Scratch,
    options: FileOptions,
    label: str | None = None,
) -> Answers:
    """Join a table's labels to `target` by id, or by row number."""
    known = target.columns
    expected = tuple(filter(None, (target.id_name, target.row_column, label, known.label, "label")))
    opened = _opened(data, known, options, expected, scratch)
    if (header := opened.header) is None:
        raise InputError(f"{opened.name} must be a table of ids and labels, such as a CSV file.")
    keys = _key_columns(header, target)
    label = _label_column(header, known, label, tuple(keys.values()))
    read = partial(_ids_and_labels, opened, label=label, known=known, classes=target.classes)
    found = {role: read(name) for role, name in keys.items()}
    _, labels = next(iter(found.values())) if keys else read(None)
    if not len(given := np.flatnonzero(~is_missing(labels))):
        raise InputError(f"{opened.name} has no labels. Fill in its column {label!r}, and save it.")
    texts = {role: id_texts(found[role][0][given]) for role in keys}
    mark = opened.first.decimal if isinstance(opened, Tables) else None
    numbers = np.array([_row_number(text, mark) for text in texts.get("row", [""] * len(given))])
    if "id" in keys:
        positions = _by_id(opened.name, texts["id"], numbers, target)
    elif "row" in keys:
        positions = _by_number(opened.name, texts["row"], numbers, target)
    elif len(header.names) == 1 and len(labels) == target.rows.shape[0]:
        positions = given
    else:
        raise _no_key(header, target)
    if keys:
        names = [next(filter(None, each)) for each in zip(*texts.values(), strict=True)]
        _refuse_repeats(opened.name, names, positions)
    order = np.argsort(positions)
    labels = _as_classes(labels[given], target.classes)
    suggested = header.find(RANK_COLUMN) is not None and RANK_COLUMN not in map(
        name_key, known.features
    )
    return Answers(positions[order], labels[order], suggested)


def read_labels(
    data: Any, model: Any, options: InputOptions, label: str | None = None
) -> tuple[Array, Array]:
    """The ids and labels of a stream's table, in memory.

    `label` is the batches' column, which the table may call otherwise if it holds nothing else.
    """
    known, id = encoding_of(model).columns, options.id
    expected = tuple(filter(None, (id, label, known.id, known.label)))
    with Scratch(options.scratch) as space:
        opened = _opened(data, known, options, expected, space)
        if (header := opened.header) is None or not (id := id or find_id(header, known)):
            raise InputError(
                f"{opened.name} must be a table with ids. Name their column with {option('id')}."
            )
        others = [name for name in header.names if not is_index(name) or name == id]
        label = label if others[2:] or (label and header.find(label) is not None) else None
        classes = model.classes_.tolist() if hasattr(model, "classes_") else None
        return _ids_and_labels(
            opened, id, _label_column(header, known, label, [id]), known, classes
        )


def _opened(
    data: Any, known: Columns, options: FileOptions, expected: tuple[str, ...], scratch: Scratch
) -> Input:
    """A table of labels has a header. It is spelled like the target, unless it shows otherwise."""
    like = known.file_options("target") | options.given(FileOptions)
    usual: dict[str, Any] = {name: like[name] for name in ("encoding", "decimal") if name in like}
    reading = Reading.of(FileOptions(decimal=options.decimal), usual, expected=expected)
    return open_data(data, "labels", reading, scratch)


def _label_column(header: Header, known: Columns, label: str | None, keys: Sequence[str]) -> str:
    """The one that is asked for, the source's, one with a usual name, or the only other one."""
    if label is not None:
        return header.names[header.require(label)]
    named = [known.label] if known.label and header.find(known.label) is not None else []
    taken = set(map(header.require, keys))
    others = [name for at, name in enumerate(header.names) if at not in taken]
    if found := (*named, find_label(header, None) or (None if others[1:] else "".join(others)))[0]:
        return found
    raise InputError(f"{header.place} has no column 'label'. It has {listed(header.names)}.")


def _ids_and_labels(
    opened: Input, id: str | None, label: str, known: Columns, classes: Sequence[Any] | None
) -> tuple[Any, Array]:
    """Two columns, in memory. Classes are objects, with None for a gap; quantities are floats."""
    options = ColumnOptions(
        label=label, id=id, regression=classes is None, unlabelled=known.unlabelled
    )
    wanted = Wanted(options, Columns(), labels=True, ids=bool(id), complete=False)
    found: Extracted = extract(opened, wanted)
    assert found.labels is not None
    if (count := found.labels.shape[0]) > MAX_LABELS:
        raise InputError(
            f"{opened.name} has {count:,} rows, and a file of labels can have {MAX_LABELS:,}. "
            "Put so many labels in a column of the data."
        )
    both: Any = (found.ids, found.labels)
    ids, labels = (collect("labels", each) if isinstance(each, Rows) else each for each in both)
    return ids, labels if classes is None else target_labels(classes, labels)


def classes_in(labels: RowData) -> list[Any]:
    """Those of an array of labels, which unlike a table's are not counted as it is read."""
    (found,) = run("classes", Reduction(_distinct, add, as_rows(labels)))
    return sorted(set(found) - {None}, key=str)


def _distinct(_start: int, labels: Array) -> list[Any]:
    return list(set(labels.ravel().tolist()))


def _rows_with_ids(ids: RowData, wanted: Sequence[str]) -> dict[str, list[tuple[int, str]]]:
    """For each of `wanted`, the position and id of each row whose id could be saved like it."""
    keys = id_keys(wanted)
    (matches,) = run("finding ids", Reduction(partial(_matches, keys.unique()), add, as_rows(ids)))
    by_key = defaultdict(list)
    for key, position, id in matches:
        by_key[key].append((position, id))
    return {id: by_key.get(key, []) for id, key in zip(wanted, keys.to_pylist(), strict=True)}


def _key_columns(header: Header, target: Labelled) -> dict[str, str]:
    by_id = target.shows_ids or (target.ids is not None and header.find(target.row_column) is None)
    names = {"id": target.id_name} if by_id else {}
    names["row"] = target.row_column
    keys = {role: name for role, name in names.items() if header.find(name) is not None}
    if not keys and target.ids is not None and (other := find_id(header, target.columns)):
        return {"id": other}
    return keys


def _no_key(header: Header, target: Labelled) -> InputError:
    numbers = f"a column {target.row_column!r}, which counts the rows of data from 1"
    if target.ids is None:
        needed = f"{target.name} has no ids ({option('id')} names them), so it needs {numbers}"
    else:
        needed = f"It needs a column {target.id_name!r}, or {numbers}"
    return InputError(
        f"{header.place} does not say which rows its labels are for. {needed}. It has "
        f"{listed(header.names)}."
    )


def _by_id(place: str, ids: list[str], numbers: Array, target: Labelled) -> Array:
    """Where an id is blank or fits several rows, its row number decides, and then its spelling."""
    assert target.ids is not None
    blank = np.array(ids, object) == ""
    if not numbers[blank].all():
        raise InputError(f"{place} has a label with no {target.id_name!r}. Fill it in.")
    _by_number(place, list(map(str, numbers[blank])), numbers[blank], target)
    candidates, positions = _rows_with_ids(target.ids, list(filter(None, ids))), []
    if unknown := [id for id, rows in candidates.items() if not rows]:
        rescue = (
            f" If a spreadsheet changed them, delete that column; {target.row_column!r} will do."
        )
        raise InputError(
            f"{place} has ids that {target.name} lacks: {listed(unknown)}. Correct or remove "
            f"those rows.{rescue * bool(numbers.any())}"
        )
    for id, number in zip(ids, numbers.tolist(), strict=True):
        rows = candidates[id] if id else [(number - 1, id)]
        if rows[1:]:
            rows = [r for r in rows if r[0] == number - 1] or [r for r in rows if r[1] == id]
        positions.append(rows[0][0] if len(rows) == 1 else -1)
    if shared := [id for id, position in zip(ids, positions, strict=True) if position < 0]:
        raise InputError(
            f"Several rows of {target.name} have the ids {listed(dict.fromkeys(shared))}. Add a "
            f"column {target.row_column!r} to {place}, which counts the rows of data from 1."
        )
    return np.array(positions)


def _by_number(place: str, texts: list[str], numbers: Array, target: Labelled) -> Array:
    count = target.rows.shape[0]
    if len(unknown := np.flatnonzero((numbers < 1) | (numbers > count))):
        raise InputError(
            f"{place} has row numbers that {target.name} lacks: "
            f"{listed(texts[at] for at in unknown)}. Its rows of data are 1 to {count:,}."
        )
    return numbers - 1


def _refuse_repeats(place: str, names: list[str], positions: Array) -> None:
    _, group, counts = np.unique(positions, return_inverse=True, return_counts=True)
    if repeated := dict.fromkeys(names[at] for at in np.flatnonzero(counts[group] > 1)):
        raise InputError(f"{place} labels {listed(repeated)} more than once. Keep one row of each.")


def _as_classes(labels: Array, classes: Sequence[Any] | None) -> Array:
    """A class that a spreadsheet has respelled gets its name back. Any other is a new one."""
    if classes is None or not (odd := list(set(labels.tolist()).difference(classes))):
        return labels
    keys, odd_keys = (id_keys(list(map(str, each))).to_pylist() for each in (classes, odd))
    counts = Counter(keys)
    by_key = {key: name for key, name in zip(keys, classes, strict=True) if counts[key] == 1}
    new = id_texts(np.array(odd, object)) if isinstance(classes[0], str) else odd
    meant = {old: by_key.get(key, name) for old, key, name in zip(odd, odd_keys, new, strict=True)}
    return np.array([meant.get(label, label) for label in labels.tolist()], object)


def _matches(keys: pa.Array, start: int, block: Array) -> list[tuple[str, int, str]]:
    own = id_keys(texts := id_texts(block))
    found = pc.indices_nonzero(pc.is_in(own, keys))
    pairs = zip(own.take(found).to_pylist(), found.to_pylist(), strict=True)
    return [(key, start + at, texts[at]) for key, at in pairs]


def _row_number(text: str, mark: str | None) -> int:
    """0 for what is no whole number."""
    number = spelled_number(text, mark or ".") or 0.0
    return int(number) if abs(number) < 2**53 and number % 1 == 0 else 0
