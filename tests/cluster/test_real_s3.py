"""Jobs on a real S3 server, with keys that open one bucket or one prefix, and long listings."""

import numpy as np
import pandas as pd
import pytest
from cluster_jobs import assert_same_model, domain, run, submit, wait, write_domains
from dask_processes import Processes
from seaweed import OTHER_BUCKET

from dkalign.storage.locations import filesystem
from dkalign.threads import for_each

pytestmark = pytest.mark.processes

PARTS = 1010  # S3 lists 1,000 objects at a time.
COLUMNS = list("abcdef")


def table(seed, rows, shift=0.0):
    X, y = domain(seed, shift, rows)
    return pd.DataFrame(X, columns=COLUMNS).assign(label=y)


def upload(folder, files):
    system, path = filesystem(folder)
    for_each(lambda name: system.pipe_file(f"{path}/{name}", files[name]), files)


def as_csv(frame):
    return frame.to_csv(index=False).encode()


def test_a_submitted_fit_a_prediction_and_a_stream(s3_folder, tmp_path):
    source, target = table(0, 300), table(1, PARTS, shift=0.5)[COLUMNS]
    batches = {"1.csv": target[:500], "2.csv": target[500:]}
    inbox, parts, model = (f"{s3_folder}/{name}" for name in ("inbox", "parts", "model.zarr"))
    upload(s3_folder, {"source.csv": as_csv(source)})
    upload(parts, {f"{i:04}.csv": as_csv(target[i : i + 10]) for i in range(0, PARTS, 10)})
    # The batches come after a first page of hidden objects.
    upload(inbox, {f".{i}": b"" for i in range(PARTS)} | {n: as_csv(b) for n, b in batches.items()})

    with Processes(tmp_path / "cluster", workers=1) as cluster:
        fit = ["fit", f"{s3_folder}/source.csv", inbox, "--method", "coral", "-o", model]
        assert wait(submit(cluster, *fit))["result"]["target_rows"] == PARTS
        wait(submit(cluster, "predict", model, parts, "--proba", "-o", f"{s3_folder}/out.parquet"))

    files = [tmp_path / "source.csv", tmp_path / "target.csv"]
    for file, frame in zip(files, (source, target), strict=True):
        file.write_bytes(as_csv(frame))
    run("fit", *files, "--method", "coral", "-o", tmp_path / "model.zarr")
    run("predict", tmp_path / "model.zarr", files[1], "--proba", "-o", tmp_path / "local.parquet")
    expected = pd.read_parquet(tmp_path / "local.parquet")
    found = pd.read_parquet(f"{s3_folder}/out.parquet")
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-6)

    stream = ["stream", model, inbox, "-o", f"{s3_folder}/streamed", "--once", "--settle", 0]
    assert "2 done" in run(*stream).stderr
    for name, rows in batches.items():
        found = pd.read_csv(f"{s3_folder}/streamed/{name}.csv")["prediction"]
        np.testing.assert_array_equal(found, expected["prediction"][rows.index])
    assert "0 done" in run(*stream).stderr


@pytest.mark.long
def test_keys_for_one_prefix_are_enough(seaweed, local_model, tmp_path):
    with seaweed.folder("prefix") as folder, Processes(tmp_path / "cluster", workers=1) as cluster:
        local = write_domains(tmp_path)
        system, path = filesystem(folder)
        for file in tmp_path.glob("*.zarr/**/*"):
            if file.is_file():
                system.pipe_file(f"{path}/{file.relative_to(tmp_path)}", file.read_bytes())
        arguments = [each.replace(str(tmp_path), folder) for each in local]
        wait(submit(cluster, "fit", *arguments, "-o", f"{folder}/model.zarr"))
        wait(submit(cluster, "convert", arguments[0], "-o", f"{folder}/converted.zarr"))
        predict = ["predict", f"{folder}/model.zarr", arguments[1], "-o", f"{folder}/out.zarr"]
        assert "24,000" in run(*predict, "--scheduler", cluster.address).stdout
        assert_same_model(f"{folder}/model.zarr", local_model)
        assert not [name for name in system.find(path) if name.startswith(f"{path}/.")]


@pytest.mark.parametrize("role", ["input", "output"])
def test_a_bucket_that_the_keys_do_not_open_is_named(s3_folder, local_model, fit, role):
    theirs = f"s3://{OTHER_BUCKET}/private.csv"
    places = {"input": fit[2], "output": f"{s3_folder}/out.csv", role: theirs}
    refusal = run("predict", local_model, places["input"], "-o", places["output"], code=2).stderr
    assert theirs in refusal and "credentials" in refusal
