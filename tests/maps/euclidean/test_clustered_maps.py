"""C-GMCV: Algorithm 1, the classes as clusters, and the maps between pairs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from papers.toys import kl_divergence, three_clusters
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.svm import SVC

from dkalign import GMCV, AlignedClassifier, AlignedRegressor, AlignmentWarning, InputError
from dkalign.maps.euclidean import pairing


@pytest.mark.parametrize("rotate", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_clusters_bring_the_toy_closer_than_one_map(rotate, seed):
    X, Xt = three_clusters(seed)
    clustered = GMCV(10, rotate=rotate, random_state=seed).fit_transform(X, Xt=Xt)
    assert kl_divergence(clustered, Xt) < kl_divergence(GMCV().fit_transform(X, Xt=Xt), Xt) / 2


def dense_algorithm_1(X, Xt, centres, rotate):
    """Labels kept in arrays and distances formed in full. `centres` start k-means."""
    source, target = ((rows - rows.mean(axis=0)) / rows.std(axis=0) for rows in (X, Xt))
    labels = KMeans(len(centres), init=source[centres], tol=0).fit_predict(source)
    metric = np.eye(X.shape[1])
    if rotate:
        ours, theirs = (np.linalg.svd(rows, full_matrices=False)[2] for rows in (source, target))
        rotation = ours.T @ np.diag(np.sign(np.diag(ours @ theirs.T))) @ theirs
        values, vectors = np.linalg.eigh((rotation + rotation.T) / 2)
        source, metric = source @ rotation, (vectors * np.maximum(values, 0.1)) @ vectors.T

    def means(rows, labels):
        return np.array([rows[labels == k].mean(axis=0) for k in np.unique(labels)])

    def nearest_source_mean(labels):
        return np.unique(labels)[cdist(target, means(source, labels)).argmin(axis=1)]

    target_labels, radii_so_far, changes = nearest_source_mean(labels), [], []
    while True:
        alive, radii = np.unique(target_labels), np.zeros(len(centres))
        radii[alive] = [np.sqrt(source[labels == k].var(axis=0).sum()) for k in alive]
        radii_so_far.append(radii / radii.max())
        bregman = cdist(source, means(target, target_labels), "mahalanobis", VI=metric) ** 2
        costs = 0.6 * bregman / bregman.mean() + 0.4 * np.mean(radii_so_far, axis=0)[alive]
        before = labels, target_labels
        labels = alive[costs.argmin(axis=1)]
        target_labels = nearest_source_mean(labels)
        changes.append(max(np.mean(labels != before[0]), np.mean(target_labels != before[1])))
        if changes[-1] < 0.02 and set(labels) == set(target_labels):
            return labels, target_labels, changes


@pytest.mark.parametrize("rotate", [True, False])
def test_matches_a_dense_algorithm_1(monkeypatch, rotate):
    random = np.random.default_rng(0)
    blobs = 6 * random.normal(size=(7, 4))
    X = blobs.repeat(60, axis=0) + random.normal(size=(420, 4)) * 0.3
    Xt = (blobs[:5] + random.normal(size=(5, 4))).repeat(70, axis=0) + random.normal(size=(350, 4))
    starts = np.arange(7) * 60
    monkeypatch.setattr(pairing, "seed_centres", lambda points, *_: points[starts])
    labels, target_labels, changes = dense_algorithm_1(X, Xt, starts, rotate)
    model = GMCV(7, rotate=rotate).fit(X, Xt=Xt)
    assert_array_equal(np.unique(labels)[model.predict_cluster(X, domain="source")], labels)
    assert_array_equal(np.unique(target_labels)[model.predict_cluster(Xt)], target_labels)
    assert_allclose(model.history_["changed"], changes)


def test_exposes_shrinking_clusters_whose_pairs_are_matched():
    X, Xt = three_clusters(0)
    model = GMCV(12).fit(X, Xt=Xt)
    history = model.history_
    assert 12 > model.n_clusters_ == history["n_clusters"][-1] >= 3
    assert np.all(np.diff(history["n_clusters"]) <= 0)
    assert history["changed"][-1] < 0.02 < history["changed"][0]
    assert np.all(history["kl_divergence"] > 0)
    ours, theirs = model.predict_cluster(X, domain="source"), model.predict_cluster(Xt)
    assert_array_equal(np.bincount(ours), model.source_cluster_sizes_)
    assert_array_equal(np.bincount(theirs), model.target_cluster_sizes_)
    moved = model.transform(X, domain="source")
    for cluster, partner in enumerate(model.cluster_mapping_):
        assert_allclose(moved[ours == partner].mean(axis=0), Xt[theirs == cluster].mean(axis=0))


def test_the_divergence_is_that_of_the_fitted_gaussians():
    rows = np.random.default_rng(0).normal(size=(2, 20_000, 2))
    correlated = rows[1] @ np.linalg.cholesky([[1, 0.6], [0.6, 1]]).T
    divergence = GMCV(1, rotate=False).fit(rows[0], Xt=correlated).history_["kl_divergence"]
    assert divergence == pytest.approx([(2 / 0.64 - 2 + np.log(0.64)) / 2], rel=0.05)


def test_more_clusters_than_distinct_rows():
    X = np.tile(np.eye(3), (4, 1))
    assert_allclose(GMCV(50, rotate=False).fit_transform(X, Xt=X + 2), X + 2)


def test_unsettled_clusters_warn(monkeypatch):
    monkeypatch.setattr(pairing, "MAX_ITERATIONS", 1)
    X, Xt = three_clusters(0)
    with pytest.warns(AlignmentWarning, match="not settled"):
        GMCV(10).fit(X, Xt=Xt)


def test_too_many_clusters_for_memory_are_refused():
    X = np.random.default_rng(0).normal(size=(3000, 2000)).astype(np.float32)
    with pytest.raises(InputError, match="fewer clusters"):
        GMCV(3000).fit(X, Xt=X)


def swapped_classes():
    """The first and last classes trade places, which no unlabelled method can see."""
    X, Xt = three_clusters(0)
    y = np.repeat(["a", "b", "c"], 300)
    return X, y, Xt, y[::-1]


def test_classes_are_matched_in_mean_and_covariance():
    X, y, Xt, yt = swapped_classes()
    moved = GMCV("classes", reg=0).fit_transform(X, y, Xt, yt)
    for label in "abc":
        assert_allclose(moved[y == label].mean(axis=0), Xt[yt == label].mean(axis=0), atol=0.05)
        assert_allclose(np.cov(moved[y == label].T), np.cov(Xt[yt == label].T), atol=0.1)


def test_one_labelled_row_a_class_is_enough():
    X, y, Xt, truth = swapped_classes()
    yt = np.where(np.arange(900) % 300 == 0, truth, None)
    single, by_class = (AlignedClassifier(GMCV(c), estimator=SVC()) for c in (None, "classes"))
    assert single.fit(X, y, Xt, yt).score(Xt, truth) < 0.5
    assert by_class.fit(X, y, Xt, yt).score(Xt, truth) > 0.95


def test_a_class_with_no_target_label_takes_the_single_map():
    X, y, Xt, truth = swapped_classes()
    model = GMCV("classes").fit(X, y, Xt, np.where(truth == "a", None, truth))
    assert_array_equal(model.cluster_mapping_, [1, 2])
    single = GMCV().fit_transform(X, Xt=Xt)
    assert_allclose(model.transform(X[:300], domain="source"), single[:300])


def test_each_source_is_clustered_by_itself():
    (first, Xt), (second, _) = three_clusters(0), three_clusters(1)
    rows, ids = np.vstack([first, 3 * second, Xt]), np.repeat([0, 5, -1], 900)
    model = GMCV(8).fit(rows, sample_domain=ids)
    assert len(model.history_) == 2
    assert kl_divergence(model.transform(3 * second, domain=5), Xt) < 1.5
    assert_array_equal(
        np.bincount(model.predict_cluster(3 * second, domain=5)), model.source_cluster_sizes_[1]
    )


def test_what_clusters_cannot_do_is_explained():
    X, y, Xt, yt = swapped_classes()
    with pytest.raises(InputError, match="needs the source again"):
        AlignedClassifier(GMCV(4)).fit(X, y, Xt).adapt(Xt)
    with pytest.raises(InputError, match="pass `yt=`"):
        GMCV("classes").fit(X, y, Xt)
    with pytest.raises(InputError, match="for classification"):
        AlignedRegressor(GMCV("classes")).fit(X, X[:, 0], Xt, Xt[:, 0])
    with pytest.raises(InputError, match="no clusters"):
        GMCV().fit(X, Xt=Xt).predict_cluster(Xt)
    with pytest.raises(InputError, match="number of clusters"):
        GMCV("classes").fit(X, y, Xt, yt).predict_cluster(Xt)
