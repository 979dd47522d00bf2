"""What every reader of tables gives to the parser."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pyarrow as pa

from dkalign.errors import InputError
from dkalign.io.formats.limits import MAX_COLUMNS


@dataclass(frozen=True)
class Reading:
    """How to read text. `expected` are column names that help to find a header."""

    encoding: str | None = None
    decimal: str | None = None
    expected: tuple[str, ...] = ()


class Sheet(NamedTuple):
    """Consecutive rows. If `keyed`, rows name their own columns, and may leave out empty ones."""

    table: pa.Table
    decimal: str | None = "."
    keyed: bool = False


class Piece(Protocol):
    """One task's share of the file `name`."""

    @property
    def name(self) -> str: ...

    def sheets(self, notes: set[str]) -> Iterator[Sheet]:
        """Read the rows, adding to `notes` whatever the user should hear of."""


def check_width(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{name} has {count:,} columns, and a table may have {MAX_COLUMNS:,}. Store wide data "
            "as .npz, Zarr or svmlight."
        )


def text_table(documents: pa.Array, names: tuple[str, ...]) -> pa.Table:
    """Bare documents as the first of the text columns `names`; the others stay empty."""
    return pa.table([documents, *(pa.nulls(len(documents)) for _ in names[1:])], names=list(names))
