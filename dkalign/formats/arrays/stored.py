"""What every reader of arrays takes and gives, and the joining of several files."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dkalign.errors import InputError
from dkalign.formats.arrays.cells import spelled_like
from dkalign.formats.column_names import Header, MissingNameError, listed
from dkalign.formats.limits import MAX_SPARSE_COLUMNS
from dkalign.linalg.arrays import Block, n_bytes
from dkalign.storage.row_sources import Converted, RowData, joined
from dkalign.storage.workspace import is_small

USUAL_NAMES = {
    "X": ("X", "arr_0", "features", "data", "fea", "feas", "fts"),
    "y": ("y", "labels", "label", "arr_1", "gnd", "class"),
    "id": ("id", "ids"),
}

Members = Mapping[str, str | None]
"""The roles that are wanted beside "X", each with the name that the user gave, if any.

"layer" is no member of its own: it names the matrix that is read as "X".
"""


class Stored(NamedTuple):
    """A source of blocks, with what is known of it before any is read.

    `names` are the columns' own, and may repeat; they may be those of `genes`, which `aliases`
    name in other ways. `annotations` name what else the file says of each row. A `turned` source
    gives blocks of columns, until the input is opened.
    """

    source: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    size: int
    sparse: bool = False
    names: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()
    turned: bool = False
    genes: bool = False
    aliases: tuple[tuple[str, ...], ...] = ()

    def names_like(self, known: Sequence[str]) -> tuple[str, ...]:
        """Genes as symbols or as ids, whichever the `known` ones are."""
        return spelled_like(known, self.names, self.aliases)


def in_memory(block: Block) -> Stored:
    block = sp.csr_array(block) if sp.issparse(block) else block
    return Stored(block, block.shape, block.dtype, n_bytes(block), sp.issparse(block))


def checked(block: Block) -> Block:
    """SciPy's readers trust the indices in a file, and its products would run past the end."""
    if hasattr(block, "check_format"):
        block.check_format(full_check=True)
    return block


def find_members(header: Header, members: Members) -> dict[str, str]:
    """Which stored array plays each role: the one that the user named, or one of a usual name."""
    chosen = {}
    for role, given in members.items():
        if role != "layer":
            usual = (
                at for name in USUAL_NAMES.get(role, ()) if (at := header.find(name)) is not None
            )
            if (position := header.require(given) if given else next(usual, None)) is not None:
                chosen[role] = header.names[position]
    return chosen


def choose_members(names: list[str], place: str, members: Members) -> dict[str, str]:
    """`find_members`, and "X" too."""
    chosen = {"X": names[0]} if len(names) == 1 else {}
    chosen |= find_members(Header(names, place, "array"), {"X": members.get("layer"), **members})
    if "X" not in chosen:
        raise InputError(
            f"{place} must hold its rows under the name 'X'. It holds {listed(names)}."
        )
    return chosen


def missing_name(name: str, message: str) -> MissingNameError:
    error = MissingNameError(message)
    error.name = name
    return error


def join_files(name: str, files: Sequence[Mapping[str, Stored]]) -> dict[str, RowData]:
    """The members that every file has."""
    for members in files:
        _check(name, members, files[0]["X"])
    loaded = any(hasattr(members["X"].source, "astype") for members in files)
    lazy = not loaded and not is_small(sum(members["X"].size for members in files))
    roles = [role for role in files[0] if all(role in members for members in files)]
    return {role: _joined([members[role] for members in files], lazy) for role in roles}


def _check(name: str, members: Mapping[str, Stored], first: Stored) -> None:
    rows = members["X"]
    if len(rows.shape) not in (2, 3) or rows.dtype.kind not in "biuf" or 0 in rows.shape[1:]:
        raise InputError(
            f"{name} must hold a two-dimensional array of numbers, one row a sample, or "
            f"windows as rows x channels x time, but holds shape {rows.shape} of {rows.dtype}. "
            "Reshape or convert it."
        )
    if (width := rows.shape[1]) > MAX_SPARSE_COLUMNS:
        raise InputError(f"{name} has {width:,} columns; the limit is {MAX_SPARSE_COLUMNS:,}.")
    if len(rows.shape) == 3 and rows.shape[1:] != first.shape[1:]:
        raise InputError(
            f"The files of {name} differ in their windows' channels x time: {first.shape[1:]} and "
            f"{rows.shape[1:]}. Select those that agree."
        )
    if (rows.shape[1:], rows.sparse, rows.names) != (first.shape[1:], first.sparse, first.names):
        raise InputError(f"The files of {name} differ in their columns. Select those that agree.")
    for role, other in members.items():
        if other.shape[:1] != rows.shape[:1] or (role == "id" and len(other.shape) > 1):
            raise InputError(
                f"{name} has {rows.shape[0]:,} rows, but its {role!r} has shape {other.shape}. "
                "Give one for each row."
            )


def _joined(arrays: list[Stored], lazy: bool) -> RowData:
    lengths, dtype = [each.shape[0] for each in arrays], np.result_type(*(a.dtype for a in arrays))
    dtype = np.dtype(f"U{dtype.itemsize}") if dtype.kind == "S" else dtype
    cast = partial(_cast, dtype)
    sources = [a.source if a.dtype == dtype else Converted(a.source, cast) for a in arrays]
    kind = "sparse" if arrays[0].sparse else "object" if dtype.kind == "O" else "dense"
    row_bytes = sum(each.size for each in arrays) / max(sum(lengths), 1)
    return joined(sources, lengths, lazy, arrays[0].shape[1:], dtype, kind, row_bytes)


def _cast(dtype: np.dtype[Any], block: Block) -> Block:
    """Bytes, as HDF5 tools write strings, are UTF-8; `astype` alone would take them for ASCII."""
    text = block.dtype.kind == "S"
    return (np.strings.decode(block, "utf-8", "replace") if text else block).astype(dtype)
