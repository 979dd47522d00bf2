"""No alignment: the source's own RBF features, as the baseline to compare with."""

from __future__ import annotations

import numpy as np

from dkalign.core.geometry import landmarks
from dkalign.core.geometry.bandwidth import fitted_kernel
from dkalign.core.problem import Alignment, Facts, Problem, Update
from dkalign.errors import InputError
from dkalign.linalg.kernels import Kernel
from dkalign.maps.kernel.settings import DEFAULT_LANDMARKS
from dkalign.records import record


@record("unadapted-method")
class Unadapted:
    """One map for both domains, on landmarks from the source alone."""

    def align(self, problem: Problem) -> Alignment:
        kernel = fitted_kernel(Kernel("rbf", None, {}), problem)
        sources, seed = problem.sources, problem.seed
        count = min(DEFAULT_LANDMARKS, sum(map(len, sources)))
        landmarks.require_memory(count, problem.target.rows.row_bytes, len(sources))
        space, _ = landmarks.drawn_space(kernel, sources, count, problem.dtype, seed)
        rows = sources[0].draw(count, seed, "centre").rows
        mean = space.coordinates(rows).mean(axis=0, dtype=np.float64)
        features = space.projection(np.eye(len(mean)), mean)
        facts: Facts = {
            "method": "none",
            "kernel": "rbf",
            "gamma": kernel.gamma,
            "solver": "landmarks",
            "n_landmarks": len(mean),
        }
        return Alignment((features,) * len(sources), features, facts)

    def adapt(self, alignment: Alignment, update: Update) -> Alignment:
        raise InputError(
            "A model without alignment cannot adapt: it has no map to refresh. Fit with an "
            "aligner, or predict without adapting."
        )
