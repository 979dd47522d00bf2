"""Dask frames, which are parsed where their partitions lie and never come to the client."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.task_spec import TaskRef
from dask.utils import key_split

from dkalign.blocks.engine import Graph, add_task, execute, leave_task_thread, share, unique_name
from dkalign.blocks.passes import Stage, add_merge_tree, run_stage
from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import TemporaryFolder
from dkalign.data.frames import is_dask
from dkalign.formats.batches import Cells, Piece, Request
from dkalign.formats.tables.frames import frame_cells
from dkalign.linalg.arrays import Block, spans
from dkalign.storage import workspace

_REORDERING = re.compile("shuffle|merge|join|p2p", re.IGNORECASE)
_FIRST_ROWS = 100
_SAMPLED_ROWS = 4096
_NAMES = "__names__"


def is_reordered(value: Any) -> bool:
    """After a merge or a shuffle, a partition's rows come in another order each time."""
    keys = value.optimize(fuse=False).__dask_graph__() if is_dask(value) else ()
    return any(_REORDERING.search(key_split(key)) for key in keys)


def computed_once(*values: Any) -> list[Any]:
    """Persist reordered frames and series together, or rows would get other rows' labels.

    They are not optimised, for Dask would then give each a shuffle of its own.
    """
    lazy = {at: value for at, value in enumerate(values) if is_dask(value)}
    if any(map(is_reordered, lazy.values())):
        import dask.dataframe as dd

        leave_task_thread()
        parts = [value.to_delayed(optimize_graph=False) for value in lazy.values()]
        for at, held in zip(list(lazy), dask.persist(*parts, optimize_graph=False), strict=True):
            lazy[at] = dd.from_delayed(held, dd.utils.make_meta(lazy[at]), verify_meta=False)
    return [lazy.get(at, value) for at, value in enumerate(values)]


def lazy_rows(value: Any, dtype: Any = None) -> Any:
    """`Rows` of a Dask frame or series, with a source a partition. Anything else stays as it is."""
    if not is_dask(value):
        return value
    dtypes = set(value.dtypes) if value.ndim == 2 else {value.dtype}
    if dtype is None:
        dtype = np.result_type(*(each if isinstance(each, np.dtype) else "O" for each in dtypes))
    space, tail = Partitions.of(value, "", None), (value.shape[1],) if value.ndim == 2 else ()
    graph, name = dict(space.graph), unique_name("length")
    keys = [add_task(graph, (name, at), len, TaskRef(key)).key for at, key in enumerate(space.keys)]
    layout = (tail, dtype, "object" if dtype.hasobject else "dense")
    return space.rows(partial(_values, dtype), execute(graph, keys, []), *layout)


def _values(dtype: Any, rows: Any) -> Block:
    return rows.to_numpy(dtype, **({"na_value": np.nan} if dtype.kind == "f" else {}))


def in_partitions(answers: Any, lengths: Sequence[int]) -> Any:
    """A Dask array in the chunks that the frame's `assign` needs."""
    import dask.array as da

    chunks = (tuple(lengths), *answers.chunks[1:])
    if not len(answers):
        return da.empty(answers.shape, dtype=answers.dtype, chunks=chunks)
    holding = _Holding(answers.__dask_graph__())
    return answers.rechunk(chunks).map_blocks(holding, name=unique_name("answers"), meta=answers)


class _Holding:
    """Keeps a graph's futures alive in the client, for `assign` optimises them out of it."""

    def __init__(self, graph: Any = None) -> None:
        self._graph = graph

    def __call__(self, block: Block) -> Block:
        return block

    def __reduce__(self) -> tuple[Any, ...]:
        return _Holding, ()


