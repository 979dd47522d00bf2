"""Things that give a block for `source[start:stop]`, and rows made of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.fused import Read, plan_read
from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows, Step
from dkalign.errors import InputError, is_full
from dkalign.linalg.arrays import Array, Block, stack

RowData: TypeAlias = Array | sp.csr_array | Rows
"""A block in memory when the input is small, and lazy `Rows` when it is not."""


def joined(sources: Sequence[Any], lengths: Sequence[int], lazy: bool, *layout: Any) -> RowData:
    """Consecutive sources as one. `layout` is the rest of what `Rows.of` takes."""
    kept = [at for at, length in enumerate(lengths) if length] or [0]
    if lazy and any(lengths):
        return Rows.of([sources[at] for at in kept], [lengths[at] for at in kept], *layout)
    return stack([sources[at][0 : lengths[at]] for at in kept])


def mapped(data: RowData, function: Callable[[Block], Block], **changes: Any) -> RowData:
    """`function` of each block. `changes` are those of `Rows.map`."""
    return data.map(function, **changes) if isinstance(data, Rows) else function(data)


def reduced(name: str, function: Callable[..., Any], merge: Any, data: RowData) -> Any:
    """`function(start, block)` of each block, merged. Rows in memory need no pass."""
    if isinstance(data, Rows):
        return run(name, Reduction(function, merge, data))[0]
    return function(0, data)


def selected(data: RowData, chosen: Array) -> RowData:
    """The rows where `chosen` is true, which must be some. Lazy rows stay where they are."""
    if not isinstance(data, Rows):
        return data[np.flatnonzero(chosen)]
    assert not data.is_computed
    sources = [
        _Selected(plan_read(data, a, b, []), data.steps, np.packbits(chosen[a:b]), (count,))
        for a, b in data.blocks
        if (count := int(np.count_nonzero(chosen[a:b])))
    ]
    lengths = [source.chunks[0] for source in sources]
    return Rows.of(sources, lengths, data.tail, data.dtype, data.kind, data.row_bytes)


@dataclass(frozen=True)
class _Selected:
    """The rows of one block whose bits are set."""

    read: Read
    steps: Sequence[Step]
    bits: Array
    chunks: tuple[int]

    def __getitem__(self, rows: slice) -> Block:
        return self.read(self.steps, ())[np.flatnonzero(np.unpackbits(self.bits))[rows]]


@dataclass(frozen=True)
class Converted:
    """`function` of another source's blocks."""

    source: Any
    function: Callable[[Block], Block]

    @property
    def chunks(self) -> tuple[int, ...]:
        return getattr(self.source, "chunks", (1,))

    def __getitem__(self, rows: slice) -> Block:
        return self.function(self.source[rows])


@contextmanager
def refusing_damage(name: str, kind: str) -> Iterator[None]:
    """Report damage as bad input. Each format, codec and storage backend has its own errors."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError | MemoryError) or is_full(error):
            raise
        reason = str(error).strip().rstrip(".")[:200] or type(error).__name__
        raise InputError(
            f"{name} is damaged, truncated or is not {kind} ({reason}). Copy or write it again."
        ) from None
