"""Open a delivery. If it is refused, open a copy that lacks the rows at fault."""

from __future__ import annotations

import os
import posixpath
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any, TypeVar

import fsspec
import numpy as np
import pandas as pd

from dkalign.blocks.scratch import Scratch, scratch_folder
from dkalign.blocks.sources import as_rows, is_lazy
from dkalign.data.features.featurizers import encoding_of
from dkalign.data.features.roles import Columns, find_id
from dkalign.data.files.datasets import Batch, open_batch
from dkalign.data.files.label_files import read_labels
from dkalign.errors import InputError, StorageError, reaching, warn
from dkalign.formats.batches import Reading
from dkalign.formats.column_names import MissingNameError
from dkalign.formats.discovery import find_files
from dkalign.formats.files import File
from dkalign.formats.opening import Tables, open_input
from dkalign.formats.text.recognition import text_format
from dkalign.linalg.arrays import Array
from dkalign.storage.locations import filesystem, is_url
from dkalign.streaming.deliveries import Delivery, is_outage
from dkalign.streaming.options import BatchOptions
from dkalign.streaming.reading.cells import copy_cells
from dkalign.streaming.reading.features import finite_rows, named_rows
from dkalign.streaming.reading.lines import SUFFIXES, LineCopier
from dkalign.streaming.reading.rejects import Rejects, failures
from dkalign.warned import collecting_warnings

T = TypeVar("T")
Opener = Callable[[Any, BatchOptions], AbstractContextManager[T]]

_NO_CELLS = ("svmlight", "documents", "pictures")


class Reader:
    def __init__(self, model: Any, options: BatchOptions) -> None:
        self._model, self._options = model, options
        self._label = options.target_label or None

    @contextmanager
    def batch(self, delivery: Delivery, rejects: Rejects) -> Iterator[Batch]:
        def opened(data: Any, options: BatchOptions) -> AbstractContextManager[Batch]:
            if is_lazy(data):
                return nullcontext(encoding_of(self._model).of_arrays(Batch(as_rows(data))))
            return open_batch(data, self._model, options, self._label, lenient=True, unnamed=True)

        known = encoding_of(self._model).columns.of_domain("target")
        with self._opened(delivery, opened, known, rejects) as batch:
            _refuse_nothing_left(len(batch), rejects)
            yield finite_rows(named_rows(batch, rejects), self._model.state_.schema.dtype, rejects)

    def labels(self, delivery: Delivery, rejects: Rejects) -> tuple[Array, Array]:
        def opened(data: Any, options: BatchOptions) -> AbstractContextManager[tuple[Array, Array]]:
            return nullcontext(read_labels(data, self._model, options, self._label))

        known = encoding_of(self._model).columns
        table = Columns(id=known.id, label=known.label, unlabelled=known.unlabelled)
        with self._opened(delivery, opened, table, rejects) as (ids, labels):
            _refuse_nothing_left(len(ids), rejects)
            return ids, labels

    def sound_parts(self, delivery: Delivery) -> Delivery:
        """Without the files of a folder that cannot be read at all."""

        def only(names: list[str]) -> Delivery:
            parts = {name: delivery.parts[name] for name in names}
            return replace(delivery, parts=parts, is_whole=False, is_last=False)

        def fault(run: slice) -> str | None:
            try:
                with collecting_warnings():
                    if delivery.kind == "labels":
                        self.labels(only(names[run]), Rejects())
                        return None
                    with self.batch(only(names[run]), Rejects()):
                        return None
            except Exception as error:
                if is_outage(error):
                    raise
                return str(error)

        names = list(delivery.parts)
        bad = dict(failures(len(names), fault))
        return only([name for at, name in enumerate(names) if at not in bad])

    @contextmanager
    def _opened(
        self, delivery: Delivery, opened: Opener[T], known: Columns, rejects: Rejects
    ) -> Iterator[T]:
        options, data = self._options, _as_table(delivery.data)
        with scratch_folder(options.scratch), Scratch() as scratch, ExitStack() as stack:
            refusal = None
            if delivery.is_whole:
                try:
                    with _called(data):
                        found = stack.enter_context(opened(data, options))
                except (StorageError, MissingNameError):
                    raise
                except InputError as error:
                    refusal = error
            if refusal or not delivery.is_whole:
                try:
                    with _called(data) as copies:
                        mended = self._mended(delivery, data, known, rejects, scratch, copies)
                        if refusal and not rejects:
                            raise refusal
                        found = stack.enter_context(opened(*mended))
                except StorageError:
                    raise
                except InputError as error:
                    raise (error if rejects else refusal or error) from None
            yield found

    def _mended(
        self,
        delivery: Delivery,
        data: Any,
        known: Columns,
        rejects: Rejects,
        scratch: Scratch,
        copies: list[str],
    ) -> tuple[Any, BatchOptions]:
        """What to read instead, and how. `copies` receives the temporary places."""
        options, label = self._options, self._label or (None if known.features else known.label)
        expected = (*known.features, *filter(None, (options.id, known.id, label)))
        reading = Reading.of(
            options, known.file_options("target"), expected=expected, text=known.text
        )
        if isinstance(data, str | os.PathLike):
            copies.append(data := _copied(delivery, reading, rejects, scratch.shared.new_file()))
        tables = open_input(data, "data", reading, scratch)
        if not isinstance(tables, Tables) or tables.format in _NO_CELLS or not tables.header:
            return data, options
        id = options.id or find_id(tables.header, known, tables.first.row_names)
        copies.append(folder := scratch.shared.new_file())
        regression, before = not hasattr(self._model, "classes_"), len(rejects)
        rejects.add(copy_cells(tables, replace(known, id=id, label=label), regression, folder))
        return (folder, replace(options, id=id)) if len(rejects) > before else (data, options)


