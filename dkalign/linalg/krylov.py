"""Block Krylov methods for a positive semi-definite matrix known only by its products."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.linalg.roots import EPS, eigenpairs
from dkalign.records import record

Product = Callable[[Array], Array]

RANK_CUTOFF = 1e-6
"""Eigenvalues under this share of the largest count as zero, in float32 and float64 alike."""
BASIS_BLOCKS = 6
"""The eigensolver restarts rather than hold more blocks than this."""
MAX_PASSES = 200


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
    following: tuple[Array, Array] | None = None,
) -> tuple[Eigenpairs, Array]:
    """Up to `count` eigenpairs within the rank, and the matrix times their vectors.

    Grows the span of `start` until every residual is under `tol` or down to the round-off of
    `product`, which is `eps` times `scale` or the largest eigenvalue. Rough values and vectors
    `following` those in `start` speed that up.
    """
    width = block_width(count)
    space = _Subspace(product, len(start))
    space.extend(start)
    while True:
        values, rotation = eigenpairs(space.projected)
        vectors, images = space.basis @ rotation[:, :width], space.images @ rotation[:, :width]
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
        if space.basis.shape[1] + width > BASIS_BLOCKS * width:
            space.restart(rotation[:, : 2 * width], values[: 2 * width])
        if following is not None:
            directions = _preconditioned(directions, leading, *following)
        if not space.extend(directions[:, residuals > noise]):
            converged = True
            break
    kept = min(count, int(np.sum(leading > cutoff)))
    relative = residuals[:kept] / leading[:kept]
    pairs = Eigenpairs(leading[:kept], vectors[:, :kept].copy(), relative, space.passes, converged)
    return pairs, images[:, :kept].copy()


def _preconditioned(residuals: Array, shifts: Array, values: Array, vectors: Array) -> Array:
    """(θ - C)⁻¹ r on the next eigenvectors, which are what slows convergence (Davidson's idea)."""
    gaps = np.maximum(shifts - values[:, None], 0.1 * np.abs(shifts))
    gains = np.divide(values[:, None], gaps, out=np.zeros_like(gaps), where=gaps > 0).clip(0, 10)
    along = vectors.T @ residuals.astype(vectors.dtype)
    return residuals + vectors @ (along * gains).astype(vectors.dtype)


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
    while True:
        values, rotation = eigenpairs(space.projected)
        inner = (rotation * function(values.clip(0))) @ (rotation.T @ (space.basis.T @ block))
        result, image = space.basis @ inner, space.images @ inner
        current = watched(result, image)
        converged = previous is not None and bool(
            np.all(_column_norms(current - previous) <= tol * _column_norms(current))
        )
        if converged or space.passes >= MAX_PASSES or space.basis.shape[1] + added > max_columns:
            return Applied(result, image, space.passes, converged)
        added, previous = space.extend(space.images[:, space.basis.shape[1] - added :]), current
        if not added:
            return Applied(result, image, space.passes, True)


class _Subspace:
    """An orthonormal basis Q, with C Q and Qᵀ C Q."""

    def __init__(self, product: Product, size: int) -> None:
        self._product = product
        self.basis = self.images = np.empty((size, 0))
        self.projected = np.empty((0, 0))
        self.passes = 0

    def extend(self, block: Array) -> int:
        """Add what is new in `block`, at the cost of one product. Returns how many columns."""
        block = _orthonormal_remainder(block, self.basis)
        if not block.shape[1]:
            return 0
        image = self._product(block)
        cross = self.basis.T @ image
        self.projected = np.block([[self.projected, cross], [cross.T, block.T @ image]])
        self.basis = np.hstack([self.basis, block])
        self.images = np.hstack([self.images, image])
        self.passes += 1
        return block.shape[1]

    def restart(self, rotation: Array, values: Array) -> None:
        self.basis, self.images = self.basis @ rotation, self.images @ rotation
        self.projected = np.diag(values)


def _orthonormal_remainder(block: Array, basis: Array) -> Array:
    norms = _column_norms(block)
    block = block / np.where(norms > 0, norms, 1)
    # Twice, through the Gram matrix: all GEMM, and the second round repairs the first.
    for least in (EPS**1.5, 0.25):
        if basis.shape[1]:
            block -= basis @ (basis.T @ block)
        values, vectors = np.linalg.eigh(block.T @ block)
        kept = values > max(least, 256 * EPS * values.max(initial=0))
        block = block @ (vectors[:, kept] / np.sqrt(values[kept]))
    return block


def _column_norms(block: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->j", block, block))
