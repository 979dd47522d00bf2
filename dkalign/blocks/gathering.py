"""A pass whose merged result stays on the workers, where further tasks use it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import TaskRef

from dkalign.blocks.engine import Graph, add_task, unique_name
from dkalign.blocks.fused import add_block_tasks
from dkalign.blocks.passes import Reduction, Stage, add_merge_tree, run_stage
from dkalign.blocks.plan import Plan


def run_on_merged(
    name: str, reductions: Sequence[Reduction], jobs: Sequence[Callable[[Any], Any]]
) -> list[Any]:
    """Each job's result for all of the reductions merged into one, which is never fetched."""
    plan = Plan.current()
    counts = [reduction.task_count(plan) for reduction in reductions]

    def build() -> tuple[Graph, list[Any], list[Any]]:
        graph: Graph = {}
        leaves = []
        for reduction, count in zip(reductions, counts, strict=True):
            prefix = unique_name(name)
            keys = [(prefix, index) for index in range(count)]
            add_block_tasks(graph, keys, reduction.function, reduction.rows, reduction.merge)
            leaves += keys
        merged = TaskRef(add_merge_tree(graph, leaves, reductions[0].merge))
        results = [add_task(graph, unique_name(name), job, merged).key for job in jobs]
        return graph, results, [*leaves, *results]

    inputs = [(each.function, [rows.steps for rows in each.rows]) for each in reductions]
    return run_stage(Stage(name, sum(counts) + len(jobs), [*inputs, *jobs]), build)
