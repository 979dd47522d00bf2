"""The default method follows a stream only on evidence."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from dkalign import AlignedClassifier

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]


def overlapping(seed, count=250):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 4))
    return X, X[:, 0] + X[:, 1] + 1.2 * random.normal(size=count) > 0


@pytest.fixture(scope="module")
def frozen():
    return AlignedClassifier().fit(*overlapping(0), overlapping(1)[0])


def test_without_evidence_the_frozen_model_stays(frozen):
    model, rows = copy.copy(frozen), overlapping(9)[0]
    for seed in (2, 3):
        model.adapt(overlapping(seed)[0], half_life=100)
    np.testing.assert_allclose(model.predict_proba(rows), frozen.predict_proba(rows), atol=0.01)


def test_a_jump_is_followed_without_a_half_life_and_so_is_the_return(frozen):
    model, (rows, truth) = copy.copy(frozen), overlapping(9)
    right = frozen.score(rows, truth)
    assert model.adapt(4 * overlapping(2)[0] + 30).score(4 * rows + 30, truth) > right - 0.03
    assert model.adapt(overlapping(3)[0]).score(rows, truth) > right - 0.01


def test_labels_teach_a_law_that_the_source_never_showed():
    (X, y), random = overlapping(0), np.random.default_rng(1)
    X[:, 3] = 0
    batch, rows = random.normal(size=(2, 400, 4))
    model = AlignedClassifier().fit(X, y, batch).adapt(batch, np.abs(batch[:, 3]) > 0.7)
    assert model.verdict_["chosen"] == "relearnt"
    assert model.score(rows, np.abs(rows[:, 3]) > 0.7) > 0.9


def test_gradual_drift_is_followed_from_the_previous_model():
    from stream_accuracy import moons, rotating

    source, first, *batches = rotating(moons, 15, 0)
    model = AlignedClassifier().fit(*source, first[0])
    for rows, _ in batches:
        model.adapt(rows)
    assert model.verdict_["chosen"] == "previous" and model.score(*batches[-1]) > 0.95
    for seed in (1, 2, 3):  # The drift has stopped.
        model.adapt(rotating(moons, 15, seed)[-1][0])
    assert model.score(*batches[-1]) > 0.95


@pytest.mark.parametrize("seed", [1, 9])
def test_rows_that_drifted_far_from_the_source_are_no_new_class(seed):
    from stream_accuracy import blobs, rotating

    source, first, *batches = rotating(blobs, 15, seed)
    model = AlignedClassifier().fit(*source, first[0])
    assert min(model.adapt(rows).score(rows, truth, adapt=False) for rows, truth in batches) > 0.9


def test_a_domain_that_has_not_drifted_lets_go_of_a_wrong_labelling():
    """As when one small batch looked like drift by chance."""
    from stream_accuracy import moons, rotating

    source, (rows, truth), (batch, _) = (rotating(moons, 15, seed)[0] for seed in range(3))
    model = AlignedClassifier().fit(*source, rows)
    fits = model.state_.alignment.statistics.fits
    for code, fit in fits.items():
        verdict = fit.verdict | {"chosen": "previous"}
        fits[code] = replace(fit, sharpness=-fit.sharpness, verdict=verdict)
    assert model.adapt(batch).score(rows, truth) > 0.95


def test_suggested_labels_teach_the_boundary_and_are_not_relearnt_from():
    gains = []
    for seed in range(0, 8, 2):  # One draw's gain depends much on the rows that are asked for.
        (X, y), (Xt, truth) = overlapping(seed, 600), overlapping(seed + 1, 1500)
        Xt = Xt + np.array([1.2, 0, 0, 0])  # The rows move, and keep their labels.
        model = AlignedClassifier().fit(X, y, Xt)
        before, asked, yt = (
            model.predict(Xt) == truth,
            model.suggest(Xt, 120),
            np.full(1500, np.nan),
        )
        assert len(set(asked)) == 120
        yt[asked] = truth[asked]
        after = model.fit(X, y * 1.0, Xt, yt).predict(Xt) == truth
        assert "relearnt" not in model.verdict_["weights"]
        gains.append(np.delete(after, asked).mean() - np.delete(before, asked).mean())
    assert min(gains) > 0 and np.mean(gains) > 0.03
    assert not set(model.suggest(Xt, 50)) & set(asked)
