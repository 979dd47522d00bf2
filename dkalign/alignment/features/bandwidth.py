"""Fit a kernel's scale to the source, and notice when the target is out of its reach."""

from dataclasses import replace

import numpy as np

from dkalign.alignment.core.problem import Problem
from dkalign.errors import warn
from dkalign.linalg.arrays import stack
from dkalign.linalg.kernels import Kernel, l1_distances
from dkalign.linalg.tiles import gram

_DISTANCE_ROWS = 1024
_REACH_ROWS = 128
_UNDERFLOW = 1e-6


def fitted_kernel(kernel: Kernel, problem: Problem) -> Kernel:
    """The kernel with `gamma` resolved."""
    if kernel.gamma is None and kernel.name in ("rbf", "laplacian", "poly"):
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
    variance = float(columns.covariance.sum())
    # The mean squared distance over all pairs of rows, or the mean squared norm.
    return 2 * variance if name == "rbf" else variance + float(columns.mean @ columns.mean)


def _warn_if_out_of_reach(kernel: Kernel, problem: Problem) -> None:
    target = problem.target.sample.evened(_REACH_ROWS, problem.seed, "reach")
    for domain in problem.sources:
        source = domain.sample.evened(_REACH_ROWS, problem.seed, "reach")
        if np.median(gram(kernel, source.rows, target.rows).max(axis=1)) < _UNDERFLOW:
            warn(
                f"The {kernel.name.upper()} kernel underflows between the {domain.name} and the "
                f"target: at gamma={kernel.gamma:.3g} their rows are too far apart to be compared, "
                'and predictions will be poor. Bring them together with normalize="zscore" or '
                'normalize="l2", lower gamma, or use the linear kernel.'
            )
