"""KOT and KWC as a method: choose the solver, fit, adapt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dkalign.blocks.plan import Plan
from dkalign.blocks.rows import Rows
from dkalign.core.geometry.bandwidth import fitted_kernel
from dkalign.core.problem import Alignment, Problem, Update
from dkalign.errors import InputError, option, warn
from dkalign.linalg.krylov import block_width
from dkalign.maps.kernel import exact
from dkalign.maps.kernel.from_moments import (
    fold_in,
    require_landmark_memory,
    solve_landmarks,
    solve_narrow,
)
from dkalign.maps.kernel.settings import Settings
from dkalign.maps.kernel.wide import solve_wide
from dkalign.records import record

_NARROW_COLUMNS = 1024
_EXACT_FLOPS = 2e11
"""A few core-seconds. It ignores the number of workers, so that the model does too."""
_TYPICAL_PASSES = 3
_TILE_FLOPS = 200  # The exponential and the tile's trips through the cache.


@record("kernel-method")
class KernelMethod:
    settings: Settings

    def require_memory(self, rows: Sequence[Rows]) -> None:
        """Refuse, before any pass, what cannot fit. `rows` ends with the target's."""
        settings = self.settings
        if (solver := _given_solver(settings)) == "landmarks":
            require_landmark_memory(settings, rows)
        elif solver == "exact" and not settings.kernel.is_linear:
            exact.require_memory(settings, rows)

    def align(self, problem: Problem) -> Alignment:
        settings = replace(self.settings, kernel=fitted_kernel(self.settings.kernel, problem))
        if (_given_solver(settings) or _chosen_solver(settings, problem)) == "landmarks":
            return solve_landmarks(settings, problem)
        if not settings.kernel.is_linear:
            return exact.solve_exact(settings, problem)
        narrow = problem.target.rows.tail[0] <= _NARROW_COLUMNS
        return (solve_narrow if narrow else solve_wide)(settings, problem)

    def adapt(self, alignment: Alignment, update: Update) -> Alignment:
        kernel = replace(self.settings.kernel, gamma=alignment.facts["gamma"])
        if kernel.name == "precomputed":
            raise InputError(
                'A model with kernel="precomputed" cannot adapt: new rows come without their '
                "kernel "
                "values against each other. Use a named or callable kernel, or fit again."
            )
        if alignment.statistics is None:
            if update.target is None:
                raise InputError(
                    "An exact aligner on its own cannot adapt, because it keeps no source rows. "
                    f"Fit it with {option('solver', 'landmarks')}, or inside AlignedClassifier or "
                    "AlignedRegressor, which keep a sample."
                )
            warn(
                "The exact model has moved to landmarks, drawn from its kept rows, in order to "
                "adapt."
            )
        return fold_in(replace(self.settings, kernel=kernel), alignment.statistics, update)


def _given_solver(settings: Settings) -> str | None:
    if settings.solver is None and (settings.landmarks is not None or settings.n_landmarks):
        return "landmarks"
    return settings.solver or ("exact" if settings.kernel.is_linear else None)


def _chosen_solver(settings: Settings, problem: Problem) -> str:
    pairs = _TYPICAL_PASSES * sum(len(domain) ** 2 for domain in problem.domains) / 2
    pairs += len(problem.target) * sum(map(len, problem.sources))
    flops = _flops_per_value(settings, problem) + _TILE_FLOPS + 4 * block_width(settings.count)
    quick = pairs * flops <= _EXACT_FLOPS
    rows = [domain.rows for domain in problem.domains]
    fits = exact.client_bytes(settings, rows) <= Plan.current().client_bytes / 2
    return "exact" if quick and fits else "landmarks"


def _flops_per_value(settings: Settings, problem: Problem) -> float:
    """One kernel value's cost, in flops at the speed of a matrix product."""
    rows = problem.target.rows
    if rows.kind == "object":
        return 1e4
    if settings.kernel.name == "precomputed":
        return 200
    flops = 2.0 * rows.tail[0] if rows.kind == "dense" else 1000 + rows.row_bytes / 4
    return flops * (20 if settings.kernel.name == "laplacian" else 1)
