"""The first pass over a domain: its column moments and its samples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from dkalign.alignment.core.samples import Sample, first_in_strata, quotas
from dkalign.alignment.core.tasks import Task
from dkalign.blocks.passes import Reduction, collect, pick, run, take
from dkalign.blocks.rows import Rows
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block, stack, unit_rows
from dkalign.linalg.draws import draw_indices, row_uniforms
from dkalign.linalg.moments import Moments, column_moments

SAMPLE_ROWS = 10_000
_SAMPLE_BYTES = 2**26
_MIN_SAMPLE_ROWS = 64


@dataclass(frozen=True)
class Table:
    """A domain as the user gave it: validated rows, and any encoded labels and weights."""

    name: str
    rows: Rows
    labels: Rows | None = None
    weights: Rows | None = None

    @property
    def capacity(self) -> int:
        """How many rows a sample holds unless the user says otherwise."""
        fitting = int(_SAMPLE_BYTES / max(self.rows.row_bytes, 1))
        return max(min(SAMPLE_ROWS, fitting), _MIN_SAMPLE_ROWS)


@dataclass(frozen=True)
class Survey:
    """`columns` are the moments after scaling to unit rows, if that was asked. Samples are raw."""

    columns: Moments | None
    sample: Sample
    labelled: Sample | None


def survey(
    tables: Sequence[Table], task: Task | None, unit: bool, at_least: int, seed: int
) -> list[Survey]:
    """Survey the tables in one pass. Samples hold `at_least` rows where there are so many."""
    draws, reductions = [], []
    for table in tables:
        capacity = max(table.capacity, at_least)
        uniform = draw_indices(len(table.rows), capacity, seed, table.name)
        labelled = None if task is None else _labelled_positions(table, task, capacity, seed)
        wanted = uniform if labelled is None else np.union1d(uniform, labelled[0])
        draws.append((uniform, labelled, wanted))
        reductions.append(Reduction(partial(_survey_block, wanted, unit), _merge, table.rows))
    surveys = []
    for table, (uniform, labelled, wanted), (columns, parts) in zip(
        tables, draws, run("survey", *reductions), strict=True
    ):
        rows = partial(_rows_at, stack(parts), wanted)
        sample = Sample(
            rows(uniform), np.full(len(uniform), len(table.rows) / len(uniform)), uniform
        )
        if labelled is None:
            surveys.append(Survey(columns, sample, None))
        else:
            positions, weights, labels = labelled
            found = Sample(rows(positions), weights, positions, labels)
            surveys.append(Survey(columns, sample, _weighted(found, table)))
    return surveys


def _weighted(sample: Sample, table: Table) -> Sample:
    """The sample under the user's weights, less the rows that weigh nothing."""
    if table.weights is None:
        return sample
    weights = sample.weights * take(f"{table.name} weights", table.weights, sample.positions)
    if not weights.any():
        raise InputError(
            f"The weights are zero for all {len(sample):,} rows sampled from the {table.name}. "
            "Give more rows a weight above zero, or drop those that have none."
        )
    return replace(sample, weights=weights)[np.flatnonzero(weights)]


def _rows_at(picked: Block, held: Array, positions: Array) -> Block:
    return picked if len(positions) == len(held) else picked[np.searchsorted(held, positions)]


def _survey_block(wanted: Array, unit: bool, start: int, block: Block) -> tuple[Any, list[Block]]:
    columns = None if block.dtype == object else column_moments(unit_rows(block) if unit else block)
    return columns, pick(wanted, start, block)


def _merge(first: Any, second: Any) -> tuple[Any, list[Block]]:
    return first[0] and first[0].merge(second[0]), first[1] + second[1]


def _labelled_positions(
    table: Table, task: Task, capacity: int, seed: int
) -> tuple[Array, Array, Array] | None:
    """Positions, weights and labels of a stratified sample of the rows that have labels."""
    if table.labels is None:
        return None
    name = f"{table.name} labels"
    if len(table.labels) <= capacity:
        labels = collect(name, table.labels)
        positions = np.flatnonzero(task.strata(labels) >= 0)
        return (positions, np.ones(len(positions)), labels[positions]) if len(positions) else None
    (counts,) = run(name, Reduction(partial(_count_strata, task), add, table.labels))
    if not counts.any():
        return None
    places = quotas(counts, capacity)
    # The rows with the smallest keys are taken. So many lie under this bar, all but surely.
    bars = (places + 6 * np.sqrt(places) + 16) / np.maximum(counts, 1)
    (found,) = run(name, Reduction(partial(_under_bars, task, bars, seed), add, table.labels))
    positions, keys, labels = (np.concatenate(parts) for parts in zip(*found, strict=True))
    chosen = first_in_strata(task.strata(labels), keys, places)
    strata = task.strata(labels[chosen])
    return positions[chosen], counts[strata] / np.bincount(strata)[strata], labels[chosen]


def _count_strata(task: Task, _start: int, labels: Array) -> Array:
    return np.bincount(task.strata(labels) + 1, minlength=task.n_strata + 1)[1:]


def _under_bars(
    task: Task, bars: Array, seed: int, start: int, labels: Array
) -> list[tuple[Array, Array, Array]]:
    strata, keys = task.strata(labels), row_uniforms(start, len(labels), seed, "labelled")
    under = np.flatnonzero((strata >= 0) & (keys < bars[strata]))
    return [(start + under, keys[under], labels[under])]
