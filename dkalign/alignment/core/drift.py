"""Whether a batch comes from the target that a model knows: a permutation test, for any method.

Part of the target reservoir serves as landmarks, and the rest as the reference. Without drift,
reference and batch rows are exchangeable in those landmarks' features, so shuffling them shows
what chance gives at this batch size, whatever the data's distribution.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from dkalign.alignment.core.model import Model
from dkalign.alignment.features.bandwidth import rbf_kernel
from dkalign.alignment.features.scaling import Scaler
from dkalign.alignment.kernel.method import KernelMethod
from dkalign.blocks.engine import single_threaded_blas
from dkalign.blocks.passes import take
from dkalign.blocks.rows import Rows
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array, Block, spans
from dkalign.linalg.draws import draw_indices, generator
from dkalign.linalg.kernels import Kernel
from dkalign.linalg.moments import column_moments
from dkalign.linalg.roots import eigenpairs, positive_eigenpairs
from dkalign.linalg.tiles import KernelTiles, gram
from dkalign.linalg.twosample import shuffled_splits, split_distances, split_means

_LANDMARKS = 256
_REFERENCE_ROWS = 2048
_BATCH_ROWS = 1024
_FEWEST_ROWS = 12
_COVARIANCE_DIRECTIONS = 8
# Chance puts a statistic above the second largest of 399 shuffles in 0.5% of batches.
_SHUFFLES, _RANK = 399, 2
# Features have unit length, so these are shares. Nothing smaller counts as drift.
_SMALLEST_CHANGE = 1e-3
_SAME_ROW = 1 - 1e-9
_FEATURE_EPS = 1e-9


class NoReferenceError(InputError):
    """The model keeps too few target rows to compare a batch with."""


@dataclass(frozen=True)
class Drift:
    """A batch against the target that the model knows.

    Attributes
    ----------
    score : float
        The distance or the fall in coverage, whichever is larger as a multiple of what chance
        allows at this batch size.
    flagged : bool
        Whether the score is above 1. About 1% of batches without drift are flagged.
    distance : float
        The Bures-Wasserstein distance, in kernel features of unit length.
    coverage, reference_coverage : float
        The mean share of a row that landmarks from the known target can express: for the batch's
        rows, and for other rows of the known target.
    """

    score: float
    flagged: bool
    distance: float
    coverage: float
    reference_coverage: float


def measure_drift(model: Model, rows: Rows) -> Drift:
    """Test validated rows, of which only a bounded sample leaves the workers."""
    if not len(rows):
        raise InputError("The batch has no rows, so it has no drift to measure.")
    with single_threaded_blas():
        probe = _probe_of(model)
    # A batch that outweighed the reference would keep finding the reference's own sampling error.
    count = min(len(probe.reference), _BATCH_ROWS)
    sample = take("drift", rows, draw_indices(len(rows), count, model.seed, "drift batch"))
    with single_threaded_blas():
        return _compare(probe.reference, probe.features(sample), model.seed)


def _compare(reference: Array, batch: Array, seed: int) -> Drift:
    features = np.vstack([reference, batch])
    masks = _splits(len(features), len(batch), seed)
    distances = split_distances(features, masks, _COVARIANCE_DIRECTIONS)
    coverage, known = split_means(np.square(features).sum(axis=1), masks)
    score = max(map(_against_chance, (distances, known - coverage)))
    return Drift(score, score > 1, float(distances[0]), float(coverage[0]), float(known[0]))


@lru_cache(maxsize=2)
def _splits(total: int, size: int, seed: int) -> Block:
    """A stream's batches are often of one size. A small one marks few rows of each mask."""
    masks = shuffled_splits(total, size, _SHUFFLES, generator(seed, "drift shuffles"))
    return sp.csr_array(masks, dtype=np.float64) if 16 * size < total else masks


def _against_chance(values: Array) -> float:
    """The observed value, which comes first, over the limit that the shuffled ones set."""
    limit = np.sort(values[1:])[-_RANK]
    # The margin keeps a shuffle that repeats the observed split from losing by round-off.
    return float(values[0] / max(limit * (1 + 1e-6), _SMALLEST_CHANGE))


