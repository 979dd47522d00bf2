import numpy as np
import pandas as pd
import pytest
import zarr
from cluster_jobs import run, wait
from recordings import people, person


@pytest.mark.processes
def test_windows_in_zarr_are_fitted_predicted_and_streamed_by_submitted_jobs(cluster, tmp_path):
    (X, y, who), (Xt, yt) = people(mixing=0), person(4, mixing=0)
    old, new, model, found = (tmp_path / e for e in ("old.zarr", "new.zarr", "m.zarr", "p.csv"))
    zarr.save_group(old, X=X, y=y, person=who)
    zarr.save_group(new, X=Xt)
    fit = ("fit", old, "--by", "person", "--method", "none", "-o", model)
    for job in [fit, ("predict", model, new, "-o", found)]:
        wait(run("submit", *job, "--scheduler", cluster.scheduler_address).stdout.strip())
    assert np.mean(pd.read_csv(found).prediction == yt) > 0.9

    (inbox := tmp_path / "inbox").mkdir()
    np.save(inbox / "new.npy", Xt)
    job = ("stream", model, inbox, "-o", tmp_path / "out", "--once", "--settle=0")
    wait(run("submit", *job, "--scheduler", cluster.scheduler_address).stdout.strip())
    streamed = pd.read_csv(tmp_path / "out" / "new.npy.csv")
    assert streamed.prediction.tolist() == pd.read_csv(found).prediction.tolist()
