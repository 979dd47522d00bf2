"""A few cells, as an AnnData and as the files of 10x Genomics."""

import gzip
import io
import shutil
import tempfile
import warnings
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp
from sample_files import dense

from dkalign.blocks.scratch import Scratch
from dkalign.formats.arrays.stored import join_files
from dkalign.formats.batches import Reading
from dkalign.formats.opening import open_input

COUNTS = np.random.default_rng(0).poisson(0.8, (300, 6)).astype(np.float32)
GENES = ("CD4", "NA", "cd4", "MT-ND1", "CD4", "1-Mar")
GENE_IDS = [f"ENSG{at}" for at in range(6)]
BARCODES = [f"AC{at:03d}-1" for at in range(300)]
KINDS = np.array(["B", "T é", "NK"], object)[np.arange(300) % 3]


@contextmanager
def plain_strings():
    """anndata 0.12 cannot write the strings of pandas 3."""
    with warnings.catch_warnings(action="ignore"), pd.option_context("future.infer_string", False):
        yield


def write_cells(path, layout=sp.csr_matrix, genes=GENES, change=None, **obs):
    """`change` may edit the AnnData before it is written."""
    if path.suffix == ".zarr" and (genes, change, obs) == (GENES, None, {}):
        shutil.rmtree(path, ignore_errors=True)
        return shutil.copytree(Path(_written_once(layout).name, "cells.zarr"), path)
    return _written(path, layout, genes, change, obs)


@cache
def _written_once(layout):
    """Writing Zarr takes far longer than copying it."""
    folder = tempfile.TemporaryDirectory()
    _written(Path(folder.name, "cells.zarr"), layout, GENES, None, {})
    return folder


def _written(path, layout, genes, change, obs):
    with plain_strings(), anndata.settings.override(allow_write_nullable_strings=True):
        columns = {name: make() if callable(make) else make for name, make in obs.items()}
        table = pd.DataFrame({"kind": pd.Categorical(KINDS), **columns}, BARCODES)
        cells = anndata.AnnData(layout(COUNTS), table, pd.DataFrame(index=list(genes)))
        if change:
            change(cells)
        write = cells.write_zarr if path.suffix == ".zarr" else cells.write_h5ad
        write(path, convert_strings_to_categoricals=False)
    return path


def with_byte_attributes(path):
    """Text of fixed length, as the writers of other languages leave it."""

    def fix(_, node):
        for key, value in dict(node.attrs).items():
            if np.asarray(value).dtype.kind in "UO":
                node.attrs[key] = np.array(value, "S")

    with h5py.File(path, "r+") as root:
        root.visititems(fix)
    return path


def write_tenx(folder, prefix="", packed=".gz", types=("Gene Expression",) * 6):
    """Without `types`, as before version 3."""
    scipy.io.mmwrite(matrix := io.BytesIO(), sp.coo_array(COUNTS.T.astype(int)))
    genes = zip(GENE_IDS, GENES, *([types] if types else []), strict=True)
    files = {
        "matrix.mtx": matrix.getvalue(),
        f"{'features' if types else 'genes'}.tsv": "\n".join(map("\t".join, genes)).encode(),
        "barcodes.tsv": "".join(f"{barcode}\n" for barcode in BARCODES).encode(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / f"{prefix}{name}{packed}").write_bytes(gzip.compress(data) if packed else data)
    return folder


def write_tenx_h5(path, types=("Gene Expression",) * 6):
    rows = sp.csr_array(COUNTS.astype(np.int32))
    names = {"genes": GENE_IDS, "gene_names": GENES}
    if types:
        names = {"features/id": GENE_IDS, "features/name": GENES, "features/feature_type": types}
    with h5py.File(path, "w") as root:
        group = root.create_group("matrix" if types else "GRCh38")
        group["shape"] = rows.shape[::-1]
        for key in ("data", "indices", "indptr"):
            group.create_dataset(key, data=getattr(rows, key), compression="gzip")
        for key, values in {"barcodes": BARCODES, **names}.items():
            group[key] = np.array(values, "S")
    return path


def read_members(path, **members):
    """The matrix as it was opened, and the values of every member."""
    with Scratch() as scratch:
        files = open_input(path, "data", Reading(), scratch).open(members)
        data = join_files(str(path), files)
        return files[0]["X"], {role: dense(values) for role, values in data.items()}
