"""Block Krylov methods for a positive semi-definite matrix known only by its products."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dkalign.linalg.arrays import Array, spans
from dkalign.linalg.roots import EPS, eigenpairs
from dkalign.records import record

Product = Callable[[Array], Array]
Preconditioner = Callable[[Array, Array], Array]
"""From residuals and their pairs' eigenvalues to better directions to search in."""

RANK_CUTOFF = 1e-6
"""Eigenvalues under this share of the largest count as zero, in float32 and float64 alike."""
BASIS_BLOCKS = 6
"""The eigensolver restarts rather than hold more blocks than this."""
MAX_PASSES = 200
_TILE_ROWS = 1024


@record("eigenpairs")
class Eigenpairs:
    """Leading eigenpairs, largest first. `residuals` are |C v - λ v| / λ."""

    values: Array
    vectors: Array
    residuals: Array
    passes: int
    converged: bool

    def top(self, count: int) -> Eigenpairs:
        return Eigenpairs(
            self.values[:count],
            self.vectors[:, :count],
            self.residuals[:count],
            self.passes,
            self.converged,
        )


class Applied(NamedTuple):
    """f(C) @ block and C @ f(C) @ block."""

    result: Array
    image: Array
    passes: int
    converged: bool


def block_width(count: int) -> int:
    """Columns to iterate on for `count` pairs. The spare ones widen the gap that sets the rate."""
    return count + max(10, count // 3)


def top_eigenpairs(
    product: Product,
    start: Array,
    count: int,
    tol: float,
    eps: float = EPS,
    scale: float = 0.0,
    precondition: Preconditioner | None = None,
) -> tuple[Eigenpairs, Array]:
    """Up to `count` eigenpairs within the rank, and the matrix times their vectors.

    Grows the span of `start` until every residual is under `tol` or down to the round-off of
    `product`, which is `eps` times `scale` or the largest eigenvalue.
    """
    width = block_width(count)
    space = _Subspace(product, len(start))
    space.extend(start)
    while True:
        values, rotation = eigenpairs(space.projected)
        vectors, images = space.combined(rotation[:, :width])
        leading = values[: vectors.shape[1]]
        directions = images - vectors * leading
        residuals = _column_norms(directions)
        largest = values.max(initial=0)
        noise = 4 * eps * max(largest, scale)
        cutoff = max(RANK_CUTOFF * largest, 16 * EPS * scale)
        # A pair that cannot rise above the cutoff is settled too.
        settled = (residuals <= np.maximum(tol * leading, noise)) | (leading + residuals < cutoff)
        converged = bool(settled[:count].all())
        if converged or space.passes >= MAX_PASSES:
            break
        if space.size + width > BASIS_BLOCKS * width:
            space.restart(rotation[:, : 2 * width], values[: 2 * width])
        if precondition is not None:
            directions = precondition(directions, leading)
        if not space.extend(directions[:, residuals > np.maximum(tol * leading / 4, noise)]):
            converged = True
            break
    kept = min(count, int(np.sum(leading > cutoff)))
    relative = residuals[:kept] / leading[:kept]
    pairs = Eigenpairs(leading[:kept], vectors[:, :kept].copy(), relative, space.passes, converged)
    return pairs, images[:, :kept].copy()


def by_next_pairs(values: Array, vectors: Array, residuals: Array, shifts: Array) -> Array:
    """Precondition with rough eigenpairs past the wanted ones, which are what slows convergence."""
    along = vectors.T @ residuals.astype(vectors.dtype)
    return residuals + vectors @ (along * (_gains(values, shifts) - 1)).astype(vectors.dtype)


def by_diagonal(diagonal: Array, residuals: Array, shifts: Array) -> Array:
    """Precondition with the matrix's diagonal, which holds most of a sparse covariance."""
    return residuals * _gains(diagonal, shifts)


def _gains(values: Array, shifts: Array) -> Array:
    """θ / |θ - λ|, at most 10: Davidson's correction, kept positive so that it cannot stall."""
    ratios = values[:, None] / np.maximum(shifts, EPS * shifts.max())
    return 1 / np.clip(np.abs(1 - ratios), 0.1, 1)


def apply_function(
    product: Product,
    function: Callable[[Array], Array],
    block: Array,
    tol: float,
    max_columns: int,
    watched: Callable[[Array, Array], Array] = lambda result, _image: result,
) -> Applied:
    """f(C) @ block by block Lanczos, until no column of `watched(result, image)` moves by `tol`."""
    space = _Subspace(product, len(block))
    added, previous = space.extend(block), None
    along = space.bases[-1].T @ block  # Later blocks are orthogonal to it.
    while True:
        values, rotation = eigenpairs(space.projected)
        inner = (rotation * function(values.clip(0))) @ (rotation[: len(along)].T @ along)
        result, image = space.combined(inner)
        current = watched(result, image)
        converged = previous is not None and bool(
            np.all(_column_norms(current - previous) <= tol * _column_norms(current))
        )
        if converged or space.passes >= MAX_PASSES or space.size + added > max_columns:
            return Applied(result, image, space.passes, converged)
        added, previous = space.extend(space.images[-1]), current
        if not added:
            return Applied(result, image, space.passes, True)


class _Subspace:
    """An orthonormal basis Q, with C Q and Qᵀ C Q. Long vectors stay in blocks, never copied."""

    def __init__(self, product: Product, length: int) -> None:
        self._product = product
        self.bases, self.images = [np.empty((length, 0))], [np.empty((length, 0))]
        self.projected = np.empty((0, 0))
        self.passes = 0

    @property
    def size(self) -> int:
        return len(self.projected)

    def extend(self, block: Array) -> int:
        """Add what is new in `block`, at the cost of one product. Returns how many columns."""
        block = self._orthonormal_remainder(block)
        if not block.shape[1]:
            return 0
        image = self._product(block)
        cross = np.vstack([basis.T @ image for basis in self.bases])
        self.projected = np.block([[self.projected, cross], [cross.T, block.T @ image]])
        self.bases.append(block)
        self.images.append(image)
        self.passes += 1
        return block.shape[1]

    def combined(self, coefficients: Array) -> tuple[Array, Array]:
        """Q @ coefficients and C Q @ coefficients."""
        return _combination(self.bases, coefficients), _combination(self.images, coefficients)

    def restart(self, rotation: Array, values: Array) -> None:
        self.bases = [_combination(self.bases, rotation)]
        self.images = [_combination(self.images, rotation)]
        self.projected = np.diag(values)

    def _orthonormal_remainder(self, block: Array) -> Array:
        norms = _column_norms(block)
        block = block / np.where(norms > 0, norms, 1)
        # Through the Gram matrix, which is all GEMM; a second round repairs what that cancels.
        for least in (EPS**1.5, 0.25):
            along = np.vstack([basis.T @ block for basis in self.bases])
            block -= _combination(self.bases, along)
            values, vectors = np.linalg.eigh(block.T @ block)
            kept = values > max(least, 256 * EPS * values.max(initial=0))
            block = block @ (vectors[:, kept] / np.sqrt(values[kept]))
            # Removing more than remains would magnify the basis's own errors, pass after pass.
            if values.min(initial=1) > max(1e-3, 4 * np.sum(along**2)):
                break
        return block


def _combination(blocks: list[Array], coefficients: Array) -> Array:
    """hstack(blocks) @ coefficients, a cache-sized stretch of rows at a time."""
    total = np.empty((len(blocks[0]), coefficients.shape[1]))
    for rows in spans(len(total), _TILE_ROWS):
        np.matmul(np.hstack([block[rows] for block in blocks]), coefficients, out=total[rows])
    return total


def _column_norms(block: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", block, block))
