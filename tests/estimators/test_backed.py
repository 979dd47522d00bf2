"""The matrix and the genes of AnnData objects."""

import anndata
import h5py
import numpy as np
import pytest
import scipy.sparse as sp
from cell_files import COUNTS, GENE_IDS, GENES, plain_strings, with_byte_attributes, write_cells
from sample_files import dense

from dkalign.formats.arrays.backed import stored_rows
from dkalign.formats.arrays.cells import genes_of, matrix_of


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix, sp.csc_matrix])
def test_a_view_gives_its_own_rows_and_columns_whatever_they_are_now_called(layout, tmp_path):
    def number_from_one(cells):
        cells.obs_names = [str(at + 1) for at in range(300)]

    path = write_cells(tmp_path / "cells.h5ad", layout, "abcdef", number_from_one)
    with plain_strings():
        cells = anndata.read_h5ad(path, backed="r")
        cells.obs_names, cells.var_names = list(map(str, range(300))), list("fedcba")
        for rows in (slice(50, 150), [90, 3, 41], COUNTS[:, 0] > 0, slice(None, None, -1)):
            found = matrix_of(cells[rows, [4, 1]], "the view")
            np.testing.assert_array_equal(dense(found), COUNTS[rows][:, [4, 1]])


def test_a_backed_files_attributes_may_be_bytes(tmp_path):
    path = with_byte_attributes(write_cells(tmp_path / "cells.h5ad", sp.csc_matrix))
    with h5py.File(path) as root:
        found = stored_rows(root["X"], "cells", None, None)
    np.testing.assert_array_equal(dense(found), COUNTS)


def test_genes_are_symbols_or_ids_as_the_known_ones_are():
    with plain_strings():
        cells = anndata.AnnData(COUNTS, var={"var_names": GENES, "gene_ids": GENE_IDS})
    assert genes_of(cells) == genes_of(cells, known=GENES) == GENES
    assert genes_of(cells, known=GENE_IDS) == tuple(GENE_IDS)
