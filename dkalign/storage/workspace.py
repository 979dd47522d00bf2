"""Where files are parsed: in this process when they are small, otherwise on the workers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

from dkalign.blocks.engine import Graph, add_task, locally, share, unique_name
from dkalign.blocks.passes import Stage, add_merge_tree, run_stage
from dkalign.blocks.plan import MAX_TASKS
from dkalign.blocks.scratch import Scratch, TemporaryFolder
from dkalign.linalg.arrays import spans
from dkalign.storage.atomic import check_output
from dkalign.storage.locations import Location, absolute

SMALL_BYTES = 16 * 2**20
"""Inputs up to this size are read into memory."""
PIECE_BYTES = 8 * 2**20
"""Larger ones are parsed in pieces of about this size."""
_FEW = 3  # So many items in memory need neither a task graph nor a display of progress.


@dataclass(frozen=True)
class Workspace:
    """With a `folder`, the workers parse into it. Without, this process parses into memory."""

    folder: TemporaryFolder | None
    piece_bytes: int

    @classmethod
    def for_size(cls, size: float, scratch: Scratch) -> Workspace:
        return cls(None if is_small(size) else scratch.shared, PIECE_BYTES)

    def map(self, name: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return list(self.reduce(name, lambda item: [function(item)], add, items)) if items else []

    def reduce(
        self, name: str, function: Callable[..., Any], merge: Callable[..., Any], items: Sequence
    ) -> Any:
        """`function` of each item, merged in order."""
        if self.folder is None and len(items) <= _FEW:
            return _fold(items, (function, merge))
        groups = [items[part] for part in spans(len(items), -(-len(items) // MAX_TASKS))]

        def build() -> tuple[Graph, list[Any], list[Any]]:
            graph: Graph = {}
            prefix, work = unique_name(name), share(graph, (function, merge))
            keys = [
                add_task(graph, (prefix, index), partial(_fold, group), work).key
                for index, group in enumerate(groups)
            ]
            return graph, [add_merge_tree(graph, keys, merge)], keys

        with nullcontext() if self.folder else locally():
            return run_stage(Stage(name, len(groups), None, writes=True), build)[0]


def check_scratch(location: Location | None) -> None:
    """Refuse a folder that cannot be written, even if this input is too small to need it."""
    if location is not None:
        check_output(f"{absolute(location)}/scratch.zarr", "store", overwrite=True)


def is_small(size: float) -> bool:
    return size <= SMALL_BYTES


def _fold(items: Sequence[Any], work: tuple[Callable[..., Any], Callable[..., Any]]) -> Any:
    function, merge = work
    return reduce(merge, map(function, items))
