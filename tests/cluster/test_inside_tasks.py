"""dkalign called from Dask's own tasks, on worker processes with one thread each."""

import dask.array as da
import joblib
import numpy as np
import pytest
import zarr
from cluster_jobs import domain
from distributed import get_worker, worker_client
from sklearn.model_selection import GridSearchCV

from dkalign import CORAL, AlignedClassifier

pytestmark = [pytest.mark.processes, pytest.mark.timeout(180)]

X, y = domain(0, rows=300)
Xt, _ = domain(1, shift=0.5, rows=12_000)


def classifier(C=1.0):
    return AlignedClassifier(CORAL(), C=C)


@pytest.fixture(scope="module")
def model():
    return classifier().fit(X, y, Xt)


def test_blocks_are_predicted_on_the_threads_that_hold_them(model, client):
    def predict(block):
        predictions = model.predict(block)
        assert not get_worker().state.long_running  # Or all blocks would be loaded at once.
        return predictions

    blocks = da.from_array(Xt, chunks=(3000, -1))
    for function in (model.predict, predict):
        found = blocks.map_blocks(function, drop_axis=1, dtype=int).compute()
        np.testing.assert_array_equal(found, model.predict(Xt))


@pytest.mark.parametrize("kind", ["memory", "zarr", "persisted", "in worker_client"])
def test_more_fits_than_threads(model, client, kind, tmp_path):
    source, labels, target, make = X, y, Xt, AlignedClassifier

    def fit(_):
        estimator = make(CORAL())
        if kind == "memory":
            return estimator.fit(source, labels, target)
        if kind == "zarr":
            return estimator.fit(source, labels, zarr.open_array(tmp_path / "t.zarr", mode="r"))
        if kind == "persisted":
            return estimator.fit(source, labels, da.from_array(target, (3000, -1)).persist())
        with worker_client():
            return estimator.fit(source, labels, da.from_array(target, (3000, -1)))

    zarr.create_array(tmp_path / "t.zarr", data=Xt, chunks=(3000, 6))
    for fitted in client.gather(client.map(fit, range(3))):
        np.testing.assert_allclose(fitted.predict_proba(X), model.predict_proba(X), atol=1e-6)


def test_a_search_on_joblibs_dask_backend(client):
    def scores(backend):
        with joblib.parallel_config(backend=backend):
            search = GridSearchCV(classifier(), {"C": [1e-4, 1.0]}, cv=2, n_jobs=2)
            return search.fit(X, y, Xt=Xt[:200]).cv_results_["mean_test_score"]

    np.testing.assert_allclose(scores("dask"), scores("sequential"))
