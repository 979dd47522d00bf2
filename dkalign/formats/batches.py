"""What every reader of tables takes and gives: files become pieces, and a piece gives batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa

from dkalign.formats.options import FileOptions

OPENING_BYTES = 2**15
"""Opening a file takes about as long as parsing this much."""


@dataclass(frozen=True, kw_only=True)
class Reading(FileOptions):
    """How to read files. `expected` names help to find a header; bare documents fill `text`.

    The `assumed` options were not given but remembered, so a file may show otherwise.
    """

    header: bool = True
    expected: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    assumed: frozenset[str] = frozenset()

    @classmethod
    def of(cls, options: FileOptions, usual: Mapping[str, Any], **hints: Any) -> Self:
        """`usual` is how an earlier file of the same domain was read."""
        given = options.given(FileOptions)
        assumed = {name: value for name, value in usual.items() if name not in given}
        return cls(**given, **assumed, assumed=frozenset(assumed), **hints)

    def decimal_for(self, shown: str | None) -> str | None:
        """The decimal mark of a file whose cells show this one, or none."""
        return shown or self.decimal if "decimal" in self.assumed else self.decimal or shown


@dataclass(frozen=True)
class Request:
    """The `name_key`s of columns that must not be left out, and a place for warnings.

    The `coded` ones hold categories, and may come as Arrow's dictionaries if that is quicker.
    """

    wanted: frozenset[str] = frozenset()
    notes: set[str] = field(default_factory=set)
    coded: frozenset[str] = frozenset()


class Cells(NamedTuple):
    """A batch: consecutive rows of the `file`.

    If `keyed`, a column that it lacks is empty. `row_names` are the columns of a data frame's
    index. A format of sparse rows gives them as `matrix`, and only their labels as `table`.
    A workbook names the `sheet` that was read.
    """

    table: pa.Table
    file: str
    decimal: str | None = "."
    keyed: bool = False
    row_names: tuple[str, ...] = ()
    matrix: Any = None
    sheet: str | None = None


class Piece(NamedTuple):
    """A share of a file that a task can `read` for itself, at about the cost of `size` bytes."""

    size: int
    read: Callable[[Request], Iterator[Cells]]


def runs(items: Iterable[Any], size: Callable[[Any], float], limit: float) -> Iterator[list[Any]]:
    """Consecutive items, gathered for as long as their sizes stay within `limit`."""
    run: list[Any] = []
    filled = 0.0
    for item in items:
        if run and filled + size(item) > limit:
            yield run
            run, filled = [], 0
        run.append(item)
        filled += size(item)
    yield run


def text_table(documents: pa.Array, names: tuple[str, ...]) -> pa.Table:
    """Bare documents as the first of the text columns `names`; the others stay empty."""
    empty = [pa.nulls(len(documents)) for _ in names[1:]]
    return pa.table([documents, *empty], names=list(names or ["text"]))
