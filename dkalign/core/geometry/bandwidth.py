"""Fit a kernel's scale to the source, and notice when the target is out of its reach."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dkalign.core.problem import Problem
from dkalign.errors import option, warn
from dkalign.linalg.arrays import Array, Block, squared_norms, stack
from dkalign.linalg.draws import generator
from dkalign.linalg.kernels import Kernel, l1_distances
from dkalign.linalg.moments import Moments, column_moments
from dkalign.linalg.tiles import gram

_DISTANCE_ROWS = 1024
_REACH_ROWS = 128
_UNDERFLOW = 1e-6
_OUTLYING_MEAN = 100


def rbf_kernel(rows: Block, seed: int, columns: Moments | None = None) -> Kernel:
    """gamma = 1 / the mean squared distance, or the median if a few wild rows make the mean.

    `rows` are a sample of those whose `columns` may be known.
    """
    mean = 2 * float((columns or column_moments(rows)).covariance.sum())
    median = float(np.median(pair_distances(rows, seed)))
    return Kernel("rbf", 1 / (median if 0 < _OUTLYING_MEAN * median < mean else mean or 1.0), {})


def are_weighted_terms(rows: Block) -> bool:
    """As from TF-IDF. One-hot rows are equally far apart too, but their categories interact."""
    if not sp.issparse(rows) or not rows.nnz or rows.data.min() == rows.data.max():
        return False
    lengths = squared_norms(rows)
    return np.allclose(lengths[lengths > 0], 1, atol=0.01)


def pair_distances(rows: Block, seed: int) -> Array:
    """Squared distances in random pairs of rows that differ, or a zero if none do."""
    pairs = generator(seed, "spread").integers(rows.shape[0], size=(2, _DISTANCE_ROWS // 2))
    distances = squared_norms(rows[pairs[0]] - rows[pairs[1]])
    return distances[distances > 0] if distances.any() else distances[:1]


def fitted_kernel(kernel: Kernel, problem: Problem) -> Kernel:
    """The kernel with `gamma` resolved."""
    if kernel.gamma is None and kernel.name == "rbf":
        rows = stack([domain.sample.rows for domain in problem.sources])
        kernel = replace(kernel, gamma=rbf_kernel(rows, problem.seed, problem.source_columns).gamma)
    elif kernel.gamma is None and kernel.name in ("laplacian", "poly"):
        kernel = replace(kernel, gamma=1 / _typical_size(kernel.name, problem))
    if kernel.name in ("rbf", "laplacian"):
        _warn_if_out_of_reach(kernel, problem)
    return kernel


def _typical_size(name: str, problem: Problem) -> float:
    if name == "laplacian":
        count = _DISTANCE_ROWS // len(problem.sources) + 1
        rows = stack([d.sample.evened(count, problem.seed, "gamma").rows for d in problem.sources])
        return float(l1_distances(rows, rows).mean()) or 1.0
    columns = problem.source_columns
    return float(columns.covariance.sum() + columns.mean @ columns.mean)  # The mean squared norm.


def _warn_if_out_of_reach(kernel: Kernel, problem: Problem) -> None:
    target = problem.target.sample.evened(_REACH_ROWS, problem.seed, "reach")
    for domain in problem.sources:
        source = domain.sample.evened(_REACH_ROWS, problem.seed, "reach")
        if np.median(gram(kernel, source.rows, target.rows).max(axis=1)) < _UNDERFLOW:
            warn(
                f"The {kernel.name.upper()} kernel underflows between the {domain.name} and the "
                f"target: at gamma={kernel.gamma:.3g} their rows are too far apart to be compared, "
                "and predictions will be poor. Bring them together with "
                f"{option('normalize', 'zscore')} or {option('normalize', 'l2')}, or use the "
                f"linear kernel. Or lower {option('gamma')}."
            )
