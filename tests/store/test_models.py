import json
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
import zarr
from cluster_jobs import domain
from sklearn.base import clone
from sklearn.svm import SVC

from dkalign import KOT, AlignedClassifier, InputError, load
from dkalign.storage.atomic import check_output
from dkalign.storage.locations import entries
from dkalign.store import saving as models
from dkalign.store.saving import fingerprint

(X, y), (Xt, _) = domain(0, rows=90), domain(1, shift=0.5, rows=80)
NAMES = np.array(["007", "é", "=1"])


def fitted(seed=0, labels=NAMES[y], **parameters):
    aligner = KOT(n_components=3, solver="landmarks", n_landmarks=20)
    return AlignedClassifier(aligner, random_state=seed, **parameters).fit(X, labels, Xt)


@pytest.fixture(scope="module")
def model():
    return fitted(class_weight={"é": 2.0})


@pytest.fixture(scope="module")
def other():
    return fitted(seed=1)


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.zarr")
    return tmp_path / "model.zarr"


def is_same(first, second):
    return np.array_equal(first.predict_proba(Xt), second.predict_proba(Xt))


def edit_attributes(path, **changes):
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"].update(changes)
    (path / "zarr.json").write_text(json.dumps(root))


@pytest.mark.slow
def test_a_model_is_saved_and_replaced(model, other, place):
    path = f"{place}/model.zarr"
    other.save(path)
    with pytest.raises(InputError, match="already exists"):
        model.save(path)
    model.save(path, overwrite=True)
    loaded = load(path)
    assert is_same(loaded, model) and not is_same(loaded, other)
    assert repr(loaded) == repr(clone(loaded)) == repr(model)
    assert len(entries(path)) == 2 and entries(place) == ["model.zarr"]


def test_a_loaded_model_adapts_as_the_original_does(model, saved):
    original, loaded = pickle.loads(pickle.dumps(model)), load(saved)
    original.adapt(Xt + 1)
    loaded.adapt(Xt + 1)
    assert is_same(loaded, original) and not is_same(loaded, model)


@pytest.mark.parametrize("labels", [y - 1, y > 0, y.astype("uint8"), NAMES.astype(object)[y]])
def test_labels_keep_their_type(labels, tmp_path):
    model = fitted(labels=labels)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        load(tmp_path / "model").predict(Xt), model.predict(Xt), strict=True
    )


def test_a_fingerprint_depends_on_the_contents_only(model, other, saved, tmp_path):
    model.save(tmp_path / "again")
    other.save(tmp_path / "other")
    assert fingerprint(tmp_path / "again") == fingerprint(saved) != fingerprint(tmp_path / "other")


def test_zarr_itself_reads_the_model(saved):
    group = zarr.open_group(saved, mode="r")
    assert group.attrs["format_version"] == 3
    assert group.attrs["classes"] == sorted(NAMES)
    assert group.attrs["parameters"]["aligner"]["parameters"]["n_components"] == 3
    assert np.isfinite(group[group.attrs["generation"]]["float64"][:]).any()


@pytest.mark.parametrize("damage", ["delete", "flip", "truncate"])
def test_damage_to_any_chunk_or_its_metadata_is_an_error(saved, damage):
    files = [file for file in saved.glob("generation-*/*/**/*") if file.is_file()]
    assert len(files) >= 4
    for file in files:
        whole = file.read_bytes()
        if damage == "delete":
            file.unlink()
        else:
            file.write_bytes(
                whole[:-9] if damage == "truncate" else bytes([whole[0] ^ 1]) + whole[1:]
            )
        with pytest.raises(InputError, match=f"{saved} is damaged"):
            load(saved)
        file.write_bytes(whole)


