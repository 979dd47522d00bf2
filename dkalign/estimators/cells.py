"""AnnData objects as rows. anndata is imported by whoever has one, and never before."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from dkalign.errors import InputError
from dkalign.estimators.backed import stored_rows
from dkalign.linalg.arrays import Array


def is_anndata(value: Any) -> bool:
    return "anndata" in sys.modules and isinstance(value, sys.modules["anndata"].AnnData)


def gene_names(index: Any) -> tuple[str, ...]:
    """Nothing for genes that anndata numbered because they were given no names."""
    names = tuple(map(str, list(index)))
    return () if all(name == str(at) for at, name in enumerate(names)) else names


def genes_of(cells: Any, layer: str | None = None) -> tuple[str, ...]:
    return gene_names((cells.raw if _is_raw(cells, layer) else cells).var_names)


def matrix_of(cells: Any, place: str, layer: str | None = None) -> Any:
    """The matrix as it is. One on disk becomes lazy rows, under the object's own names."""
    raw = _is_raw(cells, layer)
    if layer in cells.layers:
        return cells.layers[layer]
    if layer not in (None, "X") and not raw:
        raise InputError(f"The model reads the layer {layer!r}, which {place} lacks. Add it.")
    if cells.isbacked and (key := "raw/X" if raw else "X") in cells.file:
        rows = _viewed(cells, "obs", place)
        columns = None if raw else _viewed(cells, "var", place)
        return stored_rows(cells.file[key], str(cells.filename), rows, columns)
    if cells.isbacked or (matrix := cells.raw.X if raw else cells.X) is None:
        raise InputError(f"There is no matrix X in {place}. Copy the layer that you want to X.")
    node = getattr(matrix, "group", matrix)  # As from anndata.io.sparse_dataset.
    on_disk = node is not matrix or hasattr(node, "file")
    return stored_rows(node, place, None, None) if on_disk else matrix


def _is_raw(cells: Any, layer: str | None) -> bool:
    return layer == "raw" and layer not in cells.layers and cells.raw is not None


def _viewed(cells: Any, axis: str, place: str) -> Array | None:
    """Which of the file's cells or genes a view shows; None for all. Only their names tell."""
    if not cells.is_view:
        return None
    import pandas as pd
    from anndata.io import read_elem

    table, shown = cells.file[axis], getattr(cells, f"{axis}_names")
    stored = pd.Index(read_elem(table[table.attrs["_index"]]))
    once = np.flatnonzero(~stored.duplicated(keep=False))
    found = stored[once].get_indexer(shown)
    positions = once[found[found >= 0]]
    # A few names may be new, as after var_names_make_unique, if all others are in their places.
    in_place = np.array_equal(positions, np.flatnonzero(found >= 0))
    if stored.equals(shown) or (in_place and len(shown) == len(stored) < 2 * len(positions)):
        return None
    if len(positions) < len(shown):
        raise InputError(
            f"The {axis}_names of {place}, a view of a backed AnnData, are repeated or are not "
            f"those in {cells.filename}, so they do not tell what it shows. Pass the whole object, "
            "or save the file with unique names first."
        )
    return positions
