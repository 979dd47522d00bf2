"""Write the rows most worth labelling as a sheet with an empty column for their labels."""

from __future__ import annotations

import codecs
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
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
from dkalign.errors import InputError, reaching, warn
from dkalign.formats.column_names import listed, name_key, numbered
from dkalign.formats.opening import Tables
from dkalign.jobs.on_input import OnInput
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import generator
from dkalign.pipeline.model import Model
from dkalign.pipeline.scales import in_scale
from dkalign.storage.atomic import atomic_output, check_output
from dkalign.storage.locations import filesystem
from dkalign.storage.row_sources import RowData
from dkalign.store.saving import load
from dkalign.warned import collecting_warnings

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_MOST_COLUMNS = 200
_MOST_CHARACTERS = 32_000  # A spreadsheet's cell holds 32,767.

Sheet = dict[str, list[str]]


@dataclass(frozen=True, kw_only=True)
class SuggestJob(OnInput):
    """The arguments of `dkalign suggest`."""

    count: int = 50
    random: bool = False

    def check(self) -> None:
        super().check()
        if self._suffix not in _DELIMITERS:
            raise InputError(f"The output {self.output} must end in .csv or .tsv.")
        check_output(self.output, "file", overwrite=self.overwrite)

    def run(self) -> dict[str, Any]:
        self.check()
        model = load(self.model)
        check_predicts(model, False)
        with self._read_to_label(model) as (batch, gaps):
            chosen = self._chosen(model, batch, gaps)
            target = self._to_label(model, batch)
            contents = self._contents(target, np.sort(chosen), encoding_of(model).feature_names)
            by, names = target.columns.by, batch.sample_domain
            if by and names is not None and name_key(by) not in map(name_key, contents):
                contents = {by: _texts(_at(names, np.sort(chosen))), **contents}
            sheet = self._sheet(target, chosen, contents)
        with atomic_output(self.output, "file", overwrite=self.overwrite) as url, reaching(url):
            system, path = filesystem(url)
            system.pipe_file(path, _encoded(sheet, _DELIMITERS[self._suffix]))
        kinds = "numbers" if target.classes is None else listed(map(str, target.classes))
        use = "`dkalign evaluate`" if self.random else "your `dkalign fit` command"
        message = (
            f"Wrote {len(chosen):,} {'random ' * self.random}rows to {self.output}.\n"
            f"Fill in the column 'label' ({kinds}), then add --labels with that file to {use}."
        )
        return {"output": self.output, "rows": len(chosen), "message": message}

    def _chosen(self, model: Any, batch: Batch, gaps: Array | None) -> Array:
        """Positions in the input, among the `gaps` in its labels."""
        batch = batch if gaps is None else batch.select(gaps)
        if self.random:
            chosen = _at_random(
                model.state_,
                in_scale(model.state_.schema, checked_rows(batch, model.state_.schema)),
                self.count,
            )
        else:
            with collecting_warnings():  # We say so ourselves if they run out.
                chosen = model.suggest(batch.X, self.count, sample_domain=batch.sample_domain)
        if not len(chosen):
            raise InputError(f"No row of {self.input} is left to label: each has a label by now.")
        if len(chosen) < self.count:
            why = ": the others have labels" * (gaps is not None or len(chosen) < len(batch))
            warn(f"{self.input} has only {len(chosen):,} rows to list{why}.")
        return chosen if gaps is None else np.flatnonzero(gaps)[chosen]

    @property
    def _suffix(self) -> str:
        return os.path.splitext(self.output)[1].lower()

    def _sheet(self, target: Labelled, chosen: Array, contents: Sheet) -> Sheet:
        """Row numbers come with ids too, since a spreadsheet may rewrite those."""
        positions, order = np.sort(chosen), np.argsort(np.argsort(chosen))
        numbers = {target.row_column: _texts(positions + 1)}
        ids = {target.id_name: id_texts(_at(target.ids, positions))} if target.shows_ids else {}
        sheet = (ids or numbers) | {"label": [""] * len(positions)}
        reserved = set(map(name_key, (*sheet, *numbers, RANK_COLUMN)))
        for name, cells in contents.items():
            sheet[f"{name} (input)" if name_key(name) in reserved else name] = cells
        sheet = {name: [cells[at] for at in order] for name, cells in (sheet | numbers).items()}
        return sheet if self.random else sheet | {RANK_COLUMN: _texts(np.arange(len(order)) + 1)}

    def _contents(
        self, target: Labelled, positions: Array, features: Sequence[str] | None
    ) -> Sheet:
        """The cells of the rows at sorted `positions`; for an array, their `features`."""
        with Scratch(self.scratch) as scratch:
            opened = open_like(self.input, target.columns, self, scratch)
            if isinstance(opened, Tables) and opened.header:
                names = _shown_columns(opened, target)
                rows = cells_at(opened, positions, names)
                return {name: [_cut(row[at]) for row in rows] for at, name in enumerate(names)}
        if (width := target.rows.shape[1]) > _MOST_COLUMNS:
            warn(f"The rows of {self.input} are too wide to show. Find them by id or number.")
            return {}
        block = _at(target.rows, positions)
        names = list(features or numbered(width))
        columns = (block.toarray() if sp.issparse(block) else block).T
        return dict(zip(names, map(_texts, columns), strict=True))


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
