"""AnnData objects as rows. anndata is imported by whoever has one, and never before."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from dkalign.errors import InputError
from dkalign.formats.arrays.backed import stored_length, stored_rows
from dkalign.linalg.arrays import Array

_NAMES_GENES = re.compile(
    r"(?i)((gene|feature|ensembl)[_. ]?)+(id|name|symbol|short_name)?s?|(hgnc_)?symbols?"
)


def is_anndata(value: Any) -> bool:
    return "anndata" in sys.modules and isinstance(value, sys.modules["anndata"].AnnData)


def gene_names(index: Any) -> tuple[str, ...]:
    """Nothing for genes that anndata numbered because they were given no names."""
    names = tuple(map(str, list(index)))
    return () if all(name == str(at) for at, name in enumerate(names)) else names


def alias_columns(columns: Sequence[Any]) -> list[str]:
    """The columns of `var` that name the genes in another way, such as by id beside symbols."""
    return [name for name in columns if _NAMES_GENES.fullmatch(str(name))]


def spelled_like(
    known: Sequence[str], names: tuple[str, ...], aliases: Sequence[tuple[str, ...]]
) -> tuple[str, ...]:
    """The genes' own `names`, unless one of their `aliases` has far more of the `known` ones."""
    wanted = set(known)
    best = max(aliases, key=lambda alias: len(wanted.intersection(alias)), default=names)
    return best if len(wanted.intersection(best)) > 2 * len(wanted.intersection(names)) else names


def genes_of(cells: Any, layer: str | None = None, known: Sequence[str] = ()) -> tuple[str, ...]:
    """As symbols or as ids, whichever the `known` genes are."""
    var = (cells.raw if _is_raw(cells, layer) else cells).var
    aliases = [gene_names(var[name]) for name in alias_columns(var.columns)]
    return spelled_like(known, gene_names(var.index), aliases)


def matrix_of(cells: Any, place: str, layer: str | None = None) -> Any:
    """The matrix as it is. One on disk becomes lazy rows, under the object's own names."""
    raw = _is_raw(cells, layer)
    if layer is not None and layer in cells.layers:  # From anndata 0.13, None is X.
        return cells.layers[layer]
    if layer not in (None, "X") and not raw:
        raise InputError(f"The model reads the layer {layer!r}, which {place} lacks. Add it.")
    if cells.isbacked and (key := "raw/X" if raw else "X") in cells.file:
        rows, columns = _viewed(cells, "obs"), None if raw else _viewed(cells, "var")
        return stored_rows(cells.file[key], str(cells.filename), rows, columns)
    if cells.isbacked or (matrix := cells.raw.X if raw else cells.X) is None:
        raise InputError(f"There is no matrix X in {place}. Copy the layer that you want to X.")
    node = getattr(matrix, "group", matrix)  # As from anndata.io.sparse_dataset.
    on_disk = node is not matrix or hasattr(node, "file")
    return stored_rows(node, place, None, None) if on_disk else matrix


def _is_raw(cells: Any, layer: str | None) -> bool:
    return layer == "raw" and layer not in cells.layers and cells.raw is not None


def _viewed(cells: Any, axis: str) -> Array | None:
    """Which of the file's cells or genes a view shows; None for all. Their names may be new."""
    if not cells.is_view:
        return None
    every = np.arange(stored_length(cells.file[axis]))
    positions = every[getattr(cells, f"{axis}m").subset_idx]
    return None if np.array_equal(positions, every) else positions
