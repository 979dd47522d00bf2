"""Windows of a recording through every way in, and what is wrong with them."""

from copy import copy

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from recordings import CHANNELS, LENGTH, people, person

import dkalign
from dkalign import CORAL, AlignedClassifier, AlignedRegressor, AlignmentWarning, InputError
from dkalign.cli.main import cli
from dkalign.selection import Auto

pytestmark = pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")

X, y, who = people()
Xt, yt = person(4, mixing=0.7)


def quick(*without):
    return AlignedClassifier(Auto(without=("trees", "own shares", *without)))


@pytest.fixture(scope="module")
def model():
    return quick().fit(X, y, sample_domain=who)


def test_a_new_person_gets_a_map(model):
    assert model.score(Xt, yt) > max(0.9, model.score(Xt, yt, adapt=False) + 0.1)
    assert copy(model).adapt(Xt).score(Xt, yt, adapt=False) > 0.9
    assert model.score(X, y, sample_domain=who) > 0.95


def test_the_channel_map_alone_undoes_a_mixing_and_is_saved(tmp_path):
    fitted = quick("unadapted", "shares", "scaling", "shares and scaling", "self-training")
    fitted.fit(X, y, Xt, sample_domain=who).save(tmp_path / "model.zarr")
    assert fitted.verdict_["chosen"] == "channels" and fitted.score(Xt, yt) > 0.9
    loaded = dkalign.load(tmp_path / "model.zarr")
    for rows, names in [(Xt, None), (X, who)]:
        ours, theirs = (e.predict_proba(rows, sample_domain=names) for e in (fitted, loaded))
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_a_saved_model_holds_no_window_and_no_windows_features(model, tmp_path):
    model.save(tmp_path / "model.zarr")
    assert dkalign.load(tmp_path / "model.zarr").score(Xt, yt) > 0.9
    members = zarr.open_group(tmp_path / "model.zarr").members(max_depth=None)
    arrays = [each[...] for _, each in members if isinstance(each, zarr.Array)]
    saved = np.concatenate([e.ravel() for e in arrays if e.dtype.kind == "f"]).astype("f4")
    features = model.encoding_.features(X)
    for rows in (
        X.reshape(len(X), -1),
        features,
        model.state_.alignment.statistics.source.view(features),
    ):
        assert np.isin(rows.astype("f4"), saved).mean(axis=1).max() < 0.5


def test_lazy_windows_give_the_same_model(model, tmp_path):
    stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(100, CHANNELS, LENGTH))
    fitted = quick().fit(stored, y, sample_domain=who)
    found = fitted.predict_proba(da.from_array(Xt, (40, 2, 16)))
    assert isinstance(found, da.Array)
    np.testing.assert_allclose(found.compute(), model.predict_proba(Xt), atol=0.02)


@pytest.mark.slow
def test_the_commands_take_npz_npy_and_zarr(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("old.npz", X=(100 * X).astype(np.int16), y=y, person=who)
    np.save("new.npy", (100 * Xt).astype(np.int16))
    zarr.create_array("new.zarr", data=100 * Xt)
    for line in [
        "fit old.npz new.npy --by person -o model.zarr",
        "predict model.zarr new.zarr -o found.csv",
        "inspect model.zarr",
    ]:
        cli(line.split(), standalone_mode=False)
    assert np.mean(pd.read_csv("found.csv").prediction == yt) > 0.9


@pytest.mark.slow
def test_each_fold_of_crossval_chooses_its_own_features():
    assert dkalign.crossval(quick(), X[:180], y[:180], who[:180])["mean"]["score"] > 0.85


@pytest.mark.slow
def test_a_stream_follows_a_new_person_and_sets_a_gap_aside(model, tmp_path):
    first = Xt[:30].copy()
    first[4, 1, 7] = np.nan
    batches = enumerate([first, da.from_array(Xt[30:60]), Xt[60:]])
    log = []
    followed = dkalign.stream(model, batches, tmp_path, adapt=True, callback=log.append)
    assert [(e["rows"], e["rejected"]) for e in log] == [(29, 1), (30, 0), (30, 0)]
    assert followed.score(Xt, yt, adapt=False) > model.score(Xt, yt) - 0.03


@pytest.mark.slow
def test_a_regression_on_one_channel_finds_a_frequency():
    random = np.random.default_rng(0)
    cycles, phases = random.uniform(2, 12, 200), random.uniform(0, 7, (200, 1))
    waves = np.sin(2 * np.pi * np.outer(cycles, np.arange(LENGTH)) / LENGTH + phases)
    windows = (waves + 0.2 * random.normal(size=waves.shape))[:, None]
    fitted = AlignedRegressor(Auto(without=("trees",))).fit(
        windows[:140], cycles[:140], windows[140:]
    )
    assert fitted.score(windows[140:], cycles[140:]) > 0.9


def test_only_the_families_that_tell_the_classes_are_kept():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=120)
    bump = np.outer(2 * labels - 1, np.sin(2 * np.pi * np.arange(LENGTH) / LENGTH))
    fitted = quick().fit(random.normal(size=(120, 2, LENGTH)) + bump[:, None], labels)
    kept = {*fitted.encoding_.summary()["families"]}
    assert "waveforms" in kept and not kept & {"covariances", "spectra", "mean spectrum"}


