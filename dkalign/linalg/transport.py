"""The one kind of map: it gives a domain's rows the mean and the covariance of a reference."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.linalg.roots import EPS, psd_power, transport_map

Structure = Literal["mean", "diagonal", "optimal", "whitening"]
"""What is matched beside the mean: nothing, each column's variance, or all of the covariance, by
optimal transport (KOT and GMCV) or by whitening and colouring (KWC and CORAL)."""


class Gaussian(NamedTuple):
    """A `covariance` matrix or its diagonal. Diagonal ones may come in a row for each domain."""

    mean: Array
    covariance: Array


class Affine(NamedTuple):
    """(row - origin) * factor + destination; or @ factor, for a whole covariance."""

    origin: Array
    factor: Array
    destination: Array


def transport(
    own: Gaussian,
    reference: Gaussian,
    structure: Structure,
    strength: Array | float = 1.0,
    eps: float = EPS,
) -> Affine:
    """The rows go the share `strength` of the way. Covariances are good to precision `eps`."""
    factor = covariance_map(own.covariance, reference.covariance, structure, eps)
    identity = 1.0 if structure in ("mean", "diagonal") else np.eye(len(factor))
    return Affine(
        own.mean,
        strength * factor + (1 - strength) * identity,
        strength * reference.mean + (1 - strength) * own.mean,
    )


def covariance_map(own: Array, reference: Array, structure: Structure, eps: float = EPS) -> Array:
    """Between diagonal covariances, both formulas are the ratio of the deviations."""
    if structure == "mean":
        return np.ones_like(own)
    if structure == "diagonal":
        return np.sqrt(np.divide(reference, own, out=np.ones_like(own), where=own > 0))
    if structure == "optimal":
        return transport_map(own, reference, eps)
    return psd_power(own, -0.5, eps) @ psd_power(reference, 0.5, eps)
