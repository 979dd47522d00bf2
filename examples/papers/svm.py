"""The hinge-loss SVM that is the first paper's final classifier, and its source-only column."""

import warnings

import numpy as np
from real_data import Matrix
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, LinearSVC

from papers.gram import kernel_matrix, paper_gamma
from papers.protocols import Protocol, Scores, Split, best_setting, splits


def source_only(protocol: Protocol, name: str) -> dict:
    """The SVM column for one task."""
    runs = (_unadapted_scores(protocol, name, split) for split in splits(protocol, name))
    return {"SVM": best_setting(runs)}


def kernel_scores(
    split: Split, train: np.ndarray, tests: dict[str, np.ndarray], costs: tuple[float, ...]
) -> Scores:
    """Fit on the kernel matrix `train`, and score on each of the named test kernels."""
    scores = {}
    for cost in costs:
        model = SVC(C=cost, kernel="precomputed").fit(train, split.y)
        for setting, test in tests.items():
            scores[f"{setting} C={cost}".strip()] = _accuracy(split, model.predict(test))
    return scores


def feature_scores(
    split: Split, setting: str, train: Matrix, test: Matrix, costs: tuple[float, ...]
) -> Scores:
    """The same for a linear kernel on features. With two classes, liblinear is far quicker."""
    if len(np.unique(split.y)) > 2:
        return kernel_scores(split, train @ train.T, {setting: test @ train.T}, costs)
    scores = {}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for cost in costs:
            model = LinearSVC(C=cost, loss="hinge", random_state=0).fit(train, split.y)
            scores[f"{setting} C={cost}".strip()] = _accuracy(split, model.predict(test))
    return scores


def _unadapted_scores(protocol: Protocol, name: str, split: Split) -> Scores:
    costs, gamma = protocol.grid.costs, paper_gamma(split.X)
    if protocol.kernel == "linear":
        return feature_scores(split, "", split.X, split.test, costs)
    train, test = (
        kernel_matrix(protocol, name, gamma, rows, split.X).astype(np.float64, copy=False)
        for rows in (split.X, split.test)
    )
    return kernel_scores(split, train, {"": test}, costs)


def _accuracy(split: Split, predicted: np.ndarray) -> float:
    return 100 * float(np.mean(predicted == split.test_labels))
