"""The models that the default method is compared with: plain ones, and skada's adapters.

Each takes a task, and gives a fitted model and the target's rows as that model takes them.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import skada
from real_data import Matrix, Task
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC


def fit_svm(X: Matrix, y: np.ndarray, Xt: Matrix, like: Matrix) -> tuple:
    """An RBF SVM with gamma = 1 / mean squared distance in `like`, and the rows to predict from."""
    gamma = 1 / (2 * ((like * like).mean(axis=0) - like.mean(axis=0) ** 2).sum())
    if not sparse.issparse(X):
        return SVC(C=10, gamma=gamma).fit(X, y), Xt
    model = SVC(C=10, kernel="precomputed")  # the same model, ten times sooner on sparse rows
    return model.fit(rbf_kernel(X, gamma=gamma), y), rbf_kernel(Xt, X, gamma=gamma)


def source_only(task: Task) -> tuple:
    return fit_svm(task.X, task.y, task.Xt, task.X)


def peer(make_adapter: Callable, task: Task) -> tuple:
    """One of skada's adapters, then the same SVM."""
    if sparse.issparse(task.X):
        svd = TruncatedSVD(100, random_state=0)
        rows = svd.fit_transform(sparse.vstack([task.X, task.Xt]))
    else:
        rows = np.vstack([task.X, task.Xt])
    rows /= np.sqrt(rows.var(axis=0).mean())  # so that one regularisation suits every set
    domain = np.repeat([1, -1], [len(task.y), task.Xt.shape[0]])
    adapter = make_adapter(rows)
    X, Xt = np.split(adapter.fit_transform(rows, sample_domain=domain), [len(task.y)])
    # Entropic transport shrinks the source, whose bandwidth would then score near chance.
    return fit_svm(X, task.y, Xt, Xt if isinstance(adapter, PlainSinkhornAdapter) else X)


def subspace_alignment(rows: np.ndarray) -> object:
    return skada.SubspaceAlignmentAdapter(n_components=min(rows.shape[1], 30), random_state=0)


class PlainSinkhornAdapter(skada.EntropicOTMappingAdapter):
    """The same iteration without logarithms, which would take an hour on the digits."""

    def _create_transport_estimator(self) -> object:
        return super()._create_transport_estimator().set_params(method="sinkhorn")


def entropic_transport(rows: np.ndarray) -> object:
    """At a twentieth of the median cost, or more where outliers would make it underflow."""
    costs = euclidean_distances(rows, rows[:: len(rows) // 200], squared=True)
    reg = max(0.05, costs.max() / np.median(costs) / 500)
    return PlainSinkhornAdapter(reg_e=reg, norm="median", max_iter=200, tol=1e-6)


ADAPTERS = {
    "skada CORAL": lambda _: skada.CORALAdapter(),
    "skada subspace alignment": subspace_alignment,
    "skada linear OT": lambda _: skada.LinearOTMappingAdapter(reg=0.01),
    "skada entropic OT": entropic_transport,
}
ACADEMIC = {"RBF SVM": source_only} | {name: partial(peer, make) for name, make in ADAPTERS.items()}


def table_features(task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Numbers imputed and scaled by the source, and categories one-hot."""
    steps = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return steps.fit_transform(task.X), steps.transform(task.Xt)


def on_table(trees: bool, make_adapter: Callable | None, task: Task) -> tuple:
    """scikit-learn's linear model or boosted trees as they come, perhaps after an adapter."""
    X, Xt = table_features(task)
    if make_adapter is not None:
        rows, domain = np.vstack([X, Xt]), np.repeat([1, -1], [len(X), len(Xt)])
        X, Xt = np.split(make_adapter(rows).fit_transform(rows, sample_domain=domain), [len(X)])
    if task.is_regression:
        model = HistGradientBoostingRegressor(random_state=0) if trees else Ridge()
    else:
        model = HistGradientBoostingClassifier(random_state=0) if trees else LogisticRegression()
    return model.fit(X, task.y), Xt


TABLES = {
    "linear": partial(on_table, False, None),
    "boosted trees": partial(on_table, True, None),
} | {
    f"{name}, {final}": partial(on_table, final == "trees", make)
    for name, make in ADAPTERS.items()
    if name != "skada entropic OT"  # Its cost matrix would be 10,000 rows square.
    for final in ("linear", "trees")
}
