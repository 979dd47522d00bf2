"""Label blood cells from a reference of other chemistries, and draw both in scanpy.

It needs scanpy, and the data in DKALIGN_DATA. It writes umap.png.
"""

import anndata
import lab_data
import pandas as pd
import scanpy
import scipy.sparse as sp

from dkalign import AlignedClassifier


def run(name):
    """What `anndata.read_h5ad` would give."""
    found = lab_data.domains("sc_pbmc10x")[name]
    barcodes = [f"{name}-{at}" for at in range(len(found["y"]))]
    obs = pd.DataFrame({"cell_type": found["y"], "chemistry": name}, barcodes)
    return anndata.AnnData(sp.csr_matrix(found["X"]), obs, pd.DataFrame(index=found["columns"]))


def main():
    reference, query = anndata.concat([run("3pv1"), run("3pv2")]), run("5p")
    truth = query.obs.pop("cell_type")

    model = AlignedClassifier().fit(reference, "cell_type", query, sample_domain="chemistry")
    query.obs["cell_type"] = model.predict(query)
    print(f"Accuracy on the query: {(query.obs.cell_type == truth).mean():.1%}")

    cells = anndata.concat([reference, query])
    cells.obsm["X_dkalign"] = model.transform(cells)
    scanpy.pp.neighbors(cells, use_rep="X_dkalign")
    scanpy.tl.umap(cells)
    figure = scanpy.pl.umap(cells, color=["chemistry", "cell_type"], return_fig=True)
    figure.savefig("umap.png", bbox_inches="tight")
    print(f"Drew {len(cells):,} cells in umap.png")


if __name__ == "__main__":
    main()
