"""Write the rows most worth labelling as a sheet with an empty column for their labels."""

from __future__ import annotations

import codecs
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dkalign.blocks.passes import take
from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import Scratch
from dkalign.data.features.featurizers import encoding_of
from dkalign.data.files.contents import cells_at, is_readable
from dkalign.data.files.datasets import Batch
from dkalign.data.files.ids import id_texts
from dkalign.data.files.inputs import open_like
from dkalign.data.files.label_files import RANK_COLUMN, Labelled
from dkalign.data.matrices import checked_rows
from dkalign.data.outputs.predictions import check_predicts, text_cells
from dkalign.diagnostics.scoring.bias import TrainedRows
from dkalign.errors import InputError, noting, warn
from dkalign.formats.column_names import listed, name_key, numbered
from dkalign.formats.opening import Tables
from dkalign.formats.options import InputOptions
from dkalign.jobs.on_input import read_to_label
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import generator
from dkalign.pipeline.model import Model
from dkalign.pipeline.scales import in_scale
from dkalign.storage.atomic import check_output, write_file
from dkalign.storage.row_sources import RowData
from dkalign.store.saving import load

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_MOST_COLUMNS = 200
_MOST_CHARACTERS = 32_000  # A spreadsheet's cell holds 32,767.

Sheet = dict[str, list[str]]


def check(output: str, overwrite: bool = False, **_: Any) -> None:
    _delimiter(output)
    check_output(output, "file", overwrite=overwrite)


def suggest(
    model: str,
    input: str,
    output: str,
    overwrite: bool = False,
    count: int = 50,
    random: bool = False,
    **options: Any,
) -> dict[str, Any]:
    reading, fitted = InputOptions(**options), load(model)
    check_predicts(fitted, False)
    with read_to_label(fitted, input, reading) as (batch, target, gaps):
        if not len(chosen := _chosen(fitted, batch, gaps, count, random)):
            raise InputError(f"No row of {input} is left to label: each has a label by now.")
        positions, features = np.sort(chosen), encoding_of(fitted).feature_names
        contents = _contents(input, reading, target, positions, features)
        by, names = target.columns.by, batch.sample_domain
        if by and names is not None and name_key(by) not in map(name_key, contents):
            contents = {by: _texts(_at(names, positions)), **contents}
        sheet = _sheet(target, chosen, contents)
    if not random:
        sheet[RANK_COLUMN] = _texts(np.arange(len(chosen)) + 1)
    write_file(output, _encoded(sheet, _delimiter(output)), overwrite=overwrite)
    kinds = "numbers" if target.classes is None else listed(map(str, target.classes))
    use = "`dkalign evaluate`" if random else "your `dkalign fit` command"
    message = (
        f"Wrote {len(chosen):,} {'random ' * random}rows to {output}."
        f"{' No others are left to label.' * (len(chosen) < count)}\n"
        f"Fill in the column 'label' ({kinds}), then add --labels with that file to {use}."
    )
    return {"output": output, "rows": len(chosen), "message": message}


def _delimiter(output: str) -> str:
    if (suffix := os.path.splitext(output)[1].lower()) not in _DELIMITERS:
        raise InputError(f"The output {output} must end in .csv or .tsv.")
    return _DELIMITERS[suffix]


def _chosen(model: Any, batch: Batch, gaps: Array | None, count: int, random: bool) -> Array:
    """Positions in the input, among the `gaps` in its labels."""
    batch, state = batch if gaps is None else batch.select(gaps), model.state_
    if random:
        chosen = _at_random(state, in_scale(state.schema, checked_rows(batch, state.schema)), count)
    else:
        with noting():  # Our own message says so if they run out.
            chosen = model.suggest(batch.X, count, sample_domain=batch.sample_domain)
    return chosen if gaps is None else np.flatnonzero(gaps)[chosen]


def _sheet(target: Labelled, chosen: Array, contents: Sheet) -> Sheet:
    """Row numbers come with ids too, since a spreadsheet may rewrite those."""
    positions, order = np.sort(chosen), np.argsort(np.argsort(chosen))
    numbers = {target.row_column: _texts(positions + 1)}
    ids = {target.id_name: id_texts(_at(target.ids, positions))} if target.shows_ids else {}
    sheet = (ids or numbers) | {"label": [""] * len(positions)}
    reserved = set(map(name_key, (*sheet, *numbers, RANK_COLUMN)))
    for name, cells in contents.items():
        sheet[f"{name} (input)" if name_key(name) in reserved else name] = cells
    return {name: [cells[at] for at in order] for name, cells in (sheet | numbers).items()}


def _contents(
    input: str,
    options: InputOptions,
    target: Labelled,
    positions: Array,
    features: Sequence[str] | None,
) -> Sheet:
    """The cells of the rows at sorted `positions`; for an array, their `features`."""
    with Scratch(options.scratch) as scratch:
        opened = open_like(input, target.columns, options, scratch)
        if isinstance(opened, Tables) and opened.header:
            names = _shown_columns(opened, target)
            rows = cells_at(opened, positions, names)
            return {name: [_cut(row[at]) for row in rows] for at, name in enumerate(names)}
    if (width := target.rows.shape[1]) > _MOST_COLUMNS:
        warn(f"The rows of {input} are too wide to show. Find them by id or number.")
        return {}
    block = _at(target.rows, positions)
    columns = (block.toarray() if sp.issparse(block) else block).T
    return dict(zip(features or numbered(width), map(_texts, columns), strict=True))


def _at_random(model: Model, rows: RowData, count: int) -> Array:
    """A simple random sample of the rows whose labels the model has not been trained on."""
    trained, total = TrainedRows.of(model), rows.shape[0]
    size = min(2 * (count + len(trained.seen.digests if trained.seen else ())), total)
    drawn = generator(model.seed, "rows to score").choice(total, size, replace=False)
    if trained.seen and len(trained.seen.digests):
        ordered = np.sort(drawn)
        drawn = drawn[~np.isin(drawn, ordered[trained.find(_at(rows, ordered), ordered)[0]])]
    return drawn[:count]


def _shown_columns(tables: Tables, target: Labelled) -> list[str]:
    """Texts come first. Labels that the input has would prejudice the answers."""
    known = target.columns
    hidden = {"label", name_key(known.label or "label")} - set(map(name_key, known.features))
    hidden |= {name_key(target.id_name), "unnamed:0"} if target.shows_ids else set()
    fields = [field for field in tables.first.table.schema if is_readable(field.type)]
    counts = Counter(field.name for field in fields)
    names = [name for name in counts if counts[name] == 1 and name_key(name) not in hidden]
    texts = set(map(name_key, known.text))
    return sorted(names, key=lambda name: name_key(name) not in texts)[:_MOST_COLUMNS]


def _encoded(sheet: Sheet, delimiter: str) -> bytes:
    columns = [pa.array([name, *cells], pa.string()) for name, cells in sheet.items()]
    rows = zip(*(text_cells(column, delimiter).to_pylist() for column in columns), strict=True)
    text = "".join(delimiter.join("" if c == '""' else c for c in row) + "\n" for row in rows)
    # Without the mark, Excel takes UTF-8 for the system's old encoding.
    return codecs.BOM_UTF8 * (not text.isascii()) + text.encode()


def _at(data: Any, positions: Array) -> Block:
    return take("rows", data, positions) if isinstance(data, Rows) else data[positions]


def _texts(values: Array) -> list[str]:
    return list(map(str, values))


def _cut(cell: str) -> str:
    return cell if len(cell) <= _MOST_CHARACTERS else cell[:_MOST_CHARACTERS] + "…"
