"""KOT and KWC: covariance alignment in a kernel's feature space (Zhang et al. 2018)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from dkalign.blocks.passes import collect, to_dask
from dkalign.data.domains import Domains
from dkalign.data.matrices import checked_rows
from dkalign.data.new_rows import read_like
from dkalign.errors import InputError
from dkalign.estimators.applying import Response, evaluate_lazily
from dkalign.estimators.base import Aligner, Fact
from dkalign.estimators.parameters import choice, number, whole_number
from dkalign.linalg.arrays import Block
from dkalign.linalg.kernels import Kernel
from dkalign.maps.kernel.gram_blocks import centred_kernel, full_rank_source_kernel
from dkalign.maps.kernel.method import KernelMethod
from dkalign.maps.kernel.settings import Settings
from dkalign.pipeline.model import Schema

_KERNELS = ("rbf", "linear", "poly", "laplacian", "cosine", "precomputed")
_REFERENCE = """

    Parameters
    ----------
    n_components : int or "auto"
        Leading eigenvectors kept, and so the number of features. "auto" is 30, or the rank.
    kernel : "rbf", "linear", "poly", "laplacian", "cosine", "precomputed" or callable
        A callable takes two blocks of rows (or lists of objects) and returns their kernel matrix.
        A precomputed row holds its values against the source's rows and then the target's.
    gamma : float or "auto"
        "auto" is one over the source's mean squared distance (RBF), mean L1 distance (Laplacian)
        or mean squared norm (polynomial).
    kernel_params : dict, optional
        `degree` (3) and `coef0` (1) of the polynomial kernel, or keywords for a callable.
    covariance : "cee" or "mle"
        The source's covariance: its top eigenpairs plus ρ elsewhere, or all of it plus ρ.
    reg : float or "auto"
        ρ as a share of the smallest kept eigenvalue.
    rho : float, optional
        ρ itself, in place of `reg`.
    solver : "auto", "exact" or "landmarks"
        "auto" is exact while that takes a few seconds, and for the linear and cosine kernels.
    n_landmarks : int or "auto"
        Means of neighbouring rows, half from each domain. "auto" is as many as pay, up to 1,024.
    landmarks : rows, optional
        The landmarks themselves, which `adapt` never renews.
    tol : float or "auto"
        The largest relative residual of an eigenpair. "auto" is 0.01.
    random_state : int, optional
        None is seed 0.

    Attributes
    ----------
    n_components_, gamma_, rho_, solver_ : the values used.
    target_eigenvalues_, source_eigenvalues_ : largest first; the source's for "cee" only.
    passes_ : the solver's passes over the data, by what they were for.
    residuals_ : each eigenpair's relative residual, the worse of the domains'.
    n_landmarks_, coverage_ : landmarks kept, and the share of each domain's variance they hold.

    Examples
    --------
    >>> import numpy as np
    >>> X, Xt = np.random.default_rng(0).normal(size=(2, 100, 4))
    >>> aligner = {name}(n_components=3).fit(X, Xt=2 * Xt + 1)
    >>> aligner.transform(X, domain="source").shape
    (100, 3)
    """


class _KernelAligner(Aligner):
    _map: ClassVar[str]

    n_components_ = Fact()
    gamma_ = Fact()
    rho_ = Fact()
    solver_ = Fact()
    source_eigenvalues_ = Fact()
    target_eigenvalues_ = Fact()
    passes_ = Fact()
    residuals_ = Fact()
    n_landmarks_ = Fact()
    coverage_ = Fact()

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        kernel: Any = "rbf",
        gamma: float | str = "auto",
        kernel_params: dict[str, Any] | None = None,
        covariance: str = "cee",
        reg: float | str = "auto",
        rho: float | None = None,
        solver: str = "auto",
        n_landmarks: int | str = "auto",
        landmarks: Any = None,
        tol: float | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.kernel_params = kernel_params
        self.covariance = covariance
        self.reg = reg
        self.rho = rho
        self.solver = solver
        self.n_landmarks = n_landmarks
        self.landmarks = landmarks
        self.tol = tol
        self.random_state = random_state

    def kernel_blocks(self, X: Any, Xt: Any, full_rank: bool = False) -> tuple[Any, Any, Any]:
        """The paper's aligned kernel matrices `(K_ss, K_ts, K_tt)`, as lazy Dask arrays.

        K_tt is the whole kernel of `Xt`, centred on those rows. With `full_rank`, KWC's K_ss under
        "mle" is not truncated to `n_components`: that takes dense work on both sets of rows, so it
        is for small problems. The other variants are of low rank by definition.
        """
        model = self._model
        assert isinstance(model.method, KernelMethod)
        settings, facts = model.method.settings, model.alignment.facts
        kernel = replace(settings.kernel, gamma=facts["gamma"])
        data = [
            self._routed(rows, side, None, False)[1] for rows, side in ((X, "source"), (Xt, None))
        ]
        source, target = (
            to_dask(evaluate_lazily(model, Response.features(model, each), each)) for each in data
        )
        if kernel.name == "precomputed" and sum(map(len, data)) != model.schema.width:
            raise InputError("With a precomputed kernel, kernel_blocks needs the fitted rows.")
        rows = checked_rows(data[0], model.schema).map(model.source_scalers[0])
        target_rows = checked_rows(data[1], model.schema).map(model.target_scaler)
        k_ss = source @ source.T
        if full_rank and (settings.map, settings.covariance) == ("kwc", "mle"):
            k_ss = full_rank_source_kernel(kernel, rows, target_rows, facts["rho"]).astype(
                source.dtype
            )
        return k_ss, target @ source.T, centred_kernel(kernel, target_rows, len(rows), target.dtype)

    @property
    def _takes_objects(self) -> bool:
        return callable(self.kernel)

    def _method(self, schema: Schema, domains: Domains) -> KernelMethod:
        covariance = choice("covariance", self.covariance, ("cee", "mle"))
        solver = choice("solver", self.solver, ("auto", "exact", "landmarks"))
        zero = self._map == "kot"  # KWC divides by ρ.
        reg, rho = number("reg", self.reg, zero=zero), number("rho", self.rho, zero=zero)
        if covariance == "cee" and rho is None and (reg or 0) >= 1:
            raise InputError(
                f'covariance="cee" needs rho below the smallest kept eigenvalue, so reg must be '
                f"below 1, not {reg:g}."
            )
        kernel = self._checked_kernel()
        if kernel.name == "precomputed":
            _check_precomputed(schema, domains)
        settings = Settings(
            self._map,
            kernel,
            covariance,
            whole_number("n_components", self.n_components),
            reg,
            rho,
            solver,
            whole_number("n_landmarks", self.n_landmarks, least=2),
            self._checked_landmarks(schema, domains, solver, kernel),
            number("tol", self.tol, below=1),
        )
        return KernelMethod(settings)

    def _checked_kernel(self) -> Kernel:
        params, gamma = self.kernel_params or {}, number("gamma", self.gamma)
        if not isinstance(params, Mapping):
            raise InputError(f"kernel_params must be a dict, not {params!r}.")
        if callable(self.kernel):
            return Kernel("callable", None, dict(params), self.kernel)
        name = choice("kernel", self.kernel, _KERNELS)
        defaults = {"degree": 3, "coef0": 1.0} if name == "poly" else {}
        if unknown := sorted({*params} - {*defaults}):
            raise InputError(
                f"kernel_params holds {unknown}, but the {name} kernel takes "
                f"{[*defaults] or 'none'}. gamma is a parameter of its own."
            )
        params = {**defaults, **params}
        if name == "poly":
            if not (isinstance(params["coef0"], Real) and np.isfinite(float(params["coef0"]))):
                raise InputError(f"coef0 must be a finite number, not {params['coef0']!r}.")
            params = {
                "degree": whole_number("degree", params["degree"]) or 3,
                "coef0": float(params["coef0"]),
            }
        return Kernel(name, gamma if name in ("rbf", "poly", "laplacian") else None, params)

    def _checked_landmarks(
        self, schema: Schema, domains: Domains, solver: str | None, kernel: Kernel
    ) -> Block:
        if self.landmarks is None:
            return None
        if solver == "exact" or kernel.name == "precomputed":
            raise InputError(
                'landmarks cannot be given with solver="exact" or a precomputed kernel.'
            )
        data = read_like(schema, self.landmarks, "landmarks", type(self).__name__, domains.encoding)
        if not len(data):
            raise InputError("landmarks holds no rows.")
        return collect("landmarks", checked_rows(data, schema)).copy()


def _check_precomputed(schema: Schema, domains: Domains) -> None:
    total = sum(map(len, domains.sides))
    if schema.width != total:
        raise InputError(
            'With kernel="precomputed" each row holds its kernel values against the source\'s '
            "rows "
            f"and then the target's, {total:,} in all, but these rows have {schema.width:,}."
        )


class KOT(_KernelAligner):
    """Kernel optimal transport: the map that gives the source the target's covariance by the
    least movement, in the span of the target's leading directions."""

    __doc__ = (__doc__ or "") + _REFERENCE.format(name="KOT")
    _map = "kot"


class KWC(_KernelAligner):
    """Kernel whitening and colouring: whiten the source by its own covariance, then colour it
    with the target's."""

    __doc__ = (__doc__ or "") + _REFERENCE.format(name="KWC")
    _map = "kwc"

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        kernel: Any = "rbf",
        gamma: float | str = "auto",
        kernel_params: dict[str, Any] | None = None,
        covariance: str = "mle",
        reg: float | str = "auto",
        rho: float | None = None,
        solver: str = "auto",
        n_landmarks: int | str = "auto",
        landmarks: Any = None,
        tol: float | str = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            n_components,
            kernel=kernel,
            gamma=gamma,
            kernel_params=kernel_params,
            covariance=covariance,
            reg=reg,
            rho=rho,
            solver=solver,
            n_landmarks=n_landmarks,
            landmarks=landmarks,
            tol=tol,
            random_state=random_state,
        )
