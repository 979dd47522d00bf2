"""Where a domain's rows lie, in a few means: enough to know its rows again, and to see it drift."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dkalign.core.domains.maps import Map
from dkalign.core.geometry.neighbours import DistancesTo
from dkalign.core.repeats import row_hashes
from dkalign.core.samples import Sample
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import generator
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS, group_means, neighbourhoods
from dkalign.linalg.roots import positive_eigenpairs
from dkalign.records import record

FEWEST_ROWS = 12
MOST_ROWS = 2048
_COLUMNS = 128
_MEANS = 48
_LEVELS = np.linspace(0, 1, 41)
_RUN = 8
_HASH = np.uint64(0x9E3779B97F4A7C15)
_TAME = 3  # Beyond so many deviations a cell counts by its logarithm.
_FARTHEST = 8
_FAR = 1e12  # Its square stays within float32.
_HEAVY = 30  # Makes the shares add up to one.


@record("sketch")
class Sketch:
    """The rows after `scale`, with many columns added up into a few (a count sketch).

    No direction is fitted, since rows that had chosen it would lie otherwise than later ones.
    """

    scale: Map

    def __call__(self, block: Block) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            rows = self.scale(block)
            if sp.issparse(rows):
                rows = sp.csr_array(rows)
                places, signs = _hashed(rows.indices)
                parts = rows.data * signs, places, rows.indptr
                rows = sp.csr_array(parts, (rows.shape[0], _COLUMNS)).toarray()
            else:
                rows = _TAME * np.arcsinh(rows / _TAME)
            if (width := rows.shape[1]) > _COLUMNS:
                places, signs = _hashed(np.arange(width))
                rows = rows @ sp.csr_array((signs, (np.arange(width), places)), (width, _COLUMNS))
        return np.nan_to_num(rows).clip(-_FAR, _FAR).astype(np.float32)


class Placed(NamedTuple):
    """Of some rows: their `ranks`, from 0 for the nearest to 1 for the farthest of the domain's
    own and a little more beyond those, and their `features` under its kernel."""

    ranks: Array
    features: Array


@record("footprint")
class Footprint:
    """Half of a domain's sketched rows give the `means` of so many `members`, and their `radii`.

    The other `count` show what is usual: the `levels` of the distance to the nearest mean, the
    `embedding` (their mean features), the features' `variances` along their principal axes, and
    by what factor the rows' `dependence` on each other widens a mean of theirs.
    """

    means: Array
    members: Array
    radii: Array
    unit: float
    count: int
    levels: Array
    embedding: Array
    variances: Array
    coverage: float = 1.0
    dependence: float = 1.0

    @classmethod
    def of(cls, sketch: Sketch, sample: Sample, seed: int) -> Footprint | None:
        """None for too few rows."""
        sample = sample.evened(MOST_ROWS, seed, "footprint")
        if len(sample) < FEWEST_ROWS:
            return None
        sample = sample[np.argsort(sample.positions, kind="stable")]
        rows = sketch(sample.rows)
        # In runs, as a row's neighbour in time would make it look nearer than a later one is.
        runs = np.arange(len(rows)) // _run_length(rows)
        sides = generator(seed, "footprint").integers(2, size=runs[-1] // 2 + 1)
        is_member = runs % 2 == sides[runs // 2]
        at = np.flatnonzero(is_member)
        at = at[np.sort(np.unique(row_hashes(rows[at]), return_index=True)[1])]
        # Wide rows show their clusters along their own axes, where the sketch shows only noise.
        is_wide = sample.rows.ndim == 2 and sample.rows.shape[1] > _COLUMNS
        groups = neighbourhoods(
            sketch.scale(sample.rows[at]) if is_wide else rows[at], _MEANS, seed
        )
        if groups.max() < 0:  # A few values, each of many rows.
            at, groups = np.flatnonzero(is_member), np.zeros(is_member.sum(), np.intp)
        means, members = group_means(rows[at], groups), np.bincount(groups)
        squares = np.square(rows[at] - means[groups]).sum(axis=1, dtype=np.float64)
        unit = 2 * float(rows.var(axis=0, dtype=np.float64).sum()) or 1.0
        radii = np.bincount(groups, squares) + FEWEST_MEMBERS * squares.mean()
        radii = radii / (members + FEWEST_MEMBERS) + 1e-6 * unit

        others = rows[~is_member]
        distances, features = cls(means, members, radii, unit, 0, *np.empty((3, 0)))._measured(
            others
        )
        variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(features.T))).clip(0)
        usual = np.quantile(distances, _LEVELS), features.mean(axis=0), variances
        coverage = float(np.square(features).sum(axis=1).mean())
        return cls(means, members, radii, unit, len(others), *usual, coverage, dependence(features))

    def placed(self, rows: Array) -> Placed:
        distances, features = self._measured(rows)
        # Rows of a few categories tie, and then take the middle of their ranks.
        low, high = (np.searchsorted(self.levels, distances * each) for each in (0.999, 1.001))
        beyond = np.log(np.clip(distances / (self.levels[-1] + 1), 1, _FARTHEST))
        return Placed((low + high) / (2 * len(self.levels)) + beyond, features)

    def strangeness(self, rows: Array) -> Array:
        """About the negative log density of each row, to compare with another footprint's."""
        distances = self._distances(rows).astype(np.float64) / self.radii
        return np.asarray(np.min(distances + np.log(self.radii), axis=1))

    def gap_by_nearest(self, rows: Array) -> float:
        """A quick bound on `unexplained`: from the mixture of each row's nearest part."""
        nearest = self.means[self._distances(rows).argmin(axis=1)]
        return float(np.square(np.mean(rows - nearest, 0, np.float64)).sum() / (self.unit / 2))

    def unexplained(self, rows: Array) -> tuple[float, float]:
        """How far the rows' mean lies from any mixture of the domain's parts, and its error.

        It is squared, as a share of the domain's variance. One class alone is such a mixture.
        """
        from scipy.optimize import nnls

        gaps = (self.means - rows.mean(axis=0, dtype=np.float64)) / np.sqrt(self.unit / 2)
        system = np.r_[gaps.T, np.full((1, len(gaps)), _HEAVY * (1 + np.abs(gaps).max()))]
        shares = nnls(system, np.r_[np.zeros(gaps.shape[1]), system[-1, 0]], maxiter=30 * _MEANS)[0]
        shares /= shares.sum()
        noise = shares**2 @ (self.radii / self.members) + shares @ self.radii / len(rows)
        noise, freedom = (
            2 * noise / self.unit,
            self.variances.sum() ** 2 / (np.sum(self.variances**2) or 1),
        )
        off = np.sum(np.square(shares @ gaps)) - noise
        return float(off), float(noise * np.sqrt(2 / max(freedom, 1)))

    @cached_property
    def centre(self) -> Array:
        return np.average(self.means, axis=0, weights=self.members)

    def _measured(self, rows: Array) -> tuple[Array, Array]:
        distances = self._distances(rows).astype(np.float64)
        return (distances / self.radii).min(axis=1), np.exp(
            -distances / self.unit
        ) @ self._whitening

    @cached_property
    def _distances(self) -> DistancesTo:
        return DistancesTo(self.means)

    @cached_property
    def _whitening(self) -> Array:
        """The symmetric inverse root, which unlike eigenvectors is the same on every machine."""
        kernel = np.exp(-self._distances(self.means).astype(np.float64) / self.unit)
        values, vectors = positive_eigenpairs(kernel)
        return (vectors / np.sqrt(values + 1e-3)) @ vectors.T


