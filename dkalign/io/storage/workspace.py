"""Where files are parsed: in this process when they are small, otherwise on the workers."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

from dkalign.blocks.engine import Graph, active_client, add_task, share, unique_name
from dkalign.blocks.passes import Stage, add_merge_tree, run_stage
from dkalign.blocks.plan import MAX_TASKS
from dkalign.blocks.scratch import scratch_root
from dkalign.errors import InputError
from dkalign.io.storage.atomic import check_output, staging
from dkalign.io.storage.locations import Location, absolute, filesystem, is_url, reaching
from dkalign.linalg.arrays import spans

SMALL_BYTES = 16 * 2**20
"""Inputs up to this size are read into memory, with no task graph."""
PIECE_BYTES = 8 * 2**20
"""Larger ones are parsed in pieces of about this size."""
_FOLDER_NAME = "dkalign-scratch"


@dataclass(frozen=True)
class Workspace:
    """A folder for one input's temporary files. If not `parallel`, only this process sees it."""

    folder: str
    parallel: bool
    piece_bytes: int

    def map(self, name: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return list(self.reduce(name, lambda item: [function(item)], add, items)) if items else []

    def reduce(
        self,
        name: str,
        function: Callable[[Any], Any],
        merge: Callable[[Any, Any], Any],
        items: Sequence[Any],
    ) -> Any:
        """`function` of each item, merged in order."""
        if not self.parallel:
            return _fold((function, merge), items)
        groups = [items[part] for part in spans(len(items), -(-len(items) // MAX_TASKS))]

        def build() -> tuple[Graph, list[Any], list[Any]]:
            graph: Graph = {}
            prefix, work = unique_name(name), share(graph, (function, merge))
            keys = [
                add_task(graph, (prefix, index), _fold, work, _Items(group)).key
                for index, group in enumerate(groups)
            ]
            return graph, [add_merge_tree(graph, keys, merge)], keys

        return run_stage(Stage(name, len(groups), None, writes=True), build)[0]


class Scratch:
    """Temporary folders, made when first needed and deleted when `stack` closes."""

    def __init__(self, stack: ExitStack, location: Location | None, beside: str | None) -> None:
        self._stack, self._location, self._beside = stack, location, beside

    def workspace(self, size: float) -> Workspace:
        """A new workspace for an input of `size` bytes."""
        parallel = not is_small(size)
        folder = self.shared if parallel else self._private
        return Workspace(f"{folder}/{secrets.token_hex(4)}", parallel, PIECE_BYTES)

    @cached_property
    def shared(self) -> str:
        """A folder that this process and every worker can write."""
        if self._location is not None:
            folder = self._new_folder(absolute(self._location))
        else:
            folder = self._private
            if self._beside is not None and _cut_off(folder):
                folder = self._new_folder(os.path.dirname(absolute(self._beside)))
        if workers := _cut_off(folder):
            raise InputError(
                f"Worker {workers[0]} cannot write to {os.path.dirname(folder)}, where temporary "
                "data is kept. Name a folder or URL that all machines share with --scratch "
                "(scratch= in Python)."
            )
        return folder

    @cached_property
    def _private(self) -> str:
        return self._new_folder(absolute(scratch_root()), mode=0o700)

    def _new_folder(self, parent: str, mode: int = 0o777) -> str:
        folder = self._stack.enter_context(staging(f"{parent}/{_FOLDER_NAME}"))
        with reaching(parent):
            if not is_url(folder):
                os.mkdir(folder, mode)
            system, path = filesystem(folder)
            system.pipe_file(f"{path}/marker", b"")
        return folder


@contextmanager
def scratch_space(location: Location | None = None, beside: str | None = None) -> Iterator[Scratch]:
    """Use `location`; else the system's folder; else, if workers lack it, that of `beside`."""
    with ExitStack() as stack:
        yield Scratch(stack, location, beside)


def check_scratch(location: Location | None) -> None:
    """Refuse a folder that cannot be written, even if this input is too small to need it."""
    if location is not None:
        check_output(f"{absolute(location)}/{_FOLDER_NAME}", "store", overwrite=False)


def is_small(size: float) -> bool:
    return size <= SMALL_BYTES


class _Items:
    """Keeps Dask from looking for keys among a task's items."""

    def __init__(self, items: Sequence[Any]) -> None:
        self._items = items

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)


def _fold(work: tuple[Callable[..., Any], Callable[..., Any]], items: Any) -> Any:
    function, merge = work
    return reduce(merge, map(function, items))


def _cut_off(folder: str) -> list[str]:
    client = active_client()
    answers = client.run(_is_writable, folder, on_error="ignore") if client else {}
    return sorted(worker for worker, writable in answers.items() if not writable)


def _is_writable(folder: str) -> bool:
    try:
        with reaching(folder):
            system, path = filesystem(folder)
            return system.exists(f"{path}/marker") and (is_url(folder) or os.access(path, os.W_OK))
    except InputError:
        return False
