"""AnnData's .h5ad: `X` is read in place, a block at a time; labels and ids come from `obs`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dkalign.blocks.plan import Plan
from dkalign.errors import InputError
from dkalign.io.formats.arrays.stored import USUAL_NAMES, Members, Stored, in_memory
from dkalign.io.formats.column_names import Header
from dkalign.io.formats.files import File, optional
from dkalign.io.storage.row_sources import SparseRows, refusing_damage
from dkalign.linalg.arrays import Array


def arrays(file: File, members: Members) -> dict[str, Stored]:
    reader = optional("anndata.io", "anndata", file)
    with _opened(file) as store:
        if "X" not in store:
            raise InputError(f"{file.name} has no matrix X. Copy the layer that you want to X.")
        obs, genes = reader.read_elem(store["obs"]), reader.read_elem(store["var"]).index
        # Genes are matched by name, unless they have none but their numbers.
        named = genes.is_unique and list(genes) != list(map(str, range(len(genes))))
        found = {"X": _matrix(file, reader, store["X"])._replace(names=tuple(genes) * named)}
    header = Header(list(map(str, obs.columns)), f"The obs of {file.name}")
    for role, given in members.items():
        usual = (at for name in USUAL_NAMES.get(role, ()) if (at := header.find(name)) is not None)
        if (position := header.require(given) if given else next(usual, None)) is not None:
            found[role] = in_memory(_values(obs.iloc[:, position]))
        elif role == "id":
            found[role] = in_memory(obs.index.to_numpy(object))
    return found


def _matrix(file: File, reader: Any, node: Any) -> Stored:
    if hasattr(node, "shape"):
        return Stored(_HdfRows(file, "X"), node.shape, node.dtype, node.nbytes)
    shape, size = tuple(map(int, node.attrs["shape"])), node["data"].nbytes + node["indices"].nbytes
    if node.attrs["encoding-type"] == "csr_matrix":
        data, indices, indptr = (
            _HdfRows(file, f"X/{key}") for key in ("data", "indices", "indptr")
        )
        rows = SparseRows(data, indices, indptr, shape[1], file.name)
        return Stored(rows, shape, node["data"].dtype, size, sparse=True)
    Plan.current().require_client(3 * size, f"{file.name}, stored by columns,", "Save X as CSR")
    matrix = reader.read_elem(node)
    matrix.check_format(full_check=True)  # SciPy trusts the indices.
    return in_memory(matrix)


@dataclass(frozen=True)
class _HdfRows:
    """An array that the task opens for itself. anndata's own lazy matrices hold an open file."""

    file: File
    key: str

    def __getitem__(self, rows: slice) -> Array:
        with _opened(self.file) as store:
            return store[self.key][rows]


def _values(series: Any) -> Array:
    """Numbers as numbers; anything else as objects, with None for a gap."""
    values = np.asarray(series)
    return values if values.dtype.kind in "biuf" else series.to_numpy(object, na_value=None)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    h5py = optional("h5py", "anndata", file)
    with file.open() as stream, refusing_damage(file.name, "AnnData"), h5py.File(stream) as store:
        yield store
