"""Keep computed rows for repeated passes: in memory if they are few, else on shared storage."""

from __future__ import annotations

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np
from dask.task_spec import TaskRef
from fsspec.core import url_to_fs

from dkalign.blocks.engine import Graph, active_client, add_task, unique_name
from dkalign.blocks.fused import add_block_tasks
from dkalign.blocks.passes import Reduction, Stage, collect, run, run_stage
from dkalign.blocks.plan import Plan
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.linalg.arrays import Array

_FEW_BYTES = 2**25
_folder: ContextVar[str | None] = ContextVar("scratch_folder", default=None)


@contextmanager
def scratch_folder(path: Any) -> Iterator[None]:
    """Put temporary data under `path`, a folder or URL that every worker can reach."""
    token = _folder.set(None if path is None else str(path))
    try:
        yield
    finally:
        _folder.reset(token)


def scratch_root() -> str:
    """The folder in force: `scratch_folder`'s, Dask's `temporary-directory`, or the system's."""
    import dask

    return _folder.get() or dask.config.get("temporary-directory", None) or tempfile.gettempdir()


@contextmanager
def stored(name: str, rows: Rows) -> Iterator[Rows | None]:
    """Dense `rows`, computed once. None if there is neither shared storage nor room in memory."""
    size = len(rows) * rows.dtype.itemsize * float(np.prod(rows.tail))
    client = active_client()
    if size <= _FEW_BYTES:
        yield _persisted(name, rows) if client else as_rows(collect(name, rows))
        return
    with _shared_folder(client) as folder:
        if folder is not None:
            yield _written(name, rows, folder)
            return
    plan = Plan.current()
    if size > plan.threads * plan.task_bytes / 2:
        yield None
    else:
        yield _persisted(name, rows) if client else as_rows(collect(name, rows))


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
            add_task(graph, (f"count-{prefix}", key[1]), len, TaskRef(key)).key for key in keys
        ]
        return graph, counted, counted

    lengths = run_stage(Stage(name, len(keys), rows.steps, writes=True), build)
    return Rows.of([TaskRef(key) for key in keys], lengths, rows.tail, rows.dtype, graph=futures)


@dataclass(frozen=True)
class _Folder:
    filesystem: Any
    path: str

    def file(self, name: object) -> str:
        return f"{self.path}/{name}"


@contextmanager
def _shared_folder(client: Any) -> Iterator[_Folder | None]:
    filesystem, root = url_to_fs(scratch_root())
    folder = _Folder(filesystem, f"{root.rstrip('/')}/dkalign-{uuid.uuid4().hex}")
    try:
        filesystem.makedirs(folder.path, exist_ok=True)
        filesystem.pipe_file(folder.file("probe"), b"")
        seen = client is None or all(client.run(_sees, folder, on_error="ignore").values())
        yield folder if seen else None
    finally:
        with suppress(OSError):
            filesystem.rm(folder.path, recursive=True)


def _sees(folder: _Folder) -> bool:
    return bool(folder.filesystem.exists(folder.file("probe")))


def _written(name: str, rows: Rows, folder: _Folder) -> Rows:
    run(name, Reduction(partial(_write, folder), add, rows), writes=True)
    files = [_BlockFile(folder, start, rows.tail, rows.dtype) for start, _ in rows.blocks]
    return Rows.of(files, np.diff(rows.bounds).tolist(), rows.tail, rows.dtype)


def _write(folder: _Folder, start: int, block: Array) -> int:
    # A file a block: no two tasks share one, and a repeated task writes the same bytes.
    folder.filesystem.pipe_file(folder.file(start), block.tobytes())
    return len(block)


@dataclass(frozen=True)
class _BlockFile:
    folder: _Folder
    name: int
    tail: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice) -> Array:
        size = self.dtype.itemsize * int(np.prod(self.tail))
        path = self.folder.file(self.name)
        raw = self.folder.filesystem.cat_file(path, rows.start * size, rows.stop * size)
        return np.frombuffer(raw, self.dtype).reshape(rows.stop - rows.start, *self.tail)


def _unchanged(_start: int, block: Array) -> Array:
    return block
