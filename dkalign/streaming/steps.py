"""What one batch, or one file of labels, does to a stream's state, and what the log says of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache, partial
from operator import add
from typing import Any

import numpy as np

from dkalign.blocks.engine import locally
from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.data.features.featurizers import encoding_of
from dkalign.data.files.datasets import Batch
from dkalign.data.files.ids import id_texts
from dkalign.data.labels import is_missing
from dkalign.data.outputs.predictions import results_of
from dkalign.diagnostics.changes import words_in
from dkalign.diagnostics.scoring.tally import Tally
from dkalign.errors import muting, warn
from dkalign.linalg.arrays import Array, n_bytes
from dkalign.streaming import gathering, joining
from dkalign.streaming.deliveries import Delivery
from dkalign.streaming.joining import JoinedLabels, Window, labelled
from dkalign.streaming.log import Entry
from dkalign.streaming.monitoring import Monitor, taken
from dkalign.streaming.options import BatchOptions
from dkalign.streaming.outputs import write_rejects, write_results
from dkalign.streaming.reading.reader import Reader
from dkalign.streaming.reading.rejects import Rejects
from dkalign.streaming.scores import coded, codes_of, has_classes, score_fields, tally_of
from dkalign.streaming.state import Gathered, StreamState

_OWN_TOPIC = "novel_share"  # `adapt` tells of the rows that it keeps, and a stream of the batch.

Outcome = tuple[StreamState, Entry, JoinedLabels | None, Tally | None]
"""With the rows that met their labels, and a tally of them if these are only a sample."""


class Steps:
    """A step leaves the state that it is given as it was, so one that fails leaves no trace."""

    def __init__(self, frozen: Any, options: BatchOptions) -> None:
        self._frozen, self._options, self._window = frozen, options, Window()
        self.reader = Reader(frozen, options)

    def window(self, state: StreamState) -> Window:
        self._window.follow(state.unjoined)
        return self._window

    def step(
        self, state: StreamState, delivery: Delivery, draft: Callable[[str], str]
    ) -> tuple[StreamState, Entry]:
        """Once labels have come, the entry leads with what they have shown."""
        rejects, scores = Rejects(), {}
        if delivery.kind == "labels":
            state, entry, pairs, tally = self._labels(state, delivery, rejects)
        else:
            output = draft(f"{delivery.name}.{self._options.format}")
            state, entry, pairs, tally = self._batch(state, delivery, rejects, output)
        write_rejects(draft, delivery, rejects)
        if pairs is not None and len(pairs.labels):
            tally = tally or tally_of(has_classes(self._frozen), pairs.predictions, pairs.labels)
            state = replace(state, tally=state.tally + tally if state.tally else tally)
            state, scores = self._learnt(state, pairs), score_fields(self._frozen, tally)
        if state.tally:
            scores = score_fields(self._frozen, state.tally, "overall_", bool(scores)) | scores
        return state, scores | entry | {"rejected": len(rejects)}

    def _batch(
        self, state: StreamState, delivery: Delivery, rejects: Rejects, output: str
    ) -> Outcome:
        """Measure drift, adapt to the rows, predict them, and only then look at their labels."""
        options = self._options
        with self._reading(delivery, rejects) as batch:
            words = cache(partial(words_in, delivery.data, encoding_of(self._frozen), options))
            named = gathering.with_names(self._frozen, batch)
            monitor = Monitor(state.model, named, words)
            if options.adapt is not False and len(batch):
                with muting(_OWN_TOPIC):
                    state = gathering.with_rows(state, named, self._frozen, options)
            # Rows without a name are those of the target that is being followed.
            how = (named, False) if options.adapt else (batch, options.adapt)
            with muting(_OWN_TOPIC):
                model, met, _ = state.model._meeting(*how)
            results = results_of(model, met, proba=options.proba)
            write_results(output, results, named, rejects, options)
            entry = {"rows": len(batch), **monitor.entry(model, met.codes)}

            late = options.late_labels
            if options.target_label and batch.labels is None and not late:
                warn(f"There is no column {options.target_label!r}, so no row has a label.")
            if not len(batch) or not (late or batch.labels is not None):
                return state, entry, None, None
            both = [results.columns["prediction"]] * 2
            if state.model is not self._frozen:
                both[1] = results_of(*self._frozen._meeting(named, False)[:2]).columns["prediction"]
            positions, is_sample = _within_window(batch, everything=late)
            if not len(positions):
                return state, entry, None, None
            found = self._rows_at(named, both, positions)
            if not late:
                tally = self._tally_of_all(batch, both) if is_sample else None
                return state, entry, labelled(found), tally
            ids = _ids(delivery.name, batch, positions, rejects)
        unjoined, pairs = self.window(state).join_rows(ids, found)
        return replace(state, unjoined=unjoined), entry, pairs, None

    def _labels(self, state: StreamState, delivery: Delivery, rejects: Rejects) -> Outcome:
        ids, labels = self.reader.labels(delivery, rejects)
        count = len(ids) + len(rejects)  # Joining may set more aside.
        unjoined, pairs, early = self.window(state).join_labels(
            id_texts(ids), coded(self._frozen, labels), rejects
        )
        entry = {"labels": count - len(rejects), "unmatched": early}
        return replace(state, unjoined=unjoined), entry, pairs, None

    @contextmanager
    def _reading(self, delivery: Delivery, rejects: Rejects) -> Iterator[Batch]:
        with self.reader.batch(delivery, rejects) as batch:
            if 0 < len(batch) < gathering.LARGE_BATCH:
                # These rows may be kept, and their owner may reuse the buffer or delete the file.
                every = np.arange(len(batch))
                X, ids, names = (taken(p, every) for p in (batch.X, batch.ids, batch.sample_domain))
                batch = replace(batch, X=X, ids=ids, sample_domain=names)
            with nullcontext() if isinstance(batch.X, Rows) else locally():
                yield batch

    def _rows_at(self, batch: Batch, predicted: list[Any], positions: Array) -> JoinedLabels:
        labels = np.full(len(positions), np.nan)
        if batch.labels is not None:
            labels = coded(self._frozen, taken(batch.labels, positions))
        both = np.column_stack([coded(self._frozen, taken(each, positions)) for each in predicted])
        rows, domains = taken(batch.X, positions), taken(batch.sample_domain, positions)
        return JoinedLabels(rows, both, labels, domains)

    def _tally_of_all(self, batch: Batch, predicted: list[Any]) -> Tally:
        tally = partial(_block_tally, getattr(self._frozen, "classes_", None))
        return run("scoring", Reduction(tally, add, *map(as_rows, (*predicted, batch.labels))))[0]

    def _learnt(self, state: StreamState, pairs: JoinedLabels) -> StreamState:
        if not self._options.adapt:
            return state
        given = Gathered(pairs.rows, pairs.labels, pairs.domains)
        with locally(), muting(_OWN_TOPIC):
            return gathering.with_labels(state, given, self._options.half_life)


def _ids(name: str, batch: Batch, positions: Array, rejects: Rejects) -> list[str]:
    """A row that has none is named after its file."""
    own = [""] * len(positions) if batch.ids is None else id_texts(taken(batch.ids, positions))
    numbers = (rejects.origins(positions) + 1).tolist()
    return [id or f"{name}:{number}" for id, number in zip(own, numbers, strict=True)]


def _block_tally(classes: Array | None, _start: int, *blocks: Array) -> Tally:
    *predicted, labels = (codes_of(classes, block) for block in blocks)
    given = ~np.isnan(labels)
    return tally_of(classes is not None, np.column_stack(predicted)[given], labels[given])


def _within_window(batch: Batch, everything: bool) -> tuple[Array, bool]:
    """Positions of the labelled rows, or of all; and whether they are only an even spread."""
    positions = None if everything else _labelled_positions(batch.labels)
    count = len(batch) if positions is None else len(positions)
    row_bytes = batch.X.row_bytes if isinstance(batch.X, Rows) else n_bytes(batch.X) / len(batch)
    room = max(min(joining.WINDOW_ROWS, int(joining.WINDOW_BYTES / max(row_bytes, 1))), 1)
    if everything and count > room:
        warn(f"Labels are taken for {room:,} of these {count:,} rows, evenly spread.")
    chosen = np.arange(min(count, room)) * max(count, room) // room
    return chosen if positions is None else positions[chosen], count > room


def _labelled_positions(labels: Any) -> Array:
    if not isinstance(labels, Rows):
        return _labelled_in_block(0, labels)[0]
    return np.concatenate(run("finding labels", Reduction(_labelled_in_block, add, labels))[0])


def _labelled_in_block(start: int, labels: Array) -> list[Array]:
    return [start + np.flatnonzero(~is_missing(labels))]
