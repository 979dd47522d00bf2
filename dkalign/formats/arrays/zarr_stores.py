"""Arrays in Zarr, dense or sparse in anndata's layout. Tasks read them in place."""

import zarr

from dkalign.errors import InputError
from dkalign.formats.arrays import anndata_stores
from dkalign.formats.arrays.hierarchies import Hierarchy
from dkalign.formats.arrays.stored import Members, Stored, choose_members
from dkalign.formats.files import File


def arrays(file: File, members: Members) -> dict[str, Stored]:
    with (store := Hierarchy(file, "Zarr", is_zarr=True)).open() as root:
        if "dkalign_version" in root.attrs:
            raise InputError(f"{file.name} is a model, not data. Check the order of the arguments.")
        if isinstance(root, zarr.Array) or "indptr" in root:
            choose_members(["X"], file.name, members)
            return {"X": store.matrix(root)}
        if anndata_stores.is_anndata(root):
            return anndata_stores.arrays(file, members, is_zarr=True)
        chosen = choose_members(sorted(root.keys()), file.name, members)
        return {role: store.matrix(root[name]) for role, name in chosen.items()}
