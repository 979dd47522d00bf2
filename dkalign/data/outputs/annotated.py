"""Write a file of cells again as .h5ad, with results in `obs` and an embedding in `obsm`."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import Scratch, TemporaryFolder, scratch_root
from dkalign.blocks.sources import as_rows, is_lazy
from dkalign.errors import InputError, reaching, warn
from dkalign.formats.arrays.backed import attribute
from dkalign.formats.arrays.h5ad_writing import H5adWriter, cells_in
from dkalign.linalg.arrays import Array
from dkalign.storage.atomic import atomic_output, check_output
from dkalign.storage.locations import Location, absolute, filesystem, is_url
from dkalign.storage.row_sources import refusing_damage

EMBEDDING = "X_dkalign"


def check_annotatable(path: Location, source: Location, *, overwrite: bool) -> None:
    """Refuse an input that holds no cells, or an output that may not be written. It is quick."""
    cells_in(source)
    check_output(path, "file", overwrite=overwrite)


def write_annotated(
    path: Location,
    source: Location,
    columns: Mapping[str, Any],
    embedding: Any = None,
    *,
    categories: Mapping[str, Any] | None = None,
    titles: Mapping[str, Sequence[str]] | None = None,
    overwrite: bool = False,
    scratch: Location | None = None,
) -> None:
    """Write all of `source`, with `columns` in obs and `embedding` in obsm, whole or not at all.

    Each has a row for every cell, in memory or lazy; the lazy ones are computed in one pass. Text
    becomes categorical, and so does a column that has `categories`, which are kept in order. A
    column of several outputs gives `name_0`, `name_1` ..., or takes its `titles` for the numbers.
    What had one of these names is renamed.
    """
    check_output(path, "file", overwrite=overwrite)
    n_cells, copy = cells_in(source)
    results = {**columns, **({} if embedding is None else {EMBEDDING: embedding})}
    results = {k: as_rows(v) if is_lazy(v) else np.asarray(v) for k, v in results.items()}
    for name, values in results.items():
        if len(values) != n_cells:
            raise InputError(
                f"{source} has {n_cells:,} cells, but {name} has {len(values):,} rows."
            )
    with (
        Scratch(scratch, beside=absolute(path)) as space,
        atomic_output(path, "file", overwrite=overwrite) as staged,
        _on_disk(staged) as local,
    ):
        parts = _computed(results, space)
        with reaching(path), H5adWriter(local, os.fspath(path)) as output:
            with refusing_damage(os.fspath(source), "a file of cells"):
                copy(output)
            if embedding is not None:
                _add_embedding(output, parts.pop(EMBEDDING), n_cells)
            for name, blocks in parts.items():
                places = _places(name, blocks[0].shape[1:], (titles or {}).get(name))
                _add_columns(output, places, blocks, n_cells, (categories or {}).get(name))


@contextmanager
def _on_disk(staged: str) -> Iterator[str]:
    """HDF5 writes out of order, which an object store does not allow."""
    if not is_url(staged):
        yield staged
        return
    parent = None if is_url(scratch_root()) else scratch_root()
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield (local := os.path.join(folder, "cells.h5ad"))
        with reaching(staged):
            system, path = filesystem(staged)
            system.put_file(local, path)


def _computed(results: Mapping[str, Any], scratch: Scratch) -> dict[str, list[Any]]:
    """Each result as consecutive parts: an array in memory, or those that the workers kept."""
    parts = {name: [values] for name, values in results.items()}
    if lazy := {name: values for name, values in results.items() if isinstance(values, Rows)}:
        keep = Reduction(partial(_kept, scratch.shared), add, *lazy.values())
        (blocks,) = run("predicting", keep, writes=True)
        parts |= {name: [block[at] for block in blocks] for at, name in enumerate(lazy)}
    return parts


def _kept(folder: TemporaryFolder, _start: int, *blocks: Array) -> list[list[Any]]:
    return [list(map(folder.keep, blocks))]


def _loaded(parts: list[Any], column: Any = slice(None)) -> Iterator[Array]:
    return (part[0 : len(part)][..., column] for part in parts)


def _add_embedding(output: H5adWriter, parts: list[Any], n_cells: int) -> None:
    output.group("obsm", "dict")
    _set_aside(output, "obsm", EMBEDDING)
    shape = (n_cells, *parts[0].shape[1:])
    output.array(f"obsm/{EMBEDDING}", shape, parts[0].dtype, _loaded(parts))


def _places(name: str, outputs: tuple[int, ...], titles: Sequence[str] | None) -> dict[str, Any]:
    """Each column of obs, and where it is in a row. To HDF5, a slash would be a sub-folder."""
    if not outputs:
        return {name: slice(None)}
    keys = [f"{name}_{str(each).replace('/', '_')}" for each in titles or range(outputs[0])]
    if len(set(keys)) < len(keys):
        return _places(name, outputs, None)
    return {key: at for at, key in enumerate(keys)}


def _add_columns(
    output: H5adWriter, places: dict[str, Any], parts: list[Any], n_cells: int, classes: Any
) -> None:
    dtype = parts[0].dtype
    if classes is None and dtype.kind not in "biuf":
        classes = sorted({v for block in _loaded(parts) for v in pd.unique(block[pd.notna(block)])})
    obs = output.root["obs"]
    for key, place in places.items():
        order = attribute(obs, "column-order")
        if earlier := _set_aside(output, "obs", key):
            order = [earlier if each == key else each for each in order]
            if attribute(obs, "_index") == key:
                obs.attrs["_index"] = earlier
            if f"uns/{key}_colors" in output.root and f"uns/{earlier}_colors" not in output.root:
                output.root["uns"].move(f"{key}_colors", f"{earlier}_colors")  # scanpy's names.
        obs.attrs["column-order"] = [*order, key]
        if classes is None:
            output.array(f"obs/{key}", (n_cells,), dtype, _loaded(parts, place))
        else:
            output.categorical(f"obs/{key}", n_cells, classes, _loaded(parts, place))


def _set_aside(output: H5adWriter, table: str, name: str) -> str | None:
    """Rename what the input holds under `name`, if anything. Return its new name."""
    if name not in (group := output.root[table]):
        return None
    names = (f"{name}_previous{f'_{number}' * (number > 1)}" for number in count(1))
    group.move(name, earlier := next(each for each in names if each not in group))
    warn(f"{output.name}: the input's {table}[{name!r}] is kept as {earlier!r}.")
    return earlier
