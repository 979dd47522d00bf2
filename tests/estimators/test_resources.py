"""Passes over the input, and memory against the plan."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from oracle import shifted_domains

from dkalign import KOT, KWC, AlignedClassifier, AlignedRegressor, InputError
from dkalign.blocks.passes import Observer, observed_by
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.core.geometry import landmarks


class CountedReads:
    def __init__(self, array):
        self.array, self.reads = array, []

    def __getitem__(self, rows):
        self.reads.append(rows.stop - rows.start)
        return self.array[rows]

    @property
    def rows(self):
        return Rows.of([self], [len(self.array)], self.array.shape[1:], self.array.dtype)

    @property
    def passes(self):
        return sum(self.reads) / len(self.array)


@pytest.mark.parametrize(
    "estimator, source_passes",
    [
        (KOT(5, n_landmarks=128), 2),
        (KWC(5, n_landmarks=128), 2),
        (KOT(kernel="linear"), 2),
        (AlignedClassifier(KOT(5, n_landmarks=128)), 3),
        (AlignedRegressor(KWC(5, n_landmarks=128)), 3),
    ],
    ids=repr,
)
def test_a_fit_reads_the_input_a_fixed_number_of_times(estimator, source_passes):
    X, y, Xt = shifted_domains(30_000, 25_000, 12)
    source, target = CountedReads(X), CountedReads(Xt)
    estimator.fit(source.rows, y, target.rows)
    assert (source.passes, target.passes) == (source_passes, 2)


def test_lazy_results_read_nothing_until_they_are_computed():
    X, y, Xt = shifted_domains()
    target = CountedReads(Xt)
    lazy = AlignedClassifier(KOT()).fit(X, y, Xt).predict(target.rows, adapt=False)
    assert isinstance(lazy, da.Array) and target.passes == 0
    lazy.compute()
    assert target.passes == 1


def test_a_small_batch_builds_no_graph():
    def refuse(*_):
        raise AssertionError("a graph was built")

    X, y, Xt = shifted_domains()
    model = AlignedClassifier().fit(X, y, Xt)
    with dask.config.set(scheduler=refuse):
        assert model.predict_proba(Xt).shape == (70, 3)


class Peaks(Observer):
    def __init__(self):
        self.by_stage = {}

    def around(self, stage, compute):
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        result = compute()
        peak = tracemalloc.get_traced_memory()[1] - before
        self.by_stage[stage.name] = max(peak, self.by_stage.get(stage.name, 0))
        return result


def peaks_of(estimator, rows, tmp_path):
    random = np.random.default_rng(0)
    store = zarr.create_array(
        tmp_path / "X.zarr", data=random.standard_normal((rows, 32), np.float32), chunks=(2000, 32)
    )
    peaks = Peaks()
    tracemalloc.start()
    try:
        with dask.config.set(scheduler="sync"), observed_by(peaks):
            estimator.fit(store, Xt=store)
    finally:
        tracemalloc.stop()
    return peaks.by_stage, as_rows(store)


@pytest.mark.slow
def test_the_measured_peak_is_under_the_plans_estimate(tmp_path):
    anchors = np.random.default_rng(1).standard_normal((768, 32), np.float32)
    peaks, rows = peaks_of(KOT(5, landmarks=anchors), 20_000, tmp_path)
    estimate = landmarks.task_bytes(768, rows.row_bytes)
    assert estimate / 4 < peaks["moments"] < estimate


@pytest.mark.slow
def test_the_exact_solver_holds_no_kernel_matrix(tmp_path):
    peaks, _ = peaks_of(KWC(3, solver="exact", tol=0.3), 6000, tmp_path)
    assert max(peak for name, peak in peaks.items() if "kernel" in name) < 6000**2 * 4 / 10


def test_what_cannot_fit_is_refused_with_the_figure(client):
    X, _, Xt = shifted_domains(6000, 6000)
    with pytest.raises(
        InputError, match=r"10,000 landmarks needs about [\d.]+ GiB.*Lower `n_landmarks=`"
    ):
        KOT(n_landmarks=10_000).fit(X, Xt=Xt)


@pytest.mark.parametrize(
    "model", [KOT(solver="exact"), AlignedRegressor(KOT(n_landmarks=10**6))], ids=repr
)
def test_the_refusal_comes_before_any_pass(model):
    class NeverRead:
        def __getitem__(self, rows):
            raise AssertionError("the input was read")

    huge, labels = (Rows.of([NeverRead()], [10**9], tail, "f4") for tail in [(64,), ()])
    with pytest.raises(InputError, match="needs about"):
        model.fit(huge, labels, huge)


def test_bad_chunks_are_repaired(tmp_path):
    tiny = zarr.create_array(tmp_path / "tiny", shape=(10**6, 8), chunks=(10, 2), dtype="f4")
    whole = np.broadcast_to(np.float32(0), (10**7, 64))
    tall = zarr.create_array(tmp_path / "tall", shape=(600_000, 8), chunks=(300_000, 1), dtype="f4")
    assert len(as_rows(tiny).blocks) < 100
    assert as_rows(tall).bounds == tuple(range(0, 600_001, 100_000))
    assert np.diff(as_rows(whole).bounds).max() * 256 <= 2**24