def test_a_damaged_root_is_an_error_and_may_be_replaced(model, saved):
    (saved / "zarr.json").write_text('{"zarr_format": 3, "attri')
    with pytest.raises(InputError, match="damaged"):
        load(saved)
    model.save(saved, overwrite=True)
    assert is_same(load(saved), model)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 4, "generation": None}, "newer.*Upgrade"),
        ({"format_version": "one"}, "damaged"),
        ({"generation": "../elsewhere"}, "damaged"),
    ],
)
def test_other_formats_are_refused(saved, changes, message):
    edit_attributes(saved, **changes)
    with pytest.raises(InputError, match=message):
        load(saved)


def test_what_is_not_a_model_is_neither_loaded_nor_replaced(model, saved, tmp_path):
    zarr.create_group(tmp_path / "data.zarr")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(model))
    for name in ("data.zarr", "model.pkl", ""):
        with pytest.raises(InputError, match="not a dkalign model"):
            load(tmp_path / name)
        with pytest.raises(InputError, match="never replaced"):
            model.save(tmp_path / name, overwrite=True)
    with pytest.raises(InputError, match="is a model"):
        check_output(saved, "store", overwrite=True)
    with pytest.raises(InputError, match="no model at"):
        load(tmp_path / "mistyped")
    assert entries(tmp_path) == ["data.zarr", "model.pkl", "model.zarr"]


def test_a_callable_kernel_is_passed_again(saved, tmp_path):
    def quadratic(A, B):
        return (1 + A @ B.T) ** 2

    aligner = KOT(n_components=3, kernel=quadratic, solver="exact").fit(X, Xt=Xt)
    aligner.save(tmp_path / "aligner")
    with pytest.raises(InputError, match="kernel=quadratic"):
        load(tmp_path / "aligner")
    loaded = load(tmp_path / "aligner", kernel=quadratic)
    np.testing.assert_array_equal(loaded.transform(Xt), aligner.transform(Xt))
    with pytest.raises(InputError, match="not fitted with a callable"):
        load(saved, kernel=quadratic)


def test_foreign_and_unfitted_estimators_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"SVC.*joblib"):
        fitted(estimator=SVC()).save(tmp_path / "model")
    with pytest.raises(ValueError, match="not fitted"):
        KOT().save(tmp_path / "model")
    assert entries(tmp_path) == []


def test_a_model_that_is_replaced_while_being_loaded(other, saved, monkeypatch):
    read = models.read_bundle

    def replace_then_read(location):
        monkeypatch.undo()
        other.save(saved, overwrite=True)
        return read(location)

    monkeypatch.setattr(models, "read_bundle", replace_then_read)
    assert is_same(load(saved), other)


@pytest.mark.slow
def test_two_writers_leave_one_whole_model(model, other, saved):
    def keep_saving(estimator):
        for _ in range(5):
            estimator.save(saved, overwrite=True)

    writers = [threading.Thread(target=keep_saving, args=[each]) for each in (model, other)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert is_same(load(saved), model) or is_same(load(saved), other)


KILLED_WRITER = """
import itertools, os, shutil, sys
from dkalign import load

model, earlier = load(sys.argv[1]), sys.argv[2]
load(earlier).save(earlier, overwrite=True)  # Only a dead writer's leftovers are cleared.
for moment in itertools.count():
    path = shutil.copytree(earlier, f"{earlier}-{moment}")
    if not os.fork():
        steps = itertools.count()
        def die(event, _):
            if event in ("os.rename", "os.link", "os.remove") and next(steps) == moment:
                os.kill(os.getpid(), 9)
        sys.addaudithook(die)
        model.save(path, overwrite=True)
        os._exit(0)
    if os.wait()[1] != 9:
        break
"""


@pytest.mark.processes
def test_a_writer_killed_at_any_step_leaves_a_whole_model(model, other, saved, tmp_path):
    other.save(tmp_path / "new")
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "new", saved], check=True)
    outcomes = []
    for path in tmp_path.glob("model.zarr-*"):
        loaded = load(path)
        outcomes.append((is_same(loaded, model), is_same(loaded, other)))
        model.save(path, overwrite=True)
        assert len(entries(path)) == 2
    assert len(outcomes) > 8 and set(outcomes) == {(True, False), (False, True)}
