"""KOT and KWC where covariances are operators on coordinates: landmarks and the linear kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from dkalign.blocks.plan import Plan
from dkalign.core.geometry.space import FeatureSpace
from dkalign.core.problem import Alignment
from dkalign.linalg.arrays import Array
from dkalign.linalg.draws import generator
from dkalign.linalg.krylov import (
    Eigenpairs,
    Preconditioner,
    Product,
    apply_function,
    block_width,
    top_eigenpairs,
)
from dkalign.linalg.maps import Spectra, cee_correction, colouring, orientation, transport_matrix
from dkalign.linalg.moments import Moments
from dkalign.linalg.roots import EPS
from dkalign.maps.kernel.settings import Settings


@dataclass(frozen=True)
class Covariance:
    """A domain's mean, its covariance as a product good to `eps`, and how well to solve with it."""

    mean: Array
    product: Product
    tol: float
    eps: float = EPS
    precondition: Preconditioner | None = None

    @classmethod
    def of(cls, moments: Moments, tol: float) -> Covariance:
        return cls(moments.mean, lambda block: moments.scatter @ block / moments.count, tol)

    def eigenpairs(self, count: int, seed: int, guess: Array | None = None) -> Eigenpairs:
        size, width = len(self.mean), block_width(count)
        if size <= 3 * width:
            start = np.eye(size)
        else:
            start = generator(seed, "eigenvectors").standard_normal((size, width))
            if guess is not None:
                start[:, : guess.shape[1]] = guess
        return top_eigenpairs(self.product, start, count, self.tol, self.eps, 0, self.precondition)[
            0
        ]


def primal_alignment(
    settings: Settings,
    solver: str,
    space: FeatureSpace,
    covariances: Sequence[Covariance],
    solved: Sequence[Eigenpairs],
    quiet: bool = False,
) -> Alignment:
    """`covariances` and `solved` end with the target's; the sources' pairs are there for "cee"."""
    count = settings.kept_count(solved, quiet)
    *source_pairs, target_pairs = kept = [pairs.top(count) for pairs in solved]
    rho = settings.resolved_rho(kept)
    *sources, target = covariances
    shift = (sources[0].mean - target.mean) @ target_pairs.vectors
    signs = orientation(shift, target_pairs.values, target_pairs.vectors)
    target_pairs = replace(target_pairs, vectors=target_pairs.vectors * signs)
    maps = [
        space.projection(_source_weights(settings, source, pairs, target_pairs, rho), source.mean)
        for source, pairs in zip_longest(sources, source_pairs)
    ]
    facts = settings.facts(solver, rho, source_pairs, target_pairs)
    return Alignment(tuple(maps), space.projection(target_pairs.vectors, target.mean), facts)


def cee_weights(
    name: str, values: Array, vectors: Array, target_values: Array, directions: Array, rho: float
) -> Array:
    """The map "kot" or "kwc" of the source's centred coordinates, from both domains' pairs."""
    cosines = directions.T @ vectors
    spectra = Spectra(target_values, None, values, cosines)
    if name == "kot":
        return directions @ transport_matrix(spectra, rho)
    correction = vectors @ (cosines * cee_correction(values, rho)).T
    return (directions / np.sqrt(rho) + correction) * colouring(spectra, rho)


def _source_weights(
    settings: Settings, source: Covariance, pairs: Eigenpairs | None, target: Eigenpairs, rho: float
) -> Array:
    directions = target.vectors
    if pairs is not None:
        return cee_weights(
            settings.map, pairs.values, pairs.vectors, target.values, directions, rho
        )
    if settings.map == "kot":
        spectra = Spectra(target.values, directions.T @ source.product(directions))
        return directions @ transport_matrix(spectra, rho)
    columns = Plan.current().krylov_columns(len(directions))
    whitened = apply_function(
        source.product, lambda values: (values + rho) ** -0.5, directions, source.tol, columns
    )
    if not whitened.converged:
        settings.warn_unconverged("inverse root")
    return whitened.result * colouring(Spectra(target.values), rho)
