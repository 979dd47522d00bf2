"""The first pass over a domain: its column moments and its samples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from dkalign.blocks.passes import Reduction, collect, pick, run, take
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import constant
from dkalign.core.samples import Sample, first_in_strata, quotas
from dkalign.core.tasks import Task
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block, stack, unit_rows
from dkalign.linalg.draws import draw_indices, row_uniforms
from dkalign.linalg.moments import Moments, UsedMoments

SAMPLE_ROWS = 10_000

_SAMPLE_BYTES = 2**26
_MIN_SAMPLE_ROWS = 64
Strata = Callable[[Array], Array]


@dataclass(frozen=True)
class Table:
    """Validated rows as the user gave them, with any encoded labels and weights.

    They come from the `domains` with these codes, `counts` rows from each. If there are several,
    `codes` has each row's. Rows with equal `units` may not be independent.
    """

    name: str
    rows: Rows
    domains: Array
    labels: Rows | None = None
    weights: Rows | None = None
    codes: Rows | None = None
    counts: Array | None = None
    units: Rows | None = None

    @property
    def capacity(self) -> int:
        """How many rows a sample holds unless the user says otherwise."""
        return min(SAMPLE_ROWS, self.most_rows)

    @property
    def most_rows(self) -> int:
        return max(int(_SAMPLE_BYTES / max(self.rows.row_bytes, 1)), _MIN_SAMPLE_ROWS)

    @property
    def row_codes(self) -> Rows:
        return constant(len(self.rows), self.domains[0]) if self.codes is None else self.codes


@dataclass(frozen=True)
class Survey:
    """`columns` are the moments after scaling to unit rows, if that was asked. Samples are raw."""

    columns: Moments | None
    sample: Sample
    labelled: Sample | None


def survey(
    tables: Sequence[Table], task: Task | None, unit: bool, at_least: int, seed: int
) -> list[Survey]:
    """In one pass. The last table is the target. Samples hold `at_least` rows if they can."""
    draws, reductions = [], []
    for table in tables:
        capacity, count = max(table.capacity, at_least), len(table.rows)
        uniform = draw_indices(count, capacity, seed, table.name)
        drawn = [
            Sample(None, np.full(len(uniform), count / len(uniform)), uniform),
            None if task is None else _labelled(table, task, capacity, seed),
        ]
        wanted = reduce(np.union1d, [each.positions for each in drawn if each is not None])
        draws.append((drawn, wanted))
        function = partial(_survey_block, wanted, unit)
        reductions.append(Reduction(function, _merge, table.rows, table.row_codes))
    surveys = []
    for table, (drawn, wanted), (columns, rows, codes) in zip(
        tables, draws, run("survey", *reductions), strict=True
    ):
        filled = partial(_filled, stack(rows), stack(codes), wanted)
        sample, labelled = (each and filled(each) for each in drawn)
        assert sample is not None
        surveys.append(
            Survey(columns and columns.whole, sample, labelled and _weighted(labelled, table))
        )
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


def _filled(rows: Block, codes: Array, held: Array, drawn: Sample) -> Sample:
    at = np.searchsorted(held, drawn.positions)
    return replace(drawn, rows=rows if len(at) == len(held) else rows[at], domains=codes[at])


def _survey_block(wanted: Array, unit: bool, start: int, block: Block, codes: Array) -> Any:
    columns = None if block.dtype == object else UsedMoments.of(unit_rows(block) if unit else block)
    return columns, pick(wanted, start, block), pick(wanted, start, codes)


def _merge(first: Any, second: Any) -> Any:
    return first[0] and first[0].merge(second[0]), first[1] + second[1], first[2] + second[2]


def _labelled(table: Table, task: Task, capacity: int, seed: int) -> Sample | None:
    """The draw of a sample of the rows that have labels, stratified by class."""
    if table.labels is None:
        return None
    name = f"{table.name} labels"
    if len(table.labels) <= capacity:
        labels = collect(name, table.labels)
        at = np.flatnonzero(task.strata(labels) >= 0)
        return Sample(None, np.ones(len(at)), at, labels[at]) if len(at) else None
    (counts,) = run(name, Reduction(partial(_count_strata, task), add, table.labels))
    if not counts.any():
        return None
    return _stratified(name, table.labels, task.strata, counts, quotas(counts, capacity), seed)


def _stratified(
    name: str, values: Rows, strata_of: Strata, counts: Array, places: Array, seed: int
) -> Sample:
    # The rows with the smallest keys are taken. So many lie under this bar, all but surely.
    bars = (places > 0) * (places + 6 * np.sqrt(places) + 16) / np.maximum(counts, 1)
    (found,) = run(name, Reduction(partial(_under_bars, strata_of, bars, seed), add, values))
    positions, keys, labels = (np.concatenate(parts) for parts in zip(*found, strict=True))
    chosen = first_in_strata(strata_of(labels), keys, places)
    strata = strata_of(labels[chosen])
    weights = counts[strata] / np.bincount(strata)[strata]
    return Sample(None, weights, positions[chosen], labels[chosen])


def _count_strata(task: Task, _start: int, labels: Array) -> Array:
    return np.bincount(task.strata(labels) + 1, minlength=task.n_strata + 1)[1:]


def _under_bars(
    strata_of: Strata, bars: Array, seed: int, start: int, labels: Array
) -> list[tuple[Array, Array, Array]]:
    strata, keys = strata_of(labels), row_uniforms(start, len(labels), seed, "labelled")
    under = np.flatnonzero((strata >= 0) & (keys < bars[strata]))
    return [(start + under, keys[under], labels[under])]
