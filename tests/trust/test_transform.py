from contextlib import nullcontext

import numpy as np
import pytest
import zarr
from sample_files import command, in_pieces
from sklearn.linear_model import LogisticRegression

import dkalign

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("way", [nullcontext, in_pieces])
@pytest.mark.parametrize("domain", ["target", "source"])
def test_features_keep_their_ids_and_labels(plant_model, field, way, domain):
    partly = field.assign(label=field.label.where(field.index > 2, ""))
    partly.to_csv("field.csv", index=False)
    with way():
        command("transform", plant_model, "field.csv", "--domain", domain, "-o", "z.zarr")
    store, model = zarr.open("z.zarr", mode="r"), dkalign.load(plant_model)
    assert store["X"][:] == pytest.approx(model.transform(field, domain=domain), abs=1e-5)
    assert store["id"][:].tolist() == field.id.tolist()
    assert store["y"][:].tolist() == partly.label.tolist()


def test_dkalign_reads_the_result(plant_model, lab):
    command("transform", plant_model, lab, "--domain", "source", "-o", "s.zarr")
    command("transform", plant_model, lab.with_name("field.csv"), "-o", "t.zarr")
    assert sorted(zarr.open("t.zarr", mode="r")) == ["X", "id"]
    command("fit", "s.zarr", "t.zarr", "--method", "none", "-o", "m.zarr")
    assert dkalign.load("m.zarr").classes_.tolist() == ["café", "oak", "pine"]


@pytest.mark.parametrize(
    "flags, message",
    [(("-o", "z.csv"), "z.zarr"), (("-o", "z", "--domain", "lab"), "--domain must be")],
)
def test_refusals(plant_model, lab, flags, message):
    assert message in command("transform", plant_model, lab, *flags, code=2).output


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("data_set, name", [("surf", "amazon->webcam"), ("coil20", "1->2")])
def test_a_logistic_regression_gains_five_points(real_data, data_set, name):
    from real_data import load_task

    task = load_task(data_set, name)
    np.savez("s.npz", X=task.X, y=task.y)
    np.save("t.npy", task.Xt)
    command("fit", "s.npz", "t.npy", "-o", "m.zarr")
    command("transform", "m.zarr", "s.npz", "--domain", "source", "-o", "s.zarr")
    command("transform", "m.zarr", "t.npy", "-o", "t.zarr")
    source, target = (zarr.open(path, mode="r") for path in ("s.zarr", "t.zarr"))
    raw = LogisticRegression().fit(task.X, task.y).score(task.Xt, task.target_labels)
    own = LogisticRegression().fit(source["X"][:], source["y"][:])
    assert own.score(target["X"][:], task.target_labels) >= raw + 0.05
