"""Whole kernel matrices. The papers' tasks are small enough to hold them."""

from functools import lru_cache

import numpy as np
from real_data import Matrix, load_task, task_names
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances, pairwise_kernels

from papers.protocols import Protocol

_TASKS_IN_PAIR = 36


def paper_gamma(X: Matrix) -> float:
    """One over the mean squared distance between rows."""
    return float(1 / (2 * ((X * X).mean(axis=0) - X.mean(axis=0) ** 2).sum()))


def kernel_matrix(
    protocol: Protocol, name: str, gamma: float, rows: Matrix, columns: Matrix
) -> np.ndarray:
    """The kernel between two sets of the task's rows."""
    if protocol.data_set != "newsgroups":
        return pairwise_kernels(rows, columns, protocol.kernel, filter_params=True, gamma=gamma)
    prints, distances = _corpus(task_names("newsgroups").index(name) // _TASKS_IN_PAIR)
    row_at, column_at = (np.searchsorted(prints, _fingerprints(each)) for each in (rows, columns))
    matrix = np.empty((len(row_at), len(column_at)), np.float32)
    for out, position in zip(matrix, row_at, strict=True):
        picked = distances[position].take(column_at)
        # Between rows of unit length, the inner product is 1 - distance² / 2.
        out[:] = np.exp(-gamma * picked) if protocol.kernel == "rbf" else 1 - picked / 2
    return matrix


@lru_cache(maxsize=1)
def _corpus(pair: int) -> tuple[np.ndarray, np.ndarray]:
    """Sorted fingerprints of the documents that a pair's 36 tasks share, and squared distances."""
    task = load_task("newsgroups", task_names("newsgroups")[pair * _TASKS_IN_PAIR])
    documents = sparse.vstack([task.X, task.Xt], format="csr")
    prints, first = np.unique(_fingerprints(documents), return_index=True)
    return prints, euclidean_distances(documents[first].astype(np.float32), squared=True)


def _fingerprints(documents: Matrix) -> np.ndarray:
    return documents @ np.random.default_rng(0).random(documents.shape[1])
