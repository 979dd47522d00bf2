"""The growing learner: its solver against dense algebra, and when it grows or stands aside."""

from dataclasses import replace
from itertools import islice

import dask
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.metrics.pairwise import rbf_kernel

import dkalign
from dkalign.blocks.plan import Plan
from dkalign.core.projection import KernelBasis
from dkalign.core.samples import Sample
from dkalign.core.tasks import Regression
from dkalign.learners.coding import Coding
from dkalign.learners.growing import cholesky, doubling
from dkalign.learners.growing.cholesky import ShiftedFactor
from dkalign.learners.growing.doubling import growing
from dkalign.learners.growing.falkon import iterates
from dkalign.learners.growing.training import summed_over
from dkalign.learners.linear import linear
from dkalign.learners.training_set import Learnt, TrainingSet
from dkalign.linalg.kernels import Kernel
from dkalign.selection import Auto

pytestmark = pytest.mark.long


def basis_of(anchors, gamma, dtype):
    return KernelBasis(Kernel("rbf", gamma, {}), anchors.astype(dtype), dtype)


def ripples(count, seed=0, columns=3):
    X = np.random.default_rng(seed).uniform(-1, 1, (count, columns))
    return X, np.sin(7 * X[:, :3]).prod(axis=1)


def dataset_of(X, y, weights=None, **changes):
    weights = np.ones(len(y)) if weights is None else weights
    sample = Sample(X, weights, np.arange(len(y)), y[:, None])
    coding = Coding(Regression(1, False, None), np.zeros(1), np.ones(1))
    return replace(TrainingSet.of_samples(coding, [sample], False, 0), **changes)


def n_landmarks(learnt):
    return len(getattr(learnt.model, "second", learnt.model).weights)


@pytest.mark.parametrize("held", [0, 10_000], ids=["in a file", "in memory"])
@pytest.mark.parametrize("count", [1, 7, 530, 2100])
def test_the_factor_solves_the_shifted_kernel_matrix(count, held, monkeypatch):
    monkeypatch.setattr(cholesky, "_HELD_LANDMARKS", held)
    random = np.random.default_rng(0)
    anchors, right = random.normal(size=(count, 5)), random.normal(size=(count, 3))
    factor = ShiftedFactor.of(basis_of(anchors, 0.4, "float64"), 0.05)
    solution = factor.solve(right)
    assert rbf_kernel(anchors, gamma=0.4) @ solution + 0.05 * solution == pytest.approx(
        right, abs=1e-6
    )


def test_a_shift_that_round_off_swamps_is_raised():
    anchors = np.random.default_rng(0).normal(size=(600, 1))
    factor = ShiftedFactor.of(basis_of(anchors, 0.1, "float32"), 1e-9)
    assert 1e-9 < factor.shift < 1e-2
    assert np.isfinite(factor.solve(np.ones((600, 1)))).all()


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-6), ("float32", 2e-3)])
def test_conjugate_gradients_reach_the_dense_solution(dtype, tolerance):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(2300, 4)), random.uniform(0.5, 2, 2300)
    y = np.c_[np.sin(2 * X[:, 0]), X[:, 1] * X[:, 2]] + 0.1 * random.normal(size=(2300, 2))
    anchors, shift, penalty = X[:600], 0.05, 0.3
    K, G = rbf_kernel(X, anchors, gamma=0.3), rbf_kernel(anchors, gamma=0.3)
    normal = K.T @ (weights[:, None] * K) + penalty * (G + shift / 2 * np.eye(600))
    expected = K @ np.linalg.solve(normal, K.T @ (weights[:, None] * y))

    basis = basis_of(anchors, 0.3, dtype)
    summed = summed_over(Sample(X.astype(dtype), weights, np.arange(2300), y), 600)
    start = random.normal(size=(600, 2))
    steps = iterates(summed, basis, ShiftedFactor.of(basis, shift), penalty, start)
    *_, alpha = islice(steps, 80)
    assert np.abs(K @ alpha - expected).max() < tolerance