def _copied(delivery: Delivery, reading: Reading, rejects: Rejects, folder: str) -> str:
    """The delivery's files. Those of text lose their broken lines, and those taken before."""
    _, form, files = find_files(delivery.data)
    if delivery.parts and "" not in delivery.parts:
        files = tuple(file for file in files if file.member in delivery.parts)
    form = text_format(files[0], reading) if form == "text" else form
    if form not in SUFFIXES:
        if delivery.is_whole or not files[0].member:
            return os.fspath(delivery.data)
        for file in files:
            _link(file, f"{folder}/{file.member}")
        return folder
    copier = LineCopier(form, reading)
    targets = [f"{folder}/{file.member or 'rows'}{SUFFIXES[form]}" for file in files]

    def found() -> Iterator[Any]:
        for file, url in zip(files, targets, strict=True):
            part = delivery.parts.get(file.member)
            with reaching(url), fsspec.open(url, "wb", expand=False) as target:
                yield from copier.copy(file, target, part.taken_bytes if part else 0)

    rejects.add(found())
    return folder if files[0].member else targets[0]


def _link(file: File, url: str) -> None:
    with reaching(url):
        if not is_url(url):
            os.makedirs(posixpath.dirname(url), exist_ok=True)
        if not (is_url(url) or is_url(file.url)):
            with suppress(OSError):
                return os.symlink(file.url, url)
        (source, path), (system, target) = filesystem(file.url), filesystem(url)
        with source.open(path) as original, system.open(target, "wb") as copy:
            shutil.copyfileobj(original, copy)


@contextmanager
def _called(data: Any) -> Iterator[list[str]]:
    """Have messages name the delivery, in place of the copies of it that are listed.

    The warnings of an attempt that fails are dropped.
    """

    def renamed(text: str) -> str:
        for place in copies:
            text = text.replace(place, os.fspath(data) if isinstance(data, str) else "the batch")
        return text

    copies: list[str] = []
    try:
        with collecting_warnings() as messages:
            yield copies
    except InputError as error:
        error.args = (renamed(str(error)),)
        raise
    for message in messages:
        warn(renamed(message))


def _refuse_nothing_left(count: int, rejects: Rejects) -> None:
    if rejects and not count:
        raise InputError(f"No row can be used. {rejects.first}")


def _as_table(data: Any) -> Any:
    """What a queue's JSON decodes to: a list of records or of rows, or a dict of columns."""
    first = data[0] if isinstance(data, list) and data else None
    if isinstance(data, dict) or isinstance(first, dict):
        return pd.DataFrame(data)
    if not isinstance(first, list):
        return data
    with suppress(ValueError, TypeError):
        return np.array(data, float)
    widths = [len(row) if isinstance(row, list) else 0 for row in data]
    rows = np.full((len(data), width := np.bincount(widths).argmax()), np.nan)
    for at in np.flatnonzero(widths == width):
        rows[at] = pd.to_numeric(data[at], errors="coerce")
    return rows
