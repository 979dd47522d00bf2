"""The families of a window's features. Each is fitted on a sample of the sources' windows.

An amplifier's gain adds a constant to a feature, or leaves it alone, so a domain's map can undo it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Protocol

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from dkalign.linalg.arrays import Array
from dkalign.linalg.draws import generator
from dkalign.linalg.roots import eigenpairs, psd_power
from dkalign.linalg.tangent import tangent_width, to_tangent
from dkalign.records import record

SHRINKAGE = 0.02
_QUIET = 1e-3  # Of a channel's usual deviation. It keeps the logarithms of a flat window finite.
_TAPERED = 0.125  # At each end.
_BANDS = (1, 3, 6, 12)
_COVARIANCE_COLUMNS, _OTHER_COLUMNS = 640, 256
_FINEST_SPECTRUM, _SEGMENTS = 128, 16
_TAPS, _DILATIONS, _KERNELS, _MOST_MIXED = 9, 4, 96, 3
_LEVELS = (0.1, 0.7, 0.9)
_CALIBRATING_CELLS = 2**18


@dataclass(frozen=True)
class Tile:
    """A few windows, `centred` in float32, and their channels' `means`."""

    centred: Array
    means: Array

    @classmethod
    def of(cls, values: Array) -> Tile:
        """Each channel should be in units of its usual deviation."""
        means = values.mean(axis=2)
        return cls((values - means[..., None]).astype(np.float32, order="C"), means)

    @cached_property
    def variances(self) -> Array:
        return np.asarray(np.square(self.centred).mean(axis=2) + _QUIET**2)

    @cached_property
    def shapes(self) -> Array:
        """Each window at one loudness."""
        return np.asarray(self.centred / np.sqrt(self.variances.mean(axis=1))[:, None, None])

    @cached_property
    def spectrum(self) -> Array:
        """Without the constant. White noise has its variance as the power at each frequency."""
        tapered = self.centred * taper(self.centred.shape[2]).astype(np.float32)
        return np.ascontiguousarray(scipy.fft.rfft(tapered, norm="ortho")[:, :, 1:])

    @cached_property
    def power(self) -> Array:
        return np.square(self.spectrum.real) + np.square(self.spectrum.imag)

    def bands(self, count: int) -> list[Array]:
        """Real arrays, of which each one's product with its transpose is its band's covariance."""
        parts, edges = self.spectrum.view(np.float32), _edges(self.spectrum.shape[2], count)
        return [parts[:, :, 2 * a : 2 * b] * (b - a) ** -0.5 for a, b in pairwise(edges.tolist())]


class Family(Protocol):
    name: ClassVar[str]

    def __call__(self, tile: Tile) -> Array:
        """Of shape (windows, ...), with a feature for each of the `names`."""

    def names(self, channels: int) -> list[str]: ...


@record("io.window-covariances")
class Covariances:
    """In equal bands, log(W C Wᵀ) with shrinkage. The `whiteners` W undo the sources' usual C."""

    name: ClassVar[str] = "covariances"
    whiteners: Array

    @classmethod
    def of(cls, tile: Tile, bands: int) -> Covariances:
        """Along as many leading axes as there is room for. Dead or copied channels add none."""
        values, axes = eigenpairs(_usual_covariance(tile.bands(1)[0]))
        room = int((np.sqrt(1 + 8 * _COVARIANCE_COLUMNS / bands) - 1) / 2)
        axes = axes[:, values > _QUIET**2 * values[0]][:, :room].T
        usual = (_usual_covariance(axes @ band) for band in tile.bands(bands))
        ridge = _QUIET**4 * np.eye(len(axes))
        return cls(np.array([psd_power(each + ridge, -0.5) @ axes for each in usual], np.float32))

    @property
    def size(self) -> int:
        return int(self.whiteners.shape[1])

    def __call__(self, tile: Tile) -> Array:
        bands = map(np.matmul, self.whiteners, tile.bands(len(self.whiteners)))
        found = np.stack([band @ band.mT for band in bands], axis=1, dtype=np.float64)
        ridge = SHRINKAGE * np.trace(found, axis1=2, axis2=3) / self.size + _QUIET**2
        return to_tangent((1 - SHRINKAGE) * found + ridge[..., None, None] * np.eye(self.size))

    def names(self, channels: int) -> list[str]:
        return _each("covariance {1} in band {0}", len(self.whiteners), tangent_width(self.size))


@record("io.window-summaries")
class Summaries:
    """Each channel's level, spread, roughness and shape of distribution."""

    name: ClassVar[str] = "summaries"

    def __call__(self, tile: Tile) -> Array:
        places = np.linspace(0, tile.centred.shape[2] - 1, 5).round().astype(int)
        deviation, size = np.sqrt(tile.variances), tile.variances + np.square(tile.means)
        whole = np.sqrt(size.mean(axis=1, keepdims=True))
        quartiles = np.sort(tile.centred, axis=2)[:, :, places] + tile.means[..., None]
        step = np.abs(np.diff(tile.centred)).mean(axis=2) + _QUIET
        squares = np.square(scores := tile.centred / deviation[..., None])
        kurtosis, skew = np.square(squares).mean(axis=2) + 1, (squares * scores).mean(axis=2)
        logs = np.log([size, deviation, step, step / deviation, kurtosis])
        return np.dstack([quartiles / whole[..., None], tile.means / whole, *logs, skew])

    def names(self, channels: int) -> list[str]:
        kinds = ("minimum", "lower quartile", "median", "upper quartile", "maximum", "mean")
        others = ("size", "deviation", "step", "roughness", "kurtosis", "skew")
        return [f"{kind} of channel {at}" for at in range(channels) for kind in kinds + others]


