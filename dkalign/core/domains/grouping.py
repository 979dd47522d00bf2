"""Run a job on a bounded sample of each domain, on the workers, however many domains there are."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import add, getitem
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dkalign.blocks.engine import Graph, add_task, share, unique_name
from dkalign.blocks.passes import Reduction, Stage, run, run_stage
from dkalign.blocks.plan import MAX_TASKS, Plan
from dkalign.core.samples import Sample
from dkalign.core.survey import Table
from dkalign.core.tasks import Task
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import row_uniforms

Job = Callable[[int, Sample, Sample | None, Any], Any]
"""Takes a domain's code, its sample, its labelled rows, and what the caller gave for it."""

LABELLED_ROWS = 2048
_BUCKET_BYTES = 2**24
_BUCKET_DOMAINS = 64
_BUCKETS_PER_THREAD = 4
_MOST_BUCKETS = 100  # In one pass, where each has a task for each run of blocks.


def for_each_domain(
    name: str, table: Table, task: Task | None, most: int, seed: int, job: Job, given: Mapping
) -> dict[int, Any]:
    """The `job`'s result for each domain that is a key of `given`, from `most` of its rows.

    Blocks are split into buckets of domains, and each bucket is one task. Only results come back.
    """
    if not given:
        return {}
    plan, codes = Plan.current(), np.array(sorted(given))
    counts = np.zeros((2, table.domains.max() + 1))
    counts[0, table.domains] = table.counts
    if table.labels is not None and task is not None:
        tally = partial(_labelled_counts, task, counts.shape[1])
        (counts[1],) = run(
            f"{table.name} labels", Reduction(tally, add, table.labels, table.row_codes)
        )
    limits = np.array([[most], [LABELLED_ROWS]])
    sizes = np.minimum(counts, limits).sum(axis=0)[codes] * table.rows.row_bytes

    fewest = min(_BUCKETS_PER_THREAD * plan.threads, len(codes))
    count = max(
        fewest, min(len(codes) // _BUCKET_DOMAINS, _MOST_BUCKETS), int(sizes.sum() / _BUCKET_BYTES)
    )
    buckets = np.array_split(codes, min(count, len(codes)))
    # One pass holds the rows of all its buckets, so many go in several.
    room = int(plan.threads * plan.task_bytes / 4 * len(buckets) / max(sizes.sum(), 1))
    room, found = int(np.clip(room, 1, _MOST_BUCKETS)), dict[int, Any]()
    for first in range(0, len(buckets), room):
        draw = _Draw(task, counts, limits, buckets[first : first + room], seed)
        found |= _one_pass(name, table, draw, job, given, plan)
    return found


@dataclass(frozen=True)
class _Draw:
    """Keeps the rows with the smallest random keys: of all of a domain's, and of its labelled."""

    task: Task | None
    counts: Array
    limits: Array
    buckets: list[Array]
    seed: int

    def __call__(
        self, start: int, rows: Block, codes: Array, labels: Array | None = None
    ) -> list[list[Sample]]:
        """For each bucket, the block's rows that may be drawn, with their keys as weights."""
        keys = row_uniforms(start, len(codes), self.seed, "domains")
        # So many lie under this bar, all but surely.
        bars = (self.limits + 6 * np.sqrt(self.limits) + 16) / np.maximum(self.counts, 1)
        wanted = keys < bars[0, codes]
        if labels is not None and self.task is not None:
            wanted |= (self.task.strata(labels) >= 0) & (keys < bars[1, codes])
        block = Sample(rows, keys, start + np.arange(len(codes)), labels, codes)
        return [[block[np.flatnonzero(wanted & np.isin(codes, each))]] for each in self.buckets]

    def samples(self, own: Sample, code: int) -> tuple[Sample, Sample | None]:
        sample, labelled = self._first(replace(own, labels=None), 0, code), None
        if self.counts[1, code] and self.task is not None:
            labelled = self._first(own[np.flatnonzero(self.task.strata(own.y) >= 0)], 1, code)
        return sample, labelled

    def _first(self, rows: Sample, kind: int, code: int) -> Sample:
        rows = rows[np.sort(np.argsort(rows.weights)[: self.limits[kind, 0]])]
        return replace(rows, weights=np.full(len(rows), self.counts[kind, code] / len(rows)))


def _one_pass(
    name: str, table: Table, draw: _Draw, job: Job, given: Mapping, plan: Plan
) -> dict[int, Any]:
    labels = [] if table.labels is None else [table.labels]
    reduction = Reduction(draw, _joined, table.rows, table.row_codes, *labels)
    count = min(reduction.task_count(plan), MAX_TASKS // len(draw.buckets))
    parts = [{code: given[code] for code in each.tolist()} for each in draw.buckets]

    def build() -> tuple[Graph, list[Any], list[Any]]:
        graph: Graph = {}
        blocks, work = reduction.add_tasks(graph, name, count), share(graph, (job, draw))
        split, last, results = unique_name("split"), unique_name(name), []
        for at, part in enumerate(parts):
            pieces = [
                add_task(graph, (split, at, number), getitem, TaskRef(key), at)
                for number, key in enumerate(blocks)
            ]
            results.append(
                add_task(graph, (last, at), _bucket, work, share(graph, part), *pieces).key
            )
        return graph, results, [*blocks, *results]

    stage = Stage(name, count + len(parts), [reduction.inputs, job, parts])
    return {code: each for found in run_stage(stage, build) for code, each in found.items()}


def _bucket(work: tuple[Job, _Draw], given: Mapping, *pieces: list[Sample]) -> dict[int, Any]:
    (job, draw), rows = work, Sample.pooled([part for piece in pieces for part in piece])
    return {
        code: job(code, *draw.samples(rows.of_domain(code), code), own)
        for code, own in given.items()
    }


def _joined(first: list[list[Sample]], second: list[list[Sample]]) -> list[list[Sample]]:
    return list(map(add, first, second))


def _labelled_counts(task: Task, length: int, _start: int, labels: Array, codes: Array) -> Array:
    return np.bincount(codes[task.strata(labels) >= 0], minlength=length)
