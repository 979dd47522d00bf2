"""`dkalign predict -o out.h5ad`."""

from contextlib import nullcontext
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from cell_files import plain_strings
from sample_files import command, in_pieces

import dkalign

KINDS = np.array(["B", "CD4/CD8", "NK"], object)
PROFILES = np.random.default_rng(0).lognormal(0, 1, (3, 120))


def write(path, count, seed, batches, known=slice(None)):
    random = np.random.default_rng(seed)
    kinds, batch = random.integers(3, size=count), np.resize(batches, count)
    counts = sp.csr_matrix(random.poisson(PROFILES[kinds]), dtype=np.float32)
    labels = np.full(count, None, object)
    labels[known] = KINDS[kinds][known]
    with plain_strings():
        obs = {"kind": pd.Categorical(labels), "batch": pd.Categorical(batch), "age": kinds + 0.5}
        obs = pd.DataFrame(obs, [f"c{seed}-{at}" for at in range(count)])
        var = pd.DataFrame(index=[f"G{at}" for at in range(120)])
        anndata.AnnData(counts, obs, var, uns={"note": "kept"}).write_h5ad(path)
    return KINDS[kinds]


def read(path):
    with plain_strings():
        return anndata.read_h5ad(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cells")
    write(folder / "reference.h5ad", 150, 1, ["r1", "r2"])
    write(folder / "query.h5ad", 120, 2, ["q1", "q2"])
    files = (folder / "reference.h5ad", folder / "query.h5ad")
    said = command("fit", *files, "--label", "kind", "--by", "batch", "-o", folder / "m.zarr")
    assert "What was done: took logs of counts" in said.stdout
    return folder


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("way", [nullcontext, in_pieces])
def test_the_copy_has_the_input_and_the_results(folder, way):
    with way():
        command("predict", folder / "m.zarr", folder / "query.h5ad", "-o", "out.h5ad", "--proba")
    found, query, model = (
        read("out.h5ad"),
        read(folder / "query.h5ad"),
        dkalign.load(folder / "m.zarr"),
    )
    titles = ["proba_B", "proba_CD4_CD8", "proba_NK"]
    assert [*found.obs] == [*query.obs, "prediction", "confidence", *titles, "novelty"]
    pd.testing.assert_frame_equal(found.obs[[*query.obs]], query.obs)
    assert ((found.X != query.X).nnz, found.uns["note"]) == (0, "kept")
    assert found.obs.prediction.cat.categories.tolist() == KINDS.tolist()
    assert found.obs.prediction.tolist() == query.obs.kind.tolist()
    rows, names = query.X, {"sample_domain": query.obs.batch.to_numpy()}
    for values, expected in (
        (found.obs[titles], model.predict_proba(rows, **names)),
        (found.obs.confidence, model.predict_proba(rows, **names).max(axis=1)),
        (found.obs.novelty, model.novelty(rows, **names)),
        (found.obsm["X_dkalign"], model.transform(rows, **names)),
    ):
        np.testing.assert_allclose(values, expected, atol=1e-4)


def test_a_regression_has_intervals_in_place_of_confidence(folder):
    files = (folder / "reference.h5ad", folder / "query.h5ad")
    command("fit", *files, "--label", "age", "--regression", "--method", "kot", "-o", "m.zarr")
    command("predict", "m.zarr", files[1], "-o", "out.h5ad", "--interval", 0.9)
    obs = read("out.h5ad").obs
    assert [*obs][3:] == ["prediction", "lower", "upper", "novelty"]
    ends = dkalign.load("m.zarr").predict_interval(read(files[1]).X, 0.9)
    np.testing.assert_allclose(obs[["lower", "upper"]], ends, atol=1e-4)


@pytest.mark.parametrize("way", [nullcontext, in_pieces])
@pytest.mark.parametrize("damage", ["cut", "indices"])
def test_a_damaged_input_leaves_the_old_output(folder, way, damage):
    import h5py

    whole = (folder / "query.h5ad").read_bytes()
    Path("bad.h5ad").write_bytes(whole[: len(whole) // 2] if damage == "cut" else whole)
    if damage == "indices":
        with h5py.File("bad.h5ad", "r+") as root:
            root["X/indices"][-1] = 10**6
    Path("out.h5ad").write_bytes(b"old")
    with way():
        arguments = (folder / "m.zarr", "bad.h5ad", "-o", "out.h5ad", "--overwrite")
        assert "bad.h5ad is damaged" in command("predict", *arguments, code=2).stderr
    assert Path("out.h5ad").read_bytes() == b"old"
    assert sorted(path.name for path in Path().iterdir()) == ["bad.h5ad", "out.h5ad"]


def test_only_cells_can_be_annotated(folder):
    np.save("rows.npy", np.ones((3, 120)))
    refused = command("predict", folder / "m.zarr", "rows.npy", "-o", "out.h5ad", code=2)
    assert "neither AnnData nor a 10x run" in refused.stderr


def test_evaluate_finds_the_sources_column_and_any_other(folder):
    arguments = ("evaluate", folder / "m.zarr", folder / "query.h5ad")
    lines = [line.split()[:3] for line in command(*arguments).stdout.splitlines()]
    assert ["q1", "60", "100.0"] in lines
    assert "\n2.5 " in command(*arguments, "--by", "age").stdout
    assert "Did you mean 'age'?" in command(*arguments, "--by", "ag", code=2).stderr


def test_suggest_passes_over_the_labelled_cells_of_one_file():
    write("all.h5ad", 160, 3, ["a"], known=slice(0, None, 2))
    command("fit", "all.h5ad", "--label", "kind", "--method", "coral", "-o", "m.zarr")
    command("suggest", "m.zarr", "all.h5ad", "-n", 100, "-o", "ask.csv")
    assert sorted(pd.read_csv("ask.csv").row) == list(range(2, 161, 2))


@pytest.mark.slow
def test_converted_cells_remember_their_label(folder):
    command(
        "convert", folder / "reference.h5ad", "--label", "kind", "--by", "batch", "-o", "r.zarr"
    )
    for flags in ([], ["--label", "kind"]):
        command("fit", "r.zarr", folder / "query.h5ad", *flags, "-o", "m.zarr", "--overwrite")
        said = command("evaluate", "m.zarr", folder / "query.h5ad").stdout
        assert "Scores on 120 labelled rows" in said


@pytest.mark.parametrize("flags", [[], ["--by", "batch"]])
def test_a_batch_in_obs_gets_a_hint(folder, flags):
    files = (folder / "reference.h5ad", folder / "query.h5ad")
    said = command("fit", *files, "--label", "kind", "--method", "none", *flags, "-o", "m.zarr")
    assert ("If so, pass --by batch." in said.stdout) == (not flags)
