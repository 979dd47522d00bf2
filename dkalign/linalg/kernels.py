"""Kernels, each as a way to fill one tile of values against fixed anchor rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp
from numpy.lib.introspect import opt_func_info

from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block, squared_norms, unit_rows, with_values
from dkalign.linalg.inner_products import InnerProducts
from dkalign.records import record

# float32 loses about this many units of round-off in an exponent before float64 takes over.
_LARGEST_SINGLE_EXPONENT = 64
_ORIGIN_ROWS = 256
_NEGLIGIBLE_RANGE = 0.75  # Of the exponents that a dtype has: 10⁻²⁸ in float32.


@record("kernel")
class Kernel:
    """A named kernel, or `function` when the name is "callable". `gamma` is None until resolved."""

    name: str
    gamma: float | None
    params: dict[str, Any]
    function: Callable[..., Any] | None = None

    @property
    def is_linear(self) -> bool:
        """Whether the feature space is the input space, after scaling rows for the cosine."""
        return self.name in ("linear", "cosine")

    @property
    def is_definite(self) -> bool:
        """Whether the kernel is positive semi-definite by construction."""
        return self.name not in ("callable", "precomputed") and self.params.get("coef0", 0) >= 0


class BoundKernel(Protocol):
    """A kernel bound to anchors, which are split into panels."""

    dtype: np.dtype[Any]

    def prepare(self, rows: Block) -> Any:
        """Do for some rows what every panel needs."""

    def fill(self, prepared: Any, panel: int, out: Array) -> None:
        """Write k(rows, the panel's anchors) into `out`."""


def bound_kernel(kernel: Kernel, anchors: Block, panels: list[slice], dtype: Any) -> BoundKernel:
    kinds: dict[str, Callable[..., BoundKernel]] = {
        "rbf": _Gaussian,
        "laplacian": _Laplacian,
        "callable": _Called,
        "precomputed": _Precomputed,
    }
    return kinds.get(kernel.name, _Polynomial)(kernel, anchors, panels, np.dtype(dtype))


@cache
def _has_fast_exp2() -> bool:
    """A third quicker than exp where NumPy vectorises it (AVX-512), and far slower elsewhere."""
    loops = opt_func_info("^exp2$", "float32").get("exp2", {}).values()
    return any(not loop["current"].startswith("baseline") for loop in loops)


class _Gaussian:
    """exp(-γ|x - a|²) = exp(x·a - ½|x|² - ½|a|²) for rows scaled by √(2γ): one GEMM, one exp."""

    def __init__(self, kernel: Kernel, anchors: Block, panels: list[slice], dtype: Any) -> None:
        self._exp: np.ufunc = np.exp2 if _has_fast_exp2() else np.exp
        self._unit = math.log(2) if _has_fast_exp2() else 1.0
        self._scale = math.sqrt(2 * (kernel.gamma or 0) / self._unit)
        # Far from the origin the three terms would cancel.
        some = None if sp.issparse(anchors) else anchors[:: len(anchors) // _ORIGIN_ROWS + 1]
        self._origin = None if some is None else some.mean(0, np.float64)
        self.dtype = dtype
        scaled, norms = self._scaled(anchors)
        if norms.min(initial=0) * self._unit < -_LARGEST_SINGLE_EXPONENT:
            self.dtype = np.dtype(np.float64)
            scaled, norms = self._scaled(anchors)
        self._products = InnerProducts(scaled, panels, self.dtype, (1.0, norms))
        self._reach = math.sqrt(-norms.min(initial=0))
        # Values and their products stay clear of subnormal numbers, which are many times slower.
        self._floor = _NEGLIGIBLE_RANGE * math.log(np.finfo(self.dtype).tiny) / self._unit

    def _scaled(self, rows: Block) -> tuple[Block, Array]:
        wide = np.result_type(rows.dtype, self.dtype)  # Rounding comes last, whatever the units.
        if self._origin is None:
            values = np.multiply(rows.data, self._scale, dtype=wide)
            scaled = with_values(rows, values.astype(self.dtype, copy=False))
            return scaled, squared_norms(scaled) / -2
        scaled = np.subtract(rows, self._origin, dtype=wide)
        scaled *= self._scale
        scaled = scaled.astype(self.dtype, copy=False)
        return scaled, np.einsum("ij,ij->i", scaled, scaled) / -2

    def prepare(self, rows: Block) -> Any:
        scaled, norms = self._scaled(rows)
        may_underflow = math.sqrt(-norms.min(initial=0)) + self._reach > math.sqrt(-self._floor)
        return self._products.prepare(scaled, (norms, 1.0)), may_underflow

    def fill(self, prepared: Any, panel: int, out: Array) -> None:
        rows, may_underflow = prepared
        self._products.fill(rows, panel, out)
        if may_underflow:
            out.clip(self._floor, 0, out=out)
        self._exp(out, out=out)


class _Polynomial:
    """(γ x·a + coef0)^degree, which covers the linear and cosine kernels."""

    def __init__(self, kernel: Kernel, anchors: Block, panels: list[slice], dtype: Any) -> None:
        self.dtype = dtype
        self._unit = kernel.name == "cosine"
        self._degree = kernel.params.get("degree", 1)
        scaled = self._scaled(anchors) * float(kernel.gamma or 1)
        self._products = InnerProducts(scaled, panels, dtype, (kernel.params.get("coef0", 0.0),))

    def _scaled(self, rows: Block) -> Block:
        rows = rows.astype(self.dtype, copy=False)
        return unit_rows(rows) if self._unit else rows

    def prepare(self, rows: Block) -> Any:
        return self._products.prepare(self._scaled(rows), (1.0,))

    def fill(self, prepared: Any, panel: int, out: Array) -> None:
        self._products.fill(prepared, panel, out)
        base = out.copy() if self._degree > 2 else out
        for _ in range(self._degree - 1):  # Many times faster than `power`.
            out *= base


class _Pairwise:
    """A kernel that needs its rows and anchors as they are."""

    def __init__(self, kernel: Kernel, anchors: Block, panels: list[slice], dtype: Any) -> None:
        self.dtype = dtype
        self._kernel = kernel
        self._panels = [anchors[panel] for panel in panels]

    def prepare(self, rows: Block) -> Any:
        return rows


class _Laplacian(_Pairwise):
    """exp(-γ|x - a|₁)."""

    def fill(self, prepared: Any, panel: int, out: Array) -> None:
        distances = l1_distances(prepared, self._panels[panel])
        np.multiply(distances, -(self._kernel.gamma or 0), out=out, casting="same_kind")
        np.exp(out, out=out)


class _Precomputed(_Pairwise):
    """A row holds its own kernel values, and an anchor is the number of a column."""

    def fill(self, prepared: Any, panel: int, out: Array) -> None:
        values = prepared[:, self._panels[panel]]
        out[:] = values.toarray() if sp.issparse(values) else values


class _Called(_Pairwise):
    """The user's function of two blocks of rows, or of two lists of objects."""

    def fill(self, prepared: Any, panel: int, out: Array) -> None:
        assert self._kernel.function is not None
        pair = [_as_argument(rows) for rows in (prepared, self._panels[panel])]
        values = self._kernel.function(*pair, **self._kernel.params)
        values = values.toarray() if sp.issparse(values) else np.asarray(values)
        if values.shape != out.shape:
            raise InputError(
                f"The kernel function returned shape {values.shape} for {out.shape[0]} and "
                f"{out.shape[1]} rows. It gets two blocks of rows and must return a value for "
                "every pair."
            )
        out[:] = values
        if not np.isfinite(out).all():
            raise InputError("The kernel function returned NaN or infinity.")


def _as_argument(rows: Block) -> Any:
    # A copy, because a function that works in place must not reach the caller's array.
    return list(rows) if rows.dtype == object else rows.copy()


def l1_distances(rows: Block, others: Block) -> Array:
    if sp.issparse(rows):
        from sklearn.metrics.pairwise import manhattan_distances

        return np.asarray(manhattan_distances(*map(_with_int32_indices, (rows, others))))
    from scipy.spatial.distance import cdist

    return cdist(rows, others, "cityblock")


def _with_int32_indices(rows: Block) -> Block:
    parts = (rows.data.copy(), rows.indices.astype(np.int32), rows.indptr.astype(np.int32))
    return sp.csr_array(parts, shape=rows.shape)