def test_an_aligner_takes_windows_without_labels():
    aligned = CORAL().fit(X, Xt=Xt)
    ours, theirs = aligned.transform(X, domain="source"), aligned.transform(Xt)
    np.testing.assert_allclose(ours.mean(axis=0), theirs.mean(axis=0), atol=1e-3)


def test_dead_and_copied_channels_add_no_covariance():
    ours, theirs = (np.concatenate([e, e[:, :1], 0 * e[:, :1] + 0.1], axis=1) for e in (X, Xt))
    fitted = quick().fit(ours, y, theirs, sample_domain=who)
    assert fitted.encoding_.layout.size == CHANNELS and fitted.score(theirs, yt) > 0.9


def test_a_channel_that_dies_in_the_target_leaves_the_others_classes(model):
    windows, labels = person(5, mixing=0)
    windows[:, 2] = 0
    assert np.mean((model.predict(windows) == labels)[labels < 2]) > 0.7


def test_another_unit_changes_nothing(model):
    with pytest.warns(AlignmentWarning, match=r"another unit .* by 1e\+06"):
        np.testing.assert_array_equal(model.predict(Xt * 1e-6), model.predict(Xt))
    volts = X * np.where(who == 2, 1e-3, 1e-6)[:, None, None]
    with pytest.warns(AlignmentWarning, match="Some domains of the source"):
        fitted = quick().fit(da.from_array(volts), y, sample_domain=who)
    assert np.mean(fitted.predict(Xt) == model.predict(Xt)) > 0.97


def with_gap(windows):
    windows = windows.copy()
    windows[5, 1, 9] = np.nan
    return windows


FAULTS = {
    "windows of 20 samples, but the source's have 32": Xt[:, :, :20],
    "has 2 channels, but the source has 3": Xt[:, :2],
    "the last two axes are swapped": Xt.swapaxes(1, 2),
    "the source holds windows of 3 channels x 32 samples": Xt.reshape(len(Xt), -1)[:, :95],
    r"a gap \(NaN\) in window 5, channel 1, at sample 9": with_gap(Xt),
    "rows x channels x time": Xt[..., None],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_other_windows_are_refused_with_the_cause(model, cause):
    with pytest.raises(InputError, match=cause):
        model.predict(FAULTS[cause])
    with pytest.raises(InputError, match=cause):
        AlignedClassifier().fit(X[:29], y[:29], FAULTS[cause])


@pytest.mark.parametrize(
    ("cause", "windows"),
    [
        ("a window needs 8", X.swapaxes(1, 2)),
        ("seem to be swapped", (np.tile(X, (1, 3, 1)) * np.arange(1, 10)[:, None]).swapaxes(1, 2)),
        ("are flat", 0 * X),
        ("a gap", with_gap(X)),
    ],
)
def test_a_source_is_refused_with_the_cause(cause, windows):
    with pytest.raises(InputError, match=cause):
        AlignedClassifier().fit(windows, y)


def test_a_model_of_features_refuses_windows():
    with pytest.raises(InputError, match="Found windows"):
        CORAL().fit(X[:, 0], Xt=Xt)
    with pytest.raises(InputError, match="Found windows"):
        CORAL().fit(X[:, 0], Xt=Xt[:, 0]).transform(Xt)


@pytest.mark.slow
def test_overlapping_windows_do_not_flatter_the_score():
    random = np.random.default_rng(0)
    noise = random.normal(size=(2, 4 * 399 + LENGTH))
    windows = np.lib.stride_tricks.sliding_window_view(noise, LENGTH, 1)[:, ::4].swapaxes(0, 1)
    labels = random.permutation(40).repeat(10) % 2  # They have nothing to do with the signal.
    shuffled = random.permutation(400)
    in_order, mixed_up = (
        quick().fit(windows[rows], labels[rows]).verdict_["source_score"]
        for rows in (slice(None), shuffled)
    )
    assert in_order < 0.65 and mixed_up > in_order + 0.15


def test_a_gap_in_a_file_is_named(model, tmp_path):
    np.save(tmp_path / "new.npy", with_gap(Xt))
    with (
        dkalign.read_batch(tmp_path / "new.npy", model) as batch,
        pytest.raises(InputError, match=r"a gap \(NaN\) or infinity in row 5"),
    ):
        model.predict(batch.X)


def test_a_gain_that_is_no_unit_is_left_to_the_map(model):
    assert min(model.score(gain * Xt, yt) for gain in (1 / 20, 20)) > 0.9
