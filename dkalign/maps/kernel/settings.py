"""The parameters of KOT and KWC, and the rules that turn "auto" into numbers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from dkalign.core.problem import Facts
from dkalign.errors import InputError, option, warn
from dkalign.linalg.arrays import Block
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.krylov import Eigenpairs
from dkalign.records import record

DEFAULT_COMPONENTS = 30
DEFAULT_LANDMARKS = 1024
DEFAULT_TOL = 0.01


@record("kernel-settings")
class Settings:
    """`map` is "kot" or "kwc". None stands for "auto"."""

    map: str
    kernel: Kernel
    covariance: str
    n_components: int | None = None
    reg: float | None = None
    rho: float | None = None
    solver: str | None = None
    n_landmarks: int | None = None
    landmarks: Block | None = None
    tol: float | None = None

    @property
    def count(self) -> int:
        return self.n_components or DEFAULT_COMPONENTS

    @property
    def tolerance(self) -> float:
        return self.tol or DEFAULT_TOL

    @property
    def needs_source_pairs(self) -> bool:
        return self.covariance == "cee"

    def kept_count(self, solved: Sequence[Eigenpairs], quiet: bool = False) -> int:
        """How many components every solved domain has."""
        count = min(len(pairs.values) for pairs in solved)
        if not count:
            raise InputError(
                "A domain has no variance in the kernel's feature space: the kernel sees all of "
                "its rows as the same. Check the rows, and gamma if you set it."
            )
        if count < (self.n_components or 0) and not quiet:
            warn(
                f"{option('n_components', self.n_components)} is above the rank of the data in "
                f"the kernel's feature space, so {count} components are kept."
            )
        if not all(pairs.converged for pairs in solved):
            self.warn_unconverged("eigensolver")
        return count

    def warn_unconverged(self, step: str) -> None:
        warn(
            f"The {step} stopped before it reached tol={self.tolerance:g}. The result is "
            "approximate. A larger tol, fewer components or a larger reg converges sooner."
        )

    def resolved_rho(self, solved: Sequence[Eigenpairs]) -> float:
        """ρ as given, or `reg` times the smallest kept eigenvalue."""
        smallest = float(min(pairs.values[-1] for pairs in solved))
        if self.rho is None:
            default = 1.0 if (self.map, self.covariance) == ("kwc", "mle") else 0.1
            return smallest * (default if self.reg is None else self.reg)
        if self.covariance == "cee" and self.rho >= smallest:
            raise InputError(
                f'covariance="cee" needs rho below the smallest kept eigenvalue, {smallest:.3g}, '
                f"but rho={self.rho:g}. Lower rho or n_components, or set reg instead."
            )
        return self.rho

    def facts(
        self, solver: str, rho: float, sources: Sequence[Eigenpairs], target: Eigenpairs
    ) -> Facts:
        """What every solver reports."""
        facts: Facts = {
            "method": self.map,
            "covariance": self.covariance,
            "kernel": self.kernel.name,
            "gamma": self.kernel.gamma,
            "solver": solver,
            "n_components": len(target.values),
            "rho": rho,
            "tol": self.tolerance,
            "target_eigenvalues": target.values,
            "residuals": np.max([pairs.residuals for pairs in (*sources, target)], axis=0),
        }
        if sources:
            values = np.array([pairs.values for pairs in sources])
            facts["source_eigenvalues"] = values[0] if len(values) == 1 else values
        return facts