@record("io.window-spectra")
class Spectra:
    """The logarithm of each channel's power in equal `bands`."""

    name: ClassVar[str] = "spectra"
    bands: int

    def __call__(self, tile: Tile) -> Array:
        return np.log(_means(tile.power, self.bands) + _QUIET**2)

    def names(self, channels: int) -> list[str]:
        return _each("power of channel {} in band {}", channels, self.bands)


@record("io.window-mean-spectrum")
class MeanSpectrum:
    """The mean of the channels' `Spectra`, whose lower noise allows narrower `bands`."""

    name: ClassVar[str] = "mean spectrum"
    bands: int

    def __call__(self, tile: Tile) -> Array:
        return Spectra(self.bands)(tile).mean(axis=1)

    def names(self, channels: int) -> list[str]:
        return _each("power in band {}", self.bands)


@record("io.window-waveforms")
class Waveforms:
    """Each channel's mean in equal `segments`, for windows that start at an event."""

    name: ClassVar[str] = "waveforms"
    segments: int

    def __call__(self, tile: Tile) -> Array:
        return _means(tile.shapes, self.segments)

    def names(self, channels: int) -> list[str]:
        return _each("channel {} in segment {}", channels, self.segments)


@record("io.window-convolutions")
class Convolutions:
    """How often random `kernels` of a few channels exceed their `biases`, as in MiniRocket.

    The kernels are dilation x kernel x channel x tap, and the biases dilation x level x kernel.
    """

    name: ClassVar[str] = "convolutions"
    dilations: tuple[int, ...]
    kernels: Array
    biases: Array

    @classmethod
    def of(cls, tile: Tile, seed: int) -> Convolutions:
        (_, channels, length), random = tile.centred.shape, generator(seed, "kernels")
        dilations = np.unique(np.geomspace(1, max(length // 12, 1), _DILATIONS).astype(int))
        shape = (len(dilations), _KERNELS // len(dilations))
        taps = random.normal(size=(*shape, 1, min(_TAPS, length // 2)))
        ranks = random.random((*shape, channels)).argsort()
        mixes = random.normal(size=ranks.shape) * (
            ranks <= random.integers(0, _MOST_MIXED, (*shape, 1))
        )
        kernels = (mixes[..., None] * (taps - taps.mean(axis=3, keepdims=True))).astype(np.float32)
        some = tile.shapes[:: tile.centred.size // _CALIBRATING_CELLS + 1]
        responses = map(_convolved, [some] * len(kernels), kernels, dilations)
        biases = [np.quantile(each, _LEVELS, axis=(0, 2)) for each in responses]
        # The margin keeps round-off from deciding, where a channel is flat or in coarse steps.
        return cls(tuple(dilations.tolist()), kernels, np.array(biases, np.float32) + _QUIET)

    def __call__(self, tile: Tile) -> Array:
        found = []
        for dilation, kernels, biases in zip(
            self.dilations, self.kernels, self.biases, strict=True
        ):
            responses = _convolved(tile.shapes, kernels, dilation)
            counts = (np.bitwise_count(np.packbits(responses > e[:, None], axis=2)) for e in biases)
            found += [each.sum(axis=2) / responses.shape[2] for each in counts]
        return np.hstack(found)

    def names(self, channels: int) -> list[str]:
        return _each("convolution {}", self.biases.size)


def offered_families(tile: Tile, seed: int) -> Iterator[Family]:
    """Of those with one name, a model takes one at most. Covariances come first."""
    _, channels, length = tile.centred.shape
    frequencies, room = length // 2, max(_OTHER_COLUMNS // channels, 4)
    yield from (Covariances.of(tile, bands) for bands in _BANDS if 2 * bands <= frequencies)
    yield Summaries()
    yield from map(Spectra, sorted({min(bands, room, frequencies) for bands in (8, 32)}))
    yield MeanSpectrum(min(_FINEST_SPECTRUM, frequencies))
    yield Waveforms(min(_SEGMENTS, room, length))
    yield Convolutions.of(tile, seed)


def taper(length: int) -> Array:
    """Tukey's, so that a slow drift does not leak into every band."""
    from_end = 0.5 - np.abs((np.arange(length) + 0.5) / length - 0.5)
    return np.sin(np.pi / 2 * np.minimum(from_end / _TAPERED, 1)) ** 2


def _usual_covariance(band: Array) -> Array:
    """Loud windows count no more than quiet ones."""
    band = band.astype(np.float64)
    power = np.square(band).sum(axis=(1, 2))
    band = band[power > 0] / np.sqrt(power[power > 0])[:, None, None]
    usual = np.median(power[power > 0]) / len(band) if len(band) else 0
    return np.tensordot(band, band, ((0, 2), (0, 2))) * usual


def _convolved(values: Array, kernels: Array, dilation: int) -> Array:
    places = values.shape[2] - (kernels.shape[2] - 1) * dilation
    shifted = sliding_window_view(values, places, axis=2)[:, :, ::dilation]
    return np.asarray(kernels.reshape(len(kernels), -1) @ shifted.reshape(len(values), -1, places))


def _edges(length: int, parts: int) -> Array:
    return np.arange(parts + 1) * length // parts


def _means(values: Array, parts: int) -> Array:
    edges = _edges(values.shape[2], parts)
    return np.add.reduceat(values, edges[:-1], axis=2) / np.diff(edges).astype(np.float32)


def _each(name: str, *counts: int) -> list[str]:
    return [name.format(*index) for index in np.ndindex(*counts)]