def sample_of(frame: Any, names: Any) -> tuple[Any, Any]:
    """Some rows of each partition, with their `names`, in this process."""
    count = -(-_SAMPLED_ROWS // frame.npartitions)
    if not is_dask(names):
        return frame.map_partitions(_spread, count).compute(), names
    rows = frame.assign(**{_NAMES: names}).map_partitions(_spread, count).compute()
    return rows.drop(columns=_NAMES), rows[_NAMES]


def _spread(rows: Any, count: int) -> Any:
    return rows.iloc[:: len(rows) // count + 1]


def by_partition(answer: Callable[..., Any], frame: Any, names: Any) -> Any:
    """`answer(rows, names)` as a Dask series or frame, which is computed with `frame` itself."""
    from dask.dataframe.utils import make_meta

    meta = _answered(make_meta(frame), make_meta(names) if is_dask(names) else names, answer)
    return frame.map_partitions(_answered, names, answer=dask.delayed(answer), meta=meta)


def _answered(rows: Any, names: Any, answer: Callable[..., Any]) -> Any:
    import pandas as pd

    found = answer(rows, names)
    if found.ndim == 1:
        return pd.Series(found, rows.index, object if found.dtype.kind in "OU" else None)
    return pd.DataFrame(found.reshape(len(found), math.prod(found.shape[1:])), rows.index)


@dataclass(frozen=True)
class Partitions(workspace.Workspace):
    """Where a Dask frame is parsed. Without a `folder`, each pass parses its rows again."""

    name: str
    graph: Graph
    keys: list[Any]

    @classmethod
    def of(cls, frame: Any, name: str, folder: TemporaryFolder | None) -> Partitions:
        leave_task_thread()
        frame = frame.simplify()  # Optimising would also join partitions, which answers must not.
        graph, keys = dict(frame.__dask_graph__()), frame.__dask_keys__()
        return cls(folder, workspace.PIECE_BYTES, name, graph, keys)

    @property
    def pieces(self) -> list[Piece]:
        return [Piece(self.piece_bytes, _Head(self, key)) for key in self.keys]

    def reduce(
        self, name: str, function: Callable[..., Any], merge: Callable[..., Any], items: Sequence
    ) -> Any:
        """Each item is a list of one piece, for which `function` gets the whole partition."""

        def build() -> tuple[Graph, list[Any], list[Any]]:
            graph, prefix = dict(self.graph), unique_name(name)
            work = share(graph, partial(_on_partition, function, self.name, self.piece_bytes))
            keys = [
                add_task(graph, (prefix, at), _call, work, TaskRef(piece.read.key)).key
                for at, (piece,) in enumerate(items)
            ]
            return graph, [add_merge_tree(graph, keys, merge)], keys

        return run_stage(Stage(name, len(items), None, writes=True), build)[0]

    def rows(self, parse: Callable[[Any], Block], lengths: Sequence[int], *layout: Any) -> Rows:
        """Rows of which each task parses just its own. `layout` is that of `Rows.of`."""
        graph, prefix = dict(self.graph), unique_name("partition")
        reader = partial(_Parsed, parse)
        sources = [
            add_task(graph, (prefix, at), reader, TaskRef(key)) for at, key in enumerate(self.keys)
        ]
        return Rows.of(sources, lengths, *layout, graph=graph)  # type: ignore[misc]


@dataclass(frozen=True)
class _Head:
    """What the client gets if it reads a partition itself: enough to see the columns."""

    space: Partitions
    key: Any

    def __call__(self, _request: Request) -> Iterator[Cells]:
        graph, head = dict(self.space.graph), unique_name("head")
        add_task(graph, head, _first_rows, TaskRef(self.key))
        yield frame_cells(execute(graph, [head], [])[0], self.space.name, ())


@dataclass(frozen=True)
class _Parsed:
    parse: Callable[[Any], Block]
    frame: Any

    def __getitem__(self, rows: slice) -> Block:
        return self.parse(self.frame.iloc[rows])

    def __sizeof__(self) -> int:
        return _size(self.frame)  # By which a worker knows what it holds.


def _size(frame: Any) -> int:
    return int(np.sum(frame.memory_usage()))


def _first_rows(frame: Any) -> Any:
    return frame.take(range(min(len(frame), _FIRST_ROWS)))


def _call(work: Callable[[Any], Any], frame: Any) -> Any:
    return work(frame)


def _on_partition(function: Callable[..., Any], name: str, size: int, frame: Any) -> Any:
    parts = [*spans(len(frame), max(len(frame) * size // max(_size(frame), 1), 1))] or [slice(0)]
    return function([Piece(0, lambda _: (frame_cells(frame.iloc[at], name, ()) for at in parts))])