class _Probe:
    """Features in the span of some kept target rows, and the other kept rows' features."""

    def __init__(self, model: Model, rows: Block) -> None:
        order = generator(model.seed, "drift split").permutation(rows.shape[0])
        landmarks, reference = (
            rows[part] for part in np.split(order, [min(_LANDMARKS, len(order) // 4)])
        )
        self._scaler = _scaler(model, landmarks)
        landmarks = self._scaler(landmarks)
        self._kernel = comparison_kernel(model, landmarks)
        self._tiles = KernelTiles(self._kernel, landmarks, np.float64)
        self._landmark_norms = self._norms(landmarks)
        self._axes = _principal_axes(self._similarities(landmarks))
        similarities = self._similarities(self._scaler(reference))
        self._unrepeated = similarities.max(axis=0) < _SAME_ROW
        self.reference = similarities @ self._axes

    def features(self, block: Block) -> Array:
        similarities = self._similarities(self._scaler(block))
        # A batch may repeat fitted rows. Those that are landmarks would stand out from the rest.
        new = ~(similarities[:, self._unrepeated] >= _SAME_ROW).any(axis=1)
        return (similarities[new] if new.any() else similarities) @ self._axes

    def _similarities(self, block: Block) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            values = self._tiles.matrix(block)
        # A row so far away that its distances overflow resembles nothing.
        values[~np.isfinite(values)] = 0
        return (values / np.outer(self._norms(block), self._landmark_norms)).clip(-1, 1)

    def _norms(self, block: Block) -> Array:
        if self._kernel.name == "rbf":
            return np.ones(block.shape[0])
        parts = (block[part] for part in spans(len(block), 16))
        squares = np.concatenate([gram(self._kernel, part, part).diagonal() for part in parts])
        return np.sqrt(np.where(squares > 0, squares, 1))


_probes: WeakKeyDictionary[Model, _Probe] = WeakKeyDictionary()


def _probe_of(model: Model) -> _Probe:
    if model.memory is None:
        raise NoReferenceError(
            "Drift is measured against kept target rows, and this model keeps none. Use an "
            "AlignedClassifier or AlignedRegressor with keep_rows above 0, and no precomputed "
            "kernel."
        )
    if model not in _probes:
        kept = model.memory.target.evened(_LANDMARKS + _REFERENCE_ROWS, model.seed, "drift")
        if len(kept) < _FEWEST_ROWS:
            raise NoReferenceError(
                f"Drift needs at least {_FEWEST_ROWS} kept target rows to compare with, and this "
                f"model has {len(kept)}. Give it more target rows, or a longer half-life."
            )
        _probes[model] = _Probe(model, kept.rows)
    return _probes[model]


def _scaler(model: Model, landmarks: Block) -> Scaler:
    """Z-scores from the landmarks: the model's own fit the reference better than a new batch."""
    source = model.source_scalers[0]
    if source.factor is None:
        return model.target_scaler
    columns = column_moments(landmarks)
    own = Scaler.zscore(columns, landmarks.dtype, sp.issparse(landmarks))
    assert own.factor is not None
    return replace(own, factor=np.where(columns.scatter > 0, own.factor, source.factor))


def comparison_kernel(model: Model, rows: Block) -> Kernel:
    """The model's kernel for objects. For vectors an RBF, which sees any change of distribution."""
    if model.schema.kind == "object":
        assert isinstance(model.method, KernelMethod)
        return model.method.settings.kernel
    return rbf_kernel(rows, model.seed)


def _principal_axes(similarities: Array) -> Array:
    """From similarities to orthonormal coordinates, in order of the landmarks' variance."""
    values, vectors = positive_eigenpairs(similarities, _FEATURE_EPS)
    features = vectors * np.sqrt(values)
    features -= features.mean(axis=0)
    return (vectors / np.sqrt(values)) @ eigenpairs(features.T @ features)[1]
