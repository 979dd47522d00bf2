"""A short walk through the product. CI repeats it on the lowest versions of the dependencies."""

import importlib

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from cluster_jobs import domain, run, submit, wait
from dask_processes import Processes
from distributed import Client

from dkalign import CORAL, GMCV, KOT, KWC, AlignedClassifier, AlignedRegressor, load

(X, y), (Xt, yt) = domain(0, rows=400), domain(1, shift=1.0, rows=400)
COLUMNS = list("abcdef")


def table(rows, **more):
    return pd.DataFrame(rows, columns=COLUMNS).assign(colour=["red", "blue"] * 200, **more)


def accuracy(predictions):
    return np.mean(predictions["prediction"] == yt)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    table(X, label=y).to_csv("source.csv.gz", index=False)
    table(Xt).to_parquet("target.parquet")


@pytest.mark.parametrize("aligner", ["auto", KOT(), KWC(), CORAL(), GMCV()], ids=str)
def test_each_method_fits_adapts_and_is_saved(aligner, tmp_path):
    model = AlignedClassifier(aligner, normalize="zscore").fit(X, y, Xt[:300]).adapt(Xt[300:])
    model.save(tmp_path / "model.zarr")
    np.testing.assert_array_equal(load(tmp_path / "model.zarr").predict(Xt), model.predict(Xt))
    assert model.score(Xt, yt) > 0.6


def test_a_regression_on_frames():
    source = dd.from_pandas(pd.DataFrame(X, columns=COLUMNS), npartitions=2)
    target = pd.DataFrame(domain(2, rows=400)[0], columns=COLUMNS)
    assert AlignedRegressor().fit(source, source["a"], target).score(target, target["a"]) > 0.9


def test_a_table_is_fitted_predicted_streamed_and_reported(files, tmp_path):
    run("fit", "source.csv.gz", "target.parquet", "-o", "model.zarr")
    run("predict", "model.zarr", "target.parquet", "-o", "out.parquet", "--proba")
    assert accuracy(pd.read_parquet("out.parquet")) > 0.9

    (tmp_path / "inbox").mkdir()
    table(Xt).to_json("inbox/1.jsonl", orient="records", lines=True)
    run("stream", "model.zarr", "inbox", "-o", "out", "--once", "--adapt", "--settle", 0)
    assert accuracy(pd.read_csv("out/1.jsonl.csv")) > 0.9

    run("report", "model.zarr", "-o", "report.html")
    assert "<svg" in (page := (tmp_path / "report.html").read_text()) or "<img" in page


def test_text_is_converted_and_fitted(files):
    words = np.array(["poor awful", "plain fair", "great superb"])
    numbers = np.array([f" item{i % 97}" for i in range(len(y))])
    pd.DataFrame({"review": words[y] + numbers, "label": y}).to_csv("books.csv", index=False)
    pd.DataFrame({"review": words[yt] + " knife"}).to_csv("kitchen.csv", index=False)
    run("convert", "books.csv", "--text", "review", "-o", "books.zarr")
    run("fit", "books.zarr", "kitchen.csv", "--text", "review", "-o", "model.zarr")
    run("predict", "model.zarr", "kitchen.csv", "-o", "out.csv")
    assert accuracy(pd.read_csv("out.csv")) == 1


@pytest.mark.processes
def test_a_cluster_runs_a_submitted_job_and_a_task(files, tmp_path):
    with Processes(tmp_path / "cluster", workers=1) as cluster:
        wait(submit(cluster, "fit", "source.csv.gz", "target.parquet", "-o", "model.zarr"))
        run("predict", "model.zarr", "target.parquet", "-o", "out.csv")
        assert accuracy(pd.read_csv("out.csv")) > 0.9
        with Client(cluster.address) as client:
            model = client.submit(AlignedClassifier(CORAL()).fit, X, y, Xt).result(timeout=120)
            stored = zarr.create_array("target.zarr", data=Xt, chunks=(100, 6))
            np.testing.assert_array_equal(model.predict(stored).compute(), model.predict(Xt))


@pytest.mark.parametrize("module", ["anndata", "arff", "h5py", "python_calamine", "s3fs"])
def test_the_extras_work_beside_these_versions_of_the_rest(module):
    assert importlib.import_module(module)
