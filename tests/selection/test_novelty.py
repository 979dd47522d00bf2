"""Rows of a class that the source never saw."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import euclidean_distances

from dkalign import KOT, AlignedClassifier, AlignmentWarning, load
from dkalign.core.geometry.novelty import Among, Novelty

pytestmark = pytest.mark.slow


def blobs(seed, classes, count=600):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=count)
    return random.normal(size=(count, 8)) + 9 * np.eye(8)[y], y


(X, y), (Xt, truth) = blobs(0, 3), blobs(1, 4)


@pytest.fixture(scope="module")
def model():
    with pytest.warns(AlignmentWarning, match=r"About 2\d% of the target's rows are like no class"):
        return AlignedClassifier().fit(X, y, 1.5 * Xt + 4)


def test_the_excess_matches_a_dense_oracle():
    source, target = X[:200], Xt[:150]

    novelty = Novelty.of(source, y[:200])[0]
    among, found = Among.of(novelty, target)

    def nearest(means):
        distances = euclidean_distances(target, means.rows, squared=True) + means.spread
        first, second = np.sort(distances, axis=1)[:, :2].T
        return np.log(0.75 * first + 0.25 * np.minimum(second, 2 * first)), distances.argmin(axis=1)

    (across, theirs), (own, ours) = nearest(novelty.means), nearest(among.means)
    reach = novelty.reach[theirs]
    looser = own - np.median(own) - reach + np.median(novelty.reach)
    shared = (across - reach - looser.clip(0) / 2 + among.figures[ours]) / 2
    np.testing.assert_allclose(found, shared - np.quantile(shared, 0.25), atol=2e-3)
    np.testing.assert_allclose(among.excess(novelty, target), found, atol=1e-6)


def test_a_class_that_is_rare_in_the_source_is_not_novel_for_being_common():
    random = np.random.default_rng(3)
    labels, common = (np.repeat(np.arange(3), n) for n in ([3000, 2000, 30], [300, 200, 300]))
    rows, target = (6 * np.eye(8)[e] + random.normal(size=(len(e), 8)) for e in (labels, common))
    model = AlignedClassifier().fit(rows, labels, target)
    assert np.mean(model.novelty(target[common == 2]) > 0.95) < 0.25
    assert not model.verdict_["novel_share"]


def test_a_new_class_is_found_and_counts_against_the_estimate(model):
    rows, labels = blobs(2, 4)
    novelty, verdict = model.novelty(1.5 * rows + 4), model.verdict_
    assert np.mean(novelty[labels == 3] > 0.95) > 0.95 and np.mean(novelty[labels < 3] > 0.95) < 0.1
    assert verdict["novel_share"] == pytest.approx(np.mean(truth == 3), abs=0.03)
    assert verdict["expected_accuracy"] == pytest.approx(np.mean(truth < 3), abs=0.08)
    assert model.score(1.5 * rows[labels < 3] + 4, labels[labels < 3]) > 0.99


def test_noisier_rows_of_every_class_are_no_new_class():
    y = np.arange(600) % 6
    X, Xt = np.random.default_rng(0).normal(size=(2, 600, 20))
    Xt[:150] *= 2.5
    X, Xt = (rows + 12 * np.eye(20)[y] for rows in (X, Xt))
    model = AlignedClassifier().fit(X, y, Xt)
    assert model.verdict_["novel_share"] == 0 and model.verdict_["expected_accuracy"] > 0.9


def test_a_rows_novelty_does_not_depend_on_its_batch(model):
    rows = 1.5 * blobs(2, 4, 20)[0] + 4
    alone = [model.novelty(row[None])[0] for row in rows]
    np.testing.assert_allclose(alone, model.novelty(rows), atol=1e-4)


def test_a_label_names_the_new_class(model):
    asked, rows = model.suggest(1.5 * Xt + 4, 12), 1.5 * Xt + 4
    assert np.sum(truth[asked] == 3) >= 2
    yt = np.where(np.isin(np.arange(600), asked), truth, np.nan)
    assert AlignedClassifier().fit(X, y, rows, yt).score(rows, truth) > 0.97


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
@pytest.mark.parametrize("aligner", ["auto", KOT(8, kernel="linear")], ids=["auto", "kot"])
def test_adapting_learns_a_new_class_that_sorts_before_the_others(aligner, tmp_path):
    names = np.array(["b", "c", "d", "a"], dtype=object)
    model = AlignedClassifier(aligner).fit(X, names[y], blobs(3, 3)[0])
    model.adapt(Xt, np.where(np.arange(600) < 60, names[truth], None))
    rows, labels = blobs(2, 4)
    assert list(model.classes_) == ["a", "b", "c", "d"]
    assert model.score(rows, names[labels]) > 0.95
    model.save(tmp_path / "model.zarr")
    np.testing.assert_array_equal(load(tmp_path / "model.zarr").predict(rows), model.predict(rows))


@pytest.mark.filterwarnings("error")
def test_rows_like_the_sources_rarely_pass():
    model = AlignedClassifier().fit(X, y, blobs(1, 3)[0])
    assert np.mean(model.novelty(blobs(2, 3, 2000)[0]) > 0.95) < 0.06
    assert model.verdict_["novel_share"] == 0


def test_another_aligner_has_novelty_too():
    model = AlignedClassifier(KOT(8, kernel="linear")).fit(X, y, blobs(1, 3)[0])
    assert roc_auc_score(truth == 3, model.novelty(Xt)) > 0.9


def test_copies_change_no_rows_novelty():
    rows, ids = np.repeat(Xt[:150], 12, axis=0), np.repeat(truth[:150], 12)
    with pytest.warns(AlignmentWarning, match="like no class"):
        rare = AlignedClassifier().fit(X, y, rows).novelty(rows) > 0.95
    assert rare[ids == 3].all() and rare[ids < 3].mean() < 0.12
