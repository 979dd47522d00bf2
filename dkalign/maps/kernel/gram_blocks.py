"""Whole kernel matrices, for users of the paper's kernel machines. No fit forms these."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from dkalign.blocks.passes import collect
from dkalign.blocks.plan import Plan
from dkalign.blocks.products import KernelMatrix
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.linalg.arrays import Array
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.roots import eigenpairs
from dkalign.linalg.tiles import gram


def centred_kernel(kernel: Kernel, rows: Rows, first_row: int, dtype: Any) -> Any:
    """H K H as a lazy Dask array."""
    matrix = KernelMatrix(kernel, rows, anchor_rows(kernel, rows, first_row), np.float64).to_dask()
    return _centred(matrix).astype(dtype)


def full_rank_source_kernel(kernel: Kernel, source: Rows, target: Rows, rho: float) -> Any:
    """KWC's K_ss with the target's whole covariance: W K_XY K_YX W / Nt, W = (C_XX + ρ)^-½."""
    import dask.array as da

    Plan.current().require_client(
        8 * len(source) * (6 * len(source) + 3 * len(target)), "full_rank=True", "Use fewer rows"
    )
    against = partial(gram, kernel, collect("source rows", source))
    own, cross = (
        _centred(against(collect("anchors", anchor_rows(kernel, rows, first_row))))
        for rows, first_row in ((source, 0), (target, len(source)))
    )
    values, vectors = eigenpairs(own / len(source))
    whitened = (vectors / np.sqrt(values.clip(0) + rho)) @ (vectors.T @ cross)
    return da.from_array(whitened @ whitened.T / len(target))


def anchor_rows(kernel: Kernel, rows: Rows, first_row: int) -> Rows:
    """What stands for the rows on a kernel's right side: for a precomputed one, their numbers."""
    return as_rows(first_row + np.arange(len(rows))) if kernel.name == "precomputed" else rows


def _centred(matrix: Array) -> Array:
    matrix = matrix - matrix.mean(axis=0)
    return matrix - matrix.mean(axis=1, keepdims=True)
