"""The KOT and KWC columns: a whole grid from one eigensolve of each domain.

This calls the eigensolver, the Lanczos root and the maps that `KOT` and `KWC` are made of, because
the estimators would solve again for each setting. A test holds the two to the same features.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from real_data import Matrix

from dkalign.blocks.sources import as_rows
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.krylov import Eigenpairs, apply_function, block_width, top_eigenpairs
from dkalign.linalg.maps import Spectra, colouring, transport_matrix
from dkalign.maps.kernel.gram_blocks import full_rank_source_kernel
from dkalign.maps.kernel.settings import DEFAULT_TOL
from papers.gram import kernel_matrix, paper_gamma
from papers.protocols import Protocol, Scores, Split, best_setting, splits
from papers.svm import feature_scores, kernel_scores

Between = Callable[[Matrix, Matrix], np.ndarray]


def aligned(protocol: Protocol, name: str) -> dict:
    """The best setting of each column, for one task."""
    runs = [_grid_scores(protocol, name, split) for split in splits(protocol, name)]
    return {column: best_setting(run[column] for run in runs) for column in runs[0]}


class Solved:
    """Both domains' top `count` eigenpairs, which serve every smaller d and every rho."""

    def __init__(self, between: Between, split: Split, count: int, tol: float = DEFAULT_TOL):
        self.tol = tol
        self.source_product = partial(_centred_product, between(split.X, split.X))
        self.source = _solve(self.source_product, split.X.shape[0], count, tol)
        own = between(split.Xt, split.Xt)
        self.target = _solve(partial(_centred_product, own), len(own), count, tol)
        weights = (self.target.vectors / np.sqrt(len(own) * self.target.values)).astype(own.dtype)
        scores, fitted = (
            (matrix @ weights).astype(np.float64) for matrix in (between(split.X, split.Xt), own)
        )
        test = fitted if split.test is split.Xt else between(split.test, split.Xt) @ weights
        self.scores, self.test = scores - scores.mean(axis=0), test - fitted.mean(axis=0)

    def kot(self, d: int, reg: float) -> np.ndarray:
        source, values, scores = self.source.top(d), self.target.values[:d], self.scores[:, :d]
        cosines = scores.T @ source.vectors / np.sqrt(len(scores) * source.values)
        rho = reg * min(source.values[-1], values[-1])
        return scores @ transport_matrix(Spectra(values, None, source.values, cosines), rho)

    def kwc(self, rho: float) -> np.ndarray:
        """The first d columns are the features for d components."""
        whitened = apply_function(
            self.source_product,
            lambda values: (values + rho) ** -0.5,
            self.scores,
            self.tol,
            len(self.scores),
        )
        return whitened.result * colouring(Spectra(self.target.values), rho)


def _grid_scores(protocol: Protocol, name: str, split: Split) -> dict[str, Scores]:
    grid, gamma = protocol.grid, paper_gamma(split.X)
    solved = Solved(partial(kernel_matrix, protocol, name, gamma), split, max(grid.dimensions))
    full_rank = protocol.data_set != "newsgroups"  # There it would take hours.
    full, low, kot = {}, {}, {}
    for d in grid.dimensions:
        for reg in grid.kot_reg:
            features = solved.kot(d, reg), solved.test[:, :d]
            kot |= feature_scores(split, f"d={d} reg={reg}", *features, grid.costs)
    for scaled_rho in grid.kwc_rho:
        rho, tests = scaled_rho / len(split.y), {}
        whitened = solved.kwc(rho)
        for d in grid.dimensions:
            setting, train, test = f"d={d} rho={scaled_rho}/Ns", whitened[:, :d], solved.test[:, :d]
            low |= feature_scores(split, setting, train, test, grid.costs)
            if full_rank:
                tests[setting] = test @ train.T
        if full_rank:
            rows = as_rows(split.X), as_rows(split.Xt)
            k_ss = full_rank_source_kernel(Kernel(protocol.kernel, gamma, {}), *rows, rho)
            full |= kernel_scores(split, np.asarray(k_ss), tests, grid.costs)
    return {"KOT": kot} | ({"KWC": full, "KWC, low rank": low} if full else {"KWC": low})


def _centred_product(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    product = matrix @ (vectors - vectors.mean(axis=0)).astype(matrix.dtype)
    return (product - product.mean(axis=0, dtype=np.float64)) / len(matrix)


def _solve(product: Callable, size: int, count: int, tol: float) -> Eigenpairs:
    start = np.random.default_rng(0).standard_normal((size, block_width(count)))
    pairs, _ = top_eigenpairs(product, start - start.mean(axis=0), count, tol)
    return pairs
