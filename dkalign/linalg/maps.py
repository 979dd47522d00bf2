"""The small matrices of KOT and KWC (Zhang et al. 2018), in the target's top eigenbasis.

P holds the centred source rows' scores on the target's directions, and C is the source's
covariance. `docs/methods.md` derives each formula.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.linalg.transport import covariance_map


@dataclass(frozen=True)
class Spectra:
    """What the maps know of one source and the target.

    `projected` is PᵀP / Ns. `source_values` and the `cosines` between the target's eigenvectors
    (rows) and the source's (columns) exist for the "cee" estimator only.
    """

    target_values: Array
    projected: Array | None = None
    source_values: Array | None = None
    cosines: Array | None = None


def transport_matrix(spectra: Spectra, rho: float) -> Array:
    """KOT's aligned source is P times this."""
    ridge = rho * np.eye(len(spectra.target_values))
    if spectra.cosines is None or spectra.source_values is None:
        assert spectra.projected is not None
        return covariance_map(spectra.projected + ridge, np.diag(spectra.target_values), "optimal")
    source = (spectra.cosines * (spectra.source_values - rho)) @ spectra.cosines.T
    return covariance_map(source + ridge, np.diag(spectra.target_values - rho), "optimal")


def colouring(spectra: Spectra, rho: float) -> Array:
    """KWC's aligned source is the whitened P with its columns scaled by these."""
    return np.sqrt(spectra.target_values - (0 if spectra.source_values is None else rho))


def cee_correction(values: Array, rho: float) -> Array:
    """Whitening scales every direction by ρ^-½, and the kept eigenvectors by this much more."""
    return values**-0.5 - rho**-0.5


def mle_correction(values: Array, rho: float) -> Array:
    """g with (λ + ρ)^-½ = ρ^-½ + λ g(λ), in a form that does not cancel near λ = 0."""
    root, shifted = np.sqrt(rho), np.sqrt(values + rho)
    return -1 / (root * shifted * (root + shifted))


def orientation(shift: Array, values: Array, vectors: Array) -> Array:
    """±1 for each direction, so that the source's mean lies on its positive side.

    Unlike a rule on the vectors' entries, this one is the same for every solver. It yields to
    such a rule where the means, which differ by `shift`, coincide.
    """
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))]
    return np.where(np.where(np.abs(shift) > 1e-4 * np.sqrt(values), shift, largest) < 0, -1.0, 1.0)