def dependence(values: Array) -> float:
    """By what factor the variance of a mean grows, if each row follows the one before as these do.

    That is (1 + r) / (1 - r) for an autocorrelation r, which a short series shows too small.
    """
    centred, count = values - values.mean(axis=0), len(values)
    variance = float(np.sum(centred**2))
    found = float(np.sum(centred[1:] * centred[:-1])) / variance if variance else 0.0
    if found < 2 / np.sqrt(count):
        return 1.0
    found = min(found + (1 + 4 * found) / count, 0.999)
    return min((1 + found) / (1 - found), count)


def _run_length(rows: Array) -> int:
    """Doubled while rows still move apart with time. Medians overlook steps from class to class."""

    def apart(lag: int) -> float:
        return float(np.median(np.square(rows[lag:] - rows[:-lag]).sum(axis=1, dtype=np.float64)))

    run, longest = int(np.clip(len(rows) // 32, 1, _RUN)), len(rows) // 16
    while 1 < run < longest and apart(run) > 1.25 * apart(run // 2):
        run = min(2 * run, longest)
    return run


def _hashed(columns: Array) -> tuple[Array, Array]:
    bits = (columns.astype(np.uint64) + np.uint64(1)) * _HASH
    bits = ((bits ^ bits >> np.uint64(29)) * _HASH >> np.uint64(40)).astype(np.int32)
    return bits % _COLUMNS, np.where(bits & _COLUMNS, np.float32(1), np.float32(-1))
