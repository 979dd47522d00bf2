"""Kernel ridge on M landmarks with no N x M matrix, after Falkon (Rudi et al. 2017).

With K the rows' kernel values against the landmarks and G the landmarks' own, minimise

    Σ weight |y - K α|² + penalty αᵀ (G + shift / 2) α.

Landmarks are drawn from the rows, so KᵀK is about a multiple of G², and the normal matrix about
the same multiple of (G + shift)². Conjugate gradients therefore run on β = (G + shift) α, which is
nearly the model's values at the landmarks. The penalty's last term is what makes that square
complete: it needs one Cholesky factor where Falkon needs two, and float32 is enough for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from dkalign.core.projection import KernelBasis
from dkalign.core.samples import Sample
from dkalign.learners.growing.cholesky import ShiftedFactor
from dkalign.linalg.arrays import Array

Summed: TypeAlias = Callable[[Callable[[Sample], Array]], Array]
"""Adds a function up over blocks of rows, whose labels are the outputs to fit."""


@dataclass(frozen=True)
class _Gradient:
    """A block's part of Kᵀ weight (K α - y), or without `labelled` of Kᵀ weight K α."""

    basis: KernelBasis
    coefficients: Array
    labelled: bool

    def __call__(self, block: Sample) -> Array:
        targets = block.y if self.labelled else None
        return self.basis.tiles.normal_product(
            block.rows, self.coefficients, block.weights, targets
        )


def iterates(
    summed: Summed, basis: KernelBasis, factor: ShiftedFactor, penalty: float, start: Array
) -> Iterator[Array]:
    """Ever better α, for one pass each and one to begin. `start` is a guess at β.

    The outputs share their step lengths, so outputs that add up to zero give scores that do.
    """

    def gradient(beta: Array, alpha: Array, labelled: bool) -> Array:
        fitting = summed(_Gradient(basis, alpha.astype(basis.dtype), labelled))
        return factor.solve(fitting + penalty * (beta - factor.shift / 2 * alpha))

    solution = factor.solve(start)
    direction = residual = -gradient(start, solution, True)
    size = np.vdot(residual, residual)
    while True:
        step = factor.solve(direction)
        image = gradient(direction, step, False)
        curvature = np.vdot(direction, image)
        if not curvature > 0:  # Nothing is left but round-off.
            yield solution
            return
        solution = solution + size / curvature * step
        yield solution
        residual = residual - size / curvature * image
        size, before = np.vdot(residual, residual), size
        direction = residual + size / before * direction
