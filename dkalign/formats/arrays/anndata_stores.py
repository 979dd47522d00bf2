"""AnnData, as .h5ad or Zarr. The matrix and the columns of `obs` are read in place, by blocks."""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from dkalign.errors import InputError, option
from dkalign.formats.arrays.backed import attribute
from dkalign.formats.arrays.cells import alias_columns, gene_names
from dkalign.formats.arrays.hierarchies import Hierarchy, require_chunks
from dkalign.formats.arrays.stored import Members, Stored, in_memory, missing_name
from dkalign.formats.column_names import Header, find_label, name_key
from dkalign.formats.files import File, optional
from dkalign.formats.spelling import MANY, listed
from dkalign.linalg.arrays import Array
from dkalign.storage.row_sources import Converted

_INDEX_NAMES = ("index", "obsnames")


def is_anndata(root: Any) -> bool:
    return attribute(root, "encoding-type") == "anndata" or ("obs" in root and "var" in root)


def check_layout(root: Any, file: File) -> None:
    if "obs" in root and hasattr(root["obs"], "shape"):
        raise InputError(
            f"{file.name} has the layout of anndata 0.6 or older. Read it with anndata, and write "
            "it again."
        )
    for table in ("obs", "var"):
        if table not in root or "_index" not in root[table].attrs:
            raise ValueError(f"it has no table {table}")


def arrays(file: File, members: Members, is_zarr: bool = False) -> dict[str, Stored]:
    read = optional("anndata.io", "anndata", file).read_elem
    with (store := Hierarchy(file, "AnnData", is_zarr)).open() as root:
        check_layout(root, file)
        matrix, var = (root[key] for key in _layer_keys(root, members.get("layer"), file))
        obs = root["obs"]
        columns, index = tuple(attribute(obs, "column-order")), attribute(obs, "_index")
        genes = read(_index(var))
        rows = store.matrix(matrix)._replace(annotations=columns)
        if rows.shape[1:] != (len(genes),):
            raise ValueError(f"its matrix has shape {rows.shape}, but {len(genes):,} genes")
        names = gene_names(genes)
        others = alias_columns(attribute(var, "column-order"))
        aliases = [gene_names(_column(store, var, key, read).source[:]) for key in others]
        found = {"X": rows._replace(names=names, genes=bool(names), aliases=tuple(aliases))}
        for role, key in _obs_keys(columns, index, members, file).items():
            if key == index:
                _index(obs)
            found[role] = _column(store, obs, key, read)
    return found


def _layer_keys(root: Any, layer: str | None, file: File) -> tuple[str, str]:
    """Where the matrix is, and the table of its genes."""
    layers = {"X": ("X", "var")} if _holds(root, "X") else {}
    layers |= {"raw": ("raw/X", "raw/var")} if _holds(root, "raw") and "X" in root["raw"] else {}
    if layer is None and "X" in layers:
        return layers["X"]
    layers |= {name: (f"layers/{name}", "var") for name in sorted(root.get("layers") or ())}
    if layer in layers:
        return layers[layer]
    lacks = "no matrix X" if layer is None else f"no layer {layer!r}"
    remedy = f"Pass one of {listed(layers, MANY)} as {option('layer')}" if layers else "Add one"
    raise InputError(f"{file.name} has {lacks}. {remedy}.")


def _holds(root: Any, key: str) -> bool:
    return key in root and attribute(root[key], "encoding-type") != "null"


def _obs_keys(columns: tuple[str, ...], index: str, members: Members, file: File) -> dict[str, str]:
    header, keys = Header(columns, f"The obs of {file.name}"), {}
    for role, name in members.items():
        if role == "layer" or not name:
            continue
        if name != index and (position := header.find(name)) is not None:
            keys[role] = columns[position]
        elif name_key(name) in (name_key(index), *_INDEX_NAMES):
            keys[role] = index
        else:
            hint = "".join(
                f" Did you mean {near!r}?" for near in get_close_matches(name, columns, 1)
            )
            every = listed([*columns, "obs_names"], MANY)
            raise missing_name(
                name, f"{header.place} has no column {name!r}.{hint} It has {every}."
            )
    usual = {"id": index, "y": find_label(header, None, tuple(keys.values()))}
    return {role: key for role, key in usual.items() if key and role in members} | keys


def _index(table: Any) -> Any:
    node = table[attribute(table, "_index")]
    if hasattr(node, "shape") and node.dtype.kind in "TO":
        require_chunks(node)
    return node


def _column(store: Hierarchy, table: Any, key: str, read: Any) -> Stored:
    """Numbers, with NaN for a gap; anything else as objects, with None."""
    node = table[key]
    if "categories" in node.attrs:  # As anndata 0.7 wrote them.
        series = read(table)[key].cat
        return _decoded(in_memory(series.codes.to_numpy()), series.categories, series.codes.min())
    if hasattr(node, "shape"):
        return store.array(node)
    if "codes" in node:
        column = read(node)  # A byte or two a cell, for a moment. It checks the codes.
        return _decoded(store.array(node["codes"]), column.categories, column.codes.min(initial=0))
    values = store.array(node["values"])
    if not node["mask"][...].any():
        return values
    source = _Masked(values.source, store.array(node["mask"]).source)
    return values._replace(source=source, dtype=_with_gap(np.empty(0, values.dtype)).dtype)


def _decoded(codes: Stored, categories: Any, least_code: int) -> Stored:
    values = np.asarray(categories)
    values = values if values.dtype.kind in "biuf" else values.astype(object)
    values = _with_gap(values) if least_code < 0 else values  # A gap's code is -1.
    return Stored(
        Converted(codes.source, values.take), codes.shape, values.dtype, 8 * codes.shape[0]
    )


def _with_gap(values: Array) -> Array:
    return np.append(values, np.nan if values.dtype.kind in "iuf" else np.array([None]))


@dataclass(frozen=True)
class _Masked:
    values: Any
    mask: Any

    def __getitem__(self, rows: slice) -> Array:
        values = _with_gap(self.values[rows])
        return np.where(self.mask[rows], values[-1:], values[:-1])
