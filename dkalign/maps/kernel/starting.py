"""Rough eigenpairs of a domain's centred kernel matrix, which save the exact solver passes.

A sample finds the leading directions in the span of some landmarks (Nyström's method), and one
cheap pass gives every row's scores along them.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dkalign.blocks.engine import side_by_side
from dkalign.blocks.passes import collect
from dkalign.core.geometry.landmarks import drawn_space
from dkalign.core.geometry.space import FeatureSpace
from dkalign.core.problem import Domain
from dkalign.core.projection import Projection, mapped
from dkalign.core.samples import Sample
from dkalign.linalg.arrays import Array
from dkalign.linalg.draws import generator
from dkalign.linalg.krylov import RANK_CUTOFF, block_width
from dkalign.linalg.roots import positive_eigenpairs
from dkalign.maps.kernel.settings import Settings

FOLLOWING = 96
"""Pairs past the wanted ones, for the preconditioner."""
_LANDMARKS = (512, 1024)
_ROWS_PER_LANDMARK = 20  # Then the start costs a fraction of one exact pass.
_PILOT_ROWS_PER_LANDMARK = 4
_POWER_STEPS = 4
_CUTOFF = RANK_CUTOFF / 64


class Rough(NamedTuple):
    """Eigenvalues, unit eigenvectors, and about the mean of k(x, x)."""

    values: Array
    vectors: Array
    scale: float


def rough_eigenpairs(
    settings: Settings, domains: Sequence[tuple[Domain, bool]], dtype: Any, seed: int
) -> list[Rough]:
    """For each domain, and whether the fewest landmarks will do for it."""
    count, drawn = block_width(settings.count) + FOLLOWING, []
    for domain, fewest in domains:
        size = 0 if fewest else int(np.clip(len(domain) // _ROWS_PER_LANDMARK, *_LANDMARKS))
        size = max(size, 3 * count // 2)
        space, _ = drawn_space(settings.kernel, [domain], size, dtype, seed)
        drawn.append((space, domain.draw(_PILOT_ROWS_PER_LANDMARK * size, seed, "pilot")))
    pilots = side_by_side(partial(_pilot, count, seed), drawn)
    scored = [
        (collect(f"{domain.name} start", mapped(domain.rows, scores)), scale)
        for (domain, _), (scores, scale) in zip(domains, pilots, strict=True)
    ]
    return side_by_side(_refined, scored)


def _pilot(count: int, seed: int, drawn: tuple[FeatureSpace, Sample]) -> tuple[Projection, float]:
    space, sample = drawn
    moments = space.moments(sample.rows)
    # Only the directions' span matters, which costs far less than eigenvectors do.
    vectors = generator(seed, "pilot").standard_normal((space.width, min(count, space.width)))
    for _ in range(_POWER_STEPS):
        vectors = np.linalg.qr(moments.scatter @ vectors)[0]
    scale = float(moments.mean @ moments.mean + np.trace(moments.covariance))
    return space.projection(vectors, moments.mean), scale


def _refined(scored: tuple[Array, float]) -> Rough:
    scores, scale = scored
    scores -= scores.mean(axis=0, dtype=np.float64).astype(scores.dtype)
    covariance = (scores.T @ scores).astype(np.float64) / len(scores)
    values, rotation = positive_eigenpairs(covariance, _CUTOFF)
    rotation = rotation / np.sqrt(len(scores) * values)
    return Rough(values, scores @ rotation.astype(scores.dtype), scale)
