"""Compute rows once, for the passes that follow."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from operator import add
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dkalign.blocks.engine import Graph, active_client, add_task, unique_name
from dkalign.blocks.fused import add_block_tasks
from dkalign.blocks.passes import Reduction, Stage, collect, run, run_stage
from dkalign.blocks.plan import Plan
from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import Scratch, TemporaryFolder, scratch_root
from dkalign.blocks.sources import as_rows
from dkalign.linalg.arrays import Block

_FEW_BYTES = 2**25


@contextmanager
def stored(name: str, rows: Rows) -> Iterator[Rows | None]:
    """`rows`, computed once. None if there is neither shared storage nor room in memory."""
    size = len(rows) * _row_bytes(rows)
    with Scratch() as scratch:
        if size > _FEW_BYTES and scratch.folder is not None:
            (files,) = run(name, Reduction(partial(_keep, scratch.folder), add, rows), writes=True)
            yield _like(rows, files, [file.shape[0] for file in files])
        elif size > _FEW_BYTES and size > (plan := Plan.current()).threads * plan.task_bytes / 2:
            yield None
        else:
            yield _persisted(name, rows) if active_client() else as_rows(collect(name, rows))


@contextmanager
def stored_if_room(name: str, rows: Rows) -> Iterator[Rows]:
    """For rows that are only quicker to read back than to compute: it must not fill a disk."""
    root = scratch_root()
    free = shutil.disk_usage(root).free if os.access(root, os.W_OK) else 0
    has_room = 2 * len(rows) * _row_bytes(rows) < free
    with stored(name, rows) if has_room else nullcontext() as kept:
        yield rows if kept is None else kept


def _row_bytes(rows: Rows) -> float:
    if rows.kind == "sparse":
        return rows.row_bytes
    return rows.dtype.itemsize * float(np.prod(rows.tail))


def _like(rows: Rows, sources: list[Any], lengths: list[int], graph: Graph | None = None) -> Rows:
    return Rows.of(sources, lengths, rows.tail, rows.dtype, rows.kind, _row_bytes(rows), graph)


def _keep(folder: TemporaryFolder, _start: int, block: Block) -> list[Any]:
    return [folder.keep(block)]


def _persisted(name: str, rows: Rows) -> Rows:
    prefix = unique_name(name)
    futures: Graph = {}
    keys = [(prefix, index) for index in range(len(rows.blocks))]

    def build() -> tuple[Graph, list[Any], list[Any]]:
        graph: Graph = {}
        add_block_tasks(graph, keys, _unchanged, [rows])
        futures.update(zip(keys, active_client().get(graph, keys, sync=False), strict=True))
        graph = dict(futures)
        counted = [
            add_task(graph, (f"count-{prefix}", key[1]), _count, TaskRef(key)).key for key in keys
        ]
        return graph, counted, counted

    lengths = run_stage(Stage(name, len(keys), rows.steps, writes=True), build)
    return _like(rows, [TaskRef(key) for key in keys], lengths, futures)


def _unchanged(_start: int, block: Block) -> Block:
    return block


def _count(block: Block) -> int:
    return int(block.shape[0])