def test_more_landmarks_leave_less_error_and_held_out_scores_tell_it():
    X, y = ripples(12_000)
    new, truth = ripples(2000, seed=1)
    errors = []
    for budget in (800, 1600):
        dataset = dataset_of(X, y, budget=budget)
        learnt = growing(dataset)
        assert n_landmarks(learnt) == budget
        errors.append(np.mean((learnt.model(new)[:, 0] - truth) ** 2))
        assert errors[-1] < 1.2 * np.mean((learnt.held_out - dataset.validation.y) ** 2)
    assert errors[1] < errors[0] / 2 < 0.05 * truth.var()


def test_wide_rows_are_projected_and_threads_change_nothing():
    X, y = ripples(9000)
    random = np.random.default_rng(1)
    X = X @ np.linalg.qr(random.normal(size=(80, 3)))[0].T + 1e-3 * random.normal(size=(9000, 80))
    scores = []
    for threads in (1, 3):
        with dask.config.set(num_workers=threads):
            model = growing(dataset_of(X, y, budget=800)).model
        assert model.second.basis.anchors.shape[1] < 80
        scores.append(model(X[:500])[:, 0])
    assert scores[0] == pytest.approx(scores[1], abs=5e-3)
    assert np.mean((scores[0] - y[:500]) ** 2) < 0.1 * y.var()


def test_rows_without_weight_teach_nothing():
    X, y = ripples(12_000)
    weights = (np.arange(len(y)) % 3 > 0) * 1e4
    learnt = growing(dataset_of(X, np.where(weights, y, -y), weights, budget=800))
    assert np.mean((learnt.model(X[:900])[:, 0] - y[:900]) ** 2) < 0.1 * y.var()


def test_repeated_noise_does_not_pass_for_knowledge():
    X, _ = ripples(4000, columns=6)
    y = np.random.default_rng(1).normal(size=4000)
    assert growing(dataset_of(np.tile(X, (3, 1)), np.tile(y, 3))) is None


def test_it_stands_aside_without_a_pass_over_the_rows(monkeypatch):
    X, y = ripples(9000)
    noise = np.random.default_rng(1).normal(size=9000)
    straight, solved = dataset_of(X, X[:, 0] + noise), dataset_of(X, y)
    straight.learnt["linear"] = linear(straight)
    solved.learnt["other"] = Learnt(None, solved.validation.y + 0.01)
    monkeypatch.delattr(TrainingSet, "summed")
    small, sparse = dataset_of(X[:5000], y[:5000]), dataset_of(sp.csr_array(X), y)
    for each in (straight, solved, small, sparse, dataset_of(1e50 * X, y), dataset_of(0 * X, y)):
        assert growing(each) is None


def test_landmarks_follow_the_rows_and_the_memory(monkeypatch):
    dataset = dataset_of(*ripples(100))

    def most(rows, client_bytes=2**36, task_bytes=2**30):
        monkeypatch.setattr(TrainingSet, "__len__", lambda _: rows)
        monkeypatch.setattr(Plan, "current", lambda: Plan(2, task_bytes, client_bytes))
        return doubling._landmark_counts(dataset)[-1]

    assert most(10**4) < most(10**5) < 20_000 < most(10**6) < most(10**7)
    assert 2 * most(10**7, client_bytes=2**28) ** 2 < 2**27
    assert 512 * most(10**7, task_bytes=2**23) < 2**23


def test_the_default_uses_it_and_saves_it(tmp_path):
    (X, y), (Xt, truth) = ripples(9000), ripples(1500, seed=1)
    model, plain = (
        dkalign.AlignedClassifier(aligner).fit(X, y > 0, Xt)
        for aligner in ("auto", Auto(without=("growing",)))
    )
    assert model.score(Xt, truth > 0) > plain.score(Xt, truth > 0) + 0.02
    model.save(tmp_path / "model.zarr")
    loaded = dkalign.load(tmp_path / "model.zarr")
    assert np.array_equal(loaded.predict_proba(Xt), model.predict_proba(Xt))
    assert loaded.adapt(Xt).score(Xt, truth > 0) >= model.score(Xt, truth > 0) - 0.01
