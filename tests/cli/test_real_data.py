"""Real tasks through the command line, on two worker processes."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from real_data import load_task
from sample_files import command

pytestmark = [pytest.mark.long, pytest.mark.processes]


@pytest.fixture
def run(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: command(*arguments, "--scheduler", cluster.scheduler_address)


@pytest.mark.parametrize("method", ["kot", "kwc"])
def test_newsgroups_comp_against_rec(real_data, run, method):
    files = [real_data / "newsgroups20" / f"{name}.npz" for name in ("comp", "rec")]
    rows, groups = (
        sp.vstack(list(map(sp.load_npz, files))).tocsr(),
        [np.load(f)["y"] for f in files],
    )
    labels = np.repeat(["comp", "rec"], list(map(len, groups)))
    in_source = np.concatenate(groups) <= 2
    sp.save_npz("source.npz", rows[in_source])
    sp.save_npz("target.npz", rows[~in_source])
    np.save("labels.npy", labels[in_source])
    options = f"--label labels.npy --method {method} --normalize l2 --components 5"
    run("fit", "source.npz", "target.npz", "-o", "model.zarr", *options.split())
    run("predict", "model.zarr", "target.npz", "-o", "out.csv")
    accuracy = np.mean(pd.read_csv("out.csv").prediction == labels[~in_source])
    print(f"{method}: {accuracy:.2%}")
    assert accuracy >= 0.93


def test_mnist_to_usps_from_zarr_to_zarr(real_data, run):
    task = load_task("digits", "mnist->usps")
    zarr.save_group("mnist.zarr", X=task.X.astype(np.float32), y=task.y)
    zarr.save_group("usps.zarr", X=task.Xt.astype(np.float32))
    run("fit", "mnist.zarr", "usps.zarr", "-o", "model.zarr", "--method", "kot", "--components", 30)
    run("predict", "model.zarr", "usps.zarr", "-o", "out.zarr")
    accuracy = np.mean(zarr.open_array("out.zarr/prediction")[:] == task.target_labels)
    print(f"kot: {accuracy:.2%}")
    assert accuracy == pytest.approx(0.68, abs=0.05)
