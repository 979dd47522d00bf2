"""Write .h5ad a block at a time, in the layout that anndata specifies, from any file of cells."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from dkalign.errors import InputError, reaching
from dkalign.formats.arrays import anndata_stores, tenx
from dkalign.formats.arrays.backed import attribute, stored_length
from dkalign.formats.arrays.hdf5 import open_hdf5
from dkalign.formats.arrays.hierarchies import Hierarchy
from dkalign.formats.arrays.stored import Stored, in_memory
from dkalign.formats.discovery import find_files
from dkalign.formats.files import File, optional
from dkalign.linalg.arrays import Array, Block, spans
from dkalign.storage.locations import Location

_BLOCK_BYTES = 16 * 2**20
_UNMARKED = {"/": "anndata", "raw": "raw"}  # anndata 0.7 gave its groups no encoding.


class H5adWriter(ExitStack):
    """The local file at `path`. Its faults bear its own `name`, even while an input is open."""

    def __init__(self, path: str, name: str) -> None:
        super().__init__()
        self.name, file = name, File(path, 0, name)
        self._h5py, self._anndata = (optional(m, "anndata", file) for m in ("h5py", "anndata.io"))
        self._stream = self.enter_context(open(path, "x+b"))  # noqa: SIM115

    @cached_property
    def root(self) -> Any:
        with reaching(self.name):
            mode = "r+" if self._stream.tell() else "w"
            return self.enter_context(open_hdf5(self._stream, mode))

    def begin_with(self, file: File) -> None:
        with file.open() as stream:
            while data := stream.read(_BLOCK_BYTES):
                with reaching(self.name):
                    self._stream.write(data)

    def group(self, key: str, encoding: str, version: str = "0.1.0", **attributes: Any) -> None:
        with reaching(self.name):
            self.root.require_group(key).attrs.update(_encoded(encoding, version) | attributes)

    def element(self, key: str, value: Any) -> None:
        parent, _, name = key.rpartition("/")
        with reaching(self.name):
            self._anndata.write_elem(self.root[parent or "/"], name, value)

    def array(
        self,
        key: str,
        shape: tuple[int, ...],
        dtype: Any,
        blocks: Iterable[Array],
        /,
        **attributes: Any,
    ) -> None:
        is_text, start = np.dtype(dtype).hasobject, 0
        with reaching(self.name):
            node = self.root.create_dataset(
                key, shape, self._h5py.string_dtype() if is_text else dtype
            )
            node.attrs.update(
                _encoded("string-array" if is_text else "array", "0.2.0") | attributes
            )
        for block in blocks:
            with reaching(self.name):
                node[start : start + len(block)] = block.astype(object) if is_text else block
            start += len(block)

    def categorical(
        self, key: str, length: int, classes: Sequence[Any], blocks: Iterable[Array]
    ) -> None:
        values = np.asarray(classes)
        values = values if values.dtype.kind in "biuf" else values.astype(str).astype(object)
        known, (table, _, name) = pd.Index(list(classes)), key.rpartition("/")
        codes = (_codes(known, block, key) for block in blocks)
        layout = ((length,), np.min_scalar_type(-len(known) - 1), codes)
        if attribute(self.root[table], "encoding-version") == "0.1.0":  # A table of anndata 0.7.
            self.group(shelf := f"{table}/__categories", "dict")
            self.element(place := f"{shelf}/{name} {len(self.root[shelf])}", values)
            return self.array(key, *layout, categories=self.root[place].ref)
        self.group(key, "categorical", "0.2.0", ordered=False)
        self.element(f"{key}/categories", values)
        self.array(f"{key}/codes", *layout)

    def table(self, key: str, index: Stored, columns: Mapping[str, Array]) -> None:
        self.group(key, "dataframe", "0.2.0", **{"_index": "_index", "column-order": [*columns]})
        self.array(f"{key}/_index", index.shape, object, _blocks(index))
        for name, values in columns.items():
            self.element(f"{key}/{name}", values)


def _encoded(encoding: str, version: str) -> dict[str, Any]:
    return {"encoding-type": encoding, "encoding-version": version}


def _codes(known: pd.Index, block: Array, key: str) -> Array:
    codes = known.get_indexer(block)
    for value in block[(codes < 0) & pd.notna(block)][:1].tolist():
        raise InputError(f"{value!r} is not among the categories of {key}.")
    return codes


def cells_in(source: Location) -> tuple[int, Callable[[H5adWriter], None]]:
    """The number of cells, and what copies all that the source holds."""
    name, form, (file, *others) = find_files(source)
    if others:
        raise InputError(f"{name} is several files, and an .h5ad copies one. Name one at a time.")
    if form in ("mtx", "h5") and (n_cells := tenx.count_cells(file)) is not None:
        return n_cells, partial(_copy_counts, file)
    if form in ("h5ad", "zarr"):
        with (store := Hierarchy(file, "AnnData", form == "zarr")).open() as root:
            if hasattr(root, "keys") and anndata_stores.is_anndata(root):
                anndata_stores.check_layout(root, file)
                if not store.is_zarr:  # Damage in a part that we never read would be copied.
                    root.visititems(_read_attributes)
                return stored_length(root["obs"]), partial(_copy_anndata, store)
    raise InputError(
        f"An .h5ad is a copy of its input with the results added, but {name} is neither AnnData "
        "nor a 10x run. Write a .csv, .parquet or .zarr instead."
    )


def _read_attributes(_key: str, node: Any) -> None:
    list(node.attrs.values())


def _copy_anndata(store: Hierarchy, output: H5adWriter) -> None:
    """Byte for byte, or else member by member, so that what we do not know of is kept too."""
    if not store.is_zarr:
        return output.begin_with(store.file)
    read = optional("anndata.io", "anndata", store.file).read_elem
    with store.open() as root:
        for key, node in [("/", root), *sorted(root.members(max_depth=None), key=lambda m: m[0])]:
            attributes = {name: _attribute(value) for name, value in node.attrs.items()}
            if not hasattr(node, "shape"):
                encoding = attributes.get("encoding-type", _UNMARKED.get(key, "dict"))
                if encoding.endswith("_matrix"):
                    store.matrix(node)  # A lost chunk must not be copied as zeros.
                output.group(key, encoding, **attributes)
            elif node.shape and node.dtype.kind in "biufcOT":
                array = store.array(node)
                output.array(key, array.shape, array.dtype, _blocks(array), **attributes)
            else:  # Scalars, and the records in which scanpy ranks genes.
                output.element(key, read(node))


def _attribute(value: Any) -> Any:
    """HDF5 has none that are null or nested."""
    items = value if isinstance(value, list) else [value]
    plain = len(set(map(type, items))) <= 1 and all(isinstance(i, str | int | float) for i in items)
    return value if plain else json.dumps(value)


def _copy_counts(file: File, output: H5adWriter) -> None:
    """Features of every type, with the columns of `var` that scanpy's readers give."""
    counts = tenx.counts_in(file)
    assert counts is not None
    output.group("/", "anndata")
    output.table("obs", counts.barcodes, {})
    output.table("var", in_memory(counts.symbols), counts.features)
    matrix = counts.matrix
    output.group("X", "csr_matrix", shape=matrix.shape)
    ends = matrix.source.indptr[0 : matrix.shape[0] + 1]
    positions = np.dtype(np.int32 if ends[-1] < 2**31 else np.int64)  # SciPy needs one for both.
    output.element("X/indptr", ends.astype(positions))
    for key, dtype in {"data": matrix.dtype, "indices": positions}.items():
        entries = Stored(getattr(matrix.source, key), (int(ends[-1]),), dtype, 8 * int(ends[-1]))
        output.array(f"X/{key}", entries.shape, dtype, _blocks(entries))


def _blocks(array: Stored) -> Iterator[Block]:
    """Whole chunks, if some fit."""
    size = max(_BLOCK_BYTES * array.shape[0] // max(array.size, 1), 1)
    chunk = getattr(array.source, "chunks", (1,))[0]
    size = size - size % chunk or size
    return (array.source[rows] for rows in spans(array.shape[0], size) if math.prod(array.shape))
