"""Counts as 10x Genomics' Cell Ranger writes them, genes by cells: a folder of three files, or .h5.

A Matrix Market file without the two lists beside it holds one sample a row.
"""

import csv
import posixpath
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dkalign.errors import InputError, reaching
from dkalign.formats.arrays.hierarchies import Hierarchy
from dkalign.formats.arrays.matrix_market import read_matrix
from dkalign.formats.arrays.stored import (
    Members,
    Stored,
    choose_members,
    in_memory,
    missing_name,
)
from dkalign.formats.column_names import listed, name_key
from dkalign.formats.discovery import TENX_MATRIX, lists_beside
from dkalign.formats.files import File
from dkalign.formats.text.lines import Lines
from dkalign.linalg.arrays import Array, Block
from dkalign.storage.locations import entries, filesystem
from dkalign.storage.row_sources import Converted, refusing_damage

_EXPRESSION = "Gene Expression"
_BARCODE_NAMES = ("barcode", "barcodes", "index", "obsnames")


class Counts(NamedTuple):
    """Cells by features. `features` has scanpy's columns gene_ids and feature_types, if known."""

    matrix: Stored
    barcodes: Stored
    symbols: Array
    features: dict[str, Array]


def arrays(file: File, members: Members) -> dict[str, Stored]:
    """It has one matrix, so a layer that is named for another input does not concern it."""
    members = {role: name for role, name in members.items() if role != "layer"}
    if (counts := counts_in(file)) is None:
        choose_members(["X"], file.name, members)
        return {"X": in_memory(read_matrix(file))}
    named = {role: name for role, name in members.items() if name}
    for name in (name for name in named.values() if name_key(name) not in _BARCODE_NAMES):
        raise missing_name(
            name, f"{file.name} has no column {name!r}, only barcodes. Add it in an .h5ad."
        )
    roles = [role for role in members if role == "id" or role in named]
    return {"X": _expression(counts, file), **dict.fromkeys(roles, counts.barcodes)}


def counts_in(file: File) -> Counts | None:
    """None for a bare Matrix Market file."""
    return _from_folder(file) if file.suffix == ".mtx" else _from_hdf5(file)


def count_cells(file: File) -> int | None:
    """Without reading the matrix. None for a bare Matrix Market file."""
    if file.suffix != ".mtx":
        return _from_hdf5(file).barcodes.shape[0]
    return len(_fields(file, lists["barcodes"])[0]) if (lists := _lists(file)) else None


def _expression(counts: Counts, file: File) -> Stored:
    """As in scanpy's readers, antibodies and other kinds of feature are not genes."""
    matrix, features = counts.matrix, counts.features
    kinds = features.get("feature_types", np.full(matrix.shape[1], _EXPRESSION))
    wanted = np.flatnonzero([name_key(kind) == name_key(_EXPRESSION) for kind in kinds])
    if not len(wanted):
        raise InputError(
            f"{file.name} has no features of the type {_EXPRESSION!r}, only "
            f"{listed(dict.fromkeys(kinds))}. To use those, save them as .h5ad."
        )
    if len(wanted) < len(kinds):
        pick, source = partial(_columns, wanted), matrix.source
        source = pick(source) if sp.issparse(source) else Converted(source, pick)
        matrix = matrix._replace(source=source, shape=(matrix.shape[0], len(wanted)))
    aliases = (tuple(features["gene_ids"][wanted]),) if "gene_ids" in features else ()
    return matrix._replace(names=tuple(counts.symbols[wanted]), genes=True, aliases=aliases)


def _columns(positions: Array, block: Block) -> Block:
    return block[:, positions]


def _lists(file: File) -> dict[str, str]:
    """The names of both files beside the matrix, or of neither."""
    folder, name = posixpath.split(file.url)
    with reaching(folder):
        lists = lists_beside(name, entries(folder))
    if len(lists) == 1:
        lacking = TENX_MATRIX.sub("", name) + ("barcodes" if "features" in lists else "features")
        raise InputError(f"{file.name} needs {lacking}.tsv or .tsv.gz beside it. Copy it there.")
    return lists


def _from_folder(file: File) -> Counts | None:
    if not (lists := _lists(file)):
        return None
    genes, cells = _fields(file, lists["features"], ",;"), _fields(file, lists["barcodes"])
    matrix, shape = read_matrix(file), (len(genes[0]), len(cells[0]))
    if shape not in (matrix.shape, matrix.shape[::-1]):
        raise InputError(
            f"{file.name} is {matrix.shape[0]:,} by {matrix.shape[1]:,}, but {lists['features']} "
            f"has {shape[0]:,} lines and {lists['barcodes']} has {shape[1]:,}. Each needs one "
            "line a name and no header. Check that they are whole, and of the same run."
        )
    rows = in_memory(sp.csr_array(matrix.T if matrix.shape == shape else matrix))
    features = dict(zip(("gene_ids", "feature_types"), genes[::2] * (len(genes) > 1), strict=False))
    return Counts(rows, in_memory(cells[0]), genes[min(len(genes) - 1, 1)], features)


def _fields(matrix: File, name: str, other_separators: str = "") -> list[Array]:
    """The columns of a list beside the matrix, as typed: NA and NAN are genes."""
    url = posixpath.join(posixpath.dirname(matrix.url), name)
    with reaching(url):
        system, path = filesystem(url)
        file = File(url, system.size(path), posixpath.join(posixpath.dirname(matrix.name), name))
    lines = [*filter(None, map(str.strip, Lines(file).read(set()).decode().splitlines()))]
    shared = (mark for mark in f"\t{other_separators}" if all(mark in line for line in lines))
    with refusing_damage(file.name, "a list of names"):
        rows = csv.reader(lines, delimiter=next(shared, "\t"), strict=True)
        table = [[cell.strip() for cell in row] for row in rows]
        if len(set(map(len, table))) != 1:
            raise ValueError("its lines differ in their number of fields, or it has none")
    return list(np.array(table, object).T)


def _from_hdf5(file: File) -> Counts:
    with (store := Hierarchy(file, "HDF5")).open() as root:
        groups = [node for node in root.values() if hasattr(node, "keys") and "barcodes" in node]
        if len(groups) != 1 or "indptr" not in groups[0]:
            raise InputError(
                f"{file.name} is in a format that is not read: of HDF5 files, only .h5ad and one "
                "genome's counts from Cell Ranger are. Save the arrays as .npz or Zarr."
            )
        (group,) = groups
        width, height = map(int, group["shape"][...])
        keys = {"symbols": "gene_names", "gene_ids": "genes"}  # Before version 3.
        if "features" in group:
            keys = {"symbols": "name", "gene_ids": "id", "feature_types": "feature_type"}
        table = group.get("features", group)
        features = {role: table[key].asstr("utf-8")[...] for role, key in keys.items()}
        if {len(each) for each in features.values()} != {width} or len(group["barcodes"]) != height:
            raise ValueError("its names do not agree with its shape")
        matrix, barcodes = store.sparse_rows(group, height, width), store.array(group["barcodes"])
    return Counts(matrix, barcodes, features.pop("symbols"), features)
