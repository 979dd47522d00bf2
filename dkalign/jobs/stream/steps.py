"""What one batch, or one file of labels, does to a stream's state, and what the log says of it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from operator import add
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from dkalign.blocks.engine import locally
from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import scratch_folder
from dkalign.blocks.sources import as_rows, is_lazy
from dkalign.errors import warn
from dkalign.estimators.labels import is_missing
from dkalign.io.datasets import Batch, open_batch
from dkalign.io.ids import id_texts
from dkalign.io.label_files import read_labels
from dkalign.io.predictions import results_of, write_predictions
from dkalign.io.storage.locations import is_url
from dkalign.jobs import routing
from dkalign.jobs.stream import gathering, joining
from dkalign.jobs.stream.checkpoint import objects
from dkalign.jobs.stream.joining import JoinedLabels, Window, labelled
from dkalign.jobs.stream.log import Entry
from dkalign.jobs.stream.monitoring import Monitor, taken, without_novelty_warnings
from dkalign.jobs.stream.options import BatchOptions
from dkalign.jobs.stream.scores import coded, score_fields, tally_of
from dkalign.jobs.stream.state import Gathered, StreamState
from dkalign.linalg.arrays import Array, n_bytes


class Steps:
    """A step leaves the state that it is given as it was, so one that fails leaves no trace."""

    def __init__(self, frozen: Any, options: BatchOptions) -> None:
        self._frozen, self._options, self._window = frozen, options, Window()

    def window(self, state: StreamState) -> Window:
        self._window.follow(state.unjoined)
        return self._window

    def batch(
        self, state: StreamState, name: str, data: Any, output: str
    ) -> tuple[StreamState, Entry]:
        """Measure drift, adapt to the rows, predict them, and only then look at their labels."""
        options = self._options
        with self._reading(data) as batch:
            batch = routing.with_names(self._frozen, batch, "The batch")
            monitor = Monitor(state.model, batch, names := routing.names_of(batch))
            if not options.adapt:
                routing.warn_of_new(state.model, names, can_adapt=True)
            elif len(batch):
                with without_novelty_warnings():
                    state = gathering.with_rows(
                        state, batch, names, self._frozen, options.half_life
                    )
            models = [routing.with_pooled_maps(each, names) for each in (state.model, self._frozen)]
            self._write_predictions(output, models[0], batch)
            entry = {"rows": len(batch), **monitor.entry(state.model)}
            state, pairs = self._joined(state, name, batch, models)
        state, scores = self._learnt(state, pairs)
        return state, entry | scores

    def labels(self, state: StreamState, data: Any) -> tuple[StreamState, Entry]:
        options = self._options
        ids, labels = read_labels(
            _as_table(data), self._frozen, options, options.target_label or None
        )
        unjoined, pairs, early = self.window(state).join_labels(
            id_texts(ids), coded(self._frozen, labels)
        )
        state, scores = self._learnt(replace(state, unjoined=unjoined), pairs)
        return state, {"labels": len(ids), "unmatched": early, **scores}

    @contextmanager
    def _reading(self, data: Any) -> Iterator[Batch]:
        options = self._options
        with (
            scratch_folder(options.scratch),
            self._opened(data) as batch,
        ):
            if 0 < len(batch) < gathering.LARGE_BATCH:
                # These rows may be kept, and their owner may reuse the buffer or delete the file.
                every = np.arange(len(batch))
                X, ids, names = (taken(p, every) for p in (batch.X, batch.ids, batch.sample_domain))
                batch = replace(batch, X=X, ids=ids, sample_domain=names)
            with nullcontext() if isinstance(batch.X, Rows) else locally():
                yield batch

    def _opened(self, data: Any) -> AbstractContextManager[Batch]:
        if is_lazy(data):
            return nullcontext(Batch(as_rows(data)))
        options = self._options
        return open_batch(
            _as_table(data), self._frozen, options, options.target_label or None, lenient=True
        )

    def _write_predictions(self, output: str, model: Any, batch: Batch) -> None:
        results = results_of(model, batch, proba=self._options.proba)
        if not is_url(output) or isinstance(batch.X, Rows):
            write_predictions(output, results, overwrite=True, scratch=self._options.scratch)
            return
        # A draft needs no staging of its own, which takes a store some 15 requests.
        with TemporaryDirectory() as folder:
            write_predictions(local := Path(folder, "predictions.csv"), results)
            objects.write(output, local.read_bytes())

    def _joined(
        self, state: StreamState, name: str, batch: Batch, models: list[Any]
    ) -> tuple[StreamState, JoinedLabels | None]:
        late = self._options.late_labels
        if self._options.target_label and batch.labels is None and not late:
            warn(f"There is no column {self._options.target_label!r}, so no row has a label.")
        if not (late or batch.labels is not None) or not len(batch):
            return state, None
        positions = _within_window(batch, everything=late)
        if not len(positions):
            return state, None
        rows, labels = taken(batch.X, positions), np.full(len(positions), np.nan)
        if batch.labels is not None:
            labels = coded(self._frozen, taken(batch.labels, positions))
        domains = taken(batch.sample_domain, positions)
        with locally():
            predictions = [coded(m, m.predict(rows, sample_domain=domains)) for m in models]
        found = JoinedLabels(rows, np.column_stack(predictions), labels, domains)
        if not late:
            return state, labelled(found)
        if batch.ids is None:
            ids = [f"{name}:{position + 1}" for position in positions]
        else:
            ids = id_texts(taken(batch.ids, positions))
        unjoined, pairs = self.window(state).join_rows(ids, found)
        return replace(state, unjoined=unjoined), pairs

    def _learnt(self, state: StreamState, pairs: JoinedLabels | None) -> tuple[StreamState, Entry]:
        if pairs is None or not len(pairs.labels):
            return state, {}
        tally = tally_of(self._frozen, pairs.predictions, pairs.labels)
        state = replace(state, tally=state.tally.merged(tally))
        if self._options.adapt:
            given = Gathered(pairs.rows, pairs.labels, pairs.domains)
            with locally(), without_novelty_warnings():
                state = gathering.with_labels(state, given, self._options.half_life)
        overall = score_fields(self._frozen, state.tally, "overall_")
        return state, score_fields(self._frozen, tally) | overall


def _as_table(data: Any) -> Any:
    """What a queue's JSON decodes to: a list of records or of rows, or a dict of columns."""
    first = data[0] if isinstance(data, list) and data else None
    if isinstance(data, dict) or isinstance(first, dict):
        return pd.DataFrame(data)
    return np.array(data, float) if isinstance(first, list) else data


def _within_window(batch: Batch, everything: bool) -> Array:
    """Positions of the labelled rows, or of all. Of too many, those that fit, evenly spread."""
    positions = None if everything else _labelled_positions(batch.labels)
    count = len(batch) if positions is None else len(positions)
    row_bytes = batch.X.row_bytes if isinstance(batch.X, Rows) else n_bytes(batch.X) / len(batch)
    room = max(min(joining.WINDOW_ROWS, int(joining.WINDOW_BYTES / max(row_bytes, 1))), 1)
    if count > room:
        warn(f"Labels are taken for {room:,} of these {count:,} rows, evenly spread.")
    chosen = np.arange(min(count, room)) * max(count, room) // room
    return chosen if positions is None else positions[chosen]


def _labelled_positions(labels: Any) -> Array:
    if not isinstance(labels, Rows):
        return _labelled_in_block(0, labels)[0]
    return np.concatenate(run("finding labels", Reduction(_labelled_in_block, add, labels))[0])


def _labelled_in_block(start: int, labels: Array) -> list[Array]:
    return [start + np.flatnonzero(~is_missing(labels))]
