"""How domains differ: by an offset, and by a smaller one of each class."""

from __future__ import annotations

import numpy as np
import scipy

from dkalign.linalg.arrays import Array
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS
from dkalign.records import record
from dkalign.selection.shares.classes import ClassMoments, SourceClasses

_CLASS_OFFSET, _DOMAIN_OFFSET = 0.1, 0.5  # Prior variances, over the rows' own.
_DIAGONAL = 0.3  # The part of their prior shape that ignores correlations.
_SHAPE_DRAWS, _SIZE_DRAWS = 30, 10  # What a prior shape counts in offsets, and a size in numbers.
_RIDGE = 0.05


@record("random-effects")
class RandomEffects:
    """The offsets `of_class` and `of_domain` have these variances along the `axes`.

    There the sources' `noise` is white.
    """

    classes: ClassMoments
    noise: Array
    axes: Array
    of_class: Array
    of_domain: Array

    @classmethod
    def of(cls, rows: Array, y: Array, source: Array, count: int) -> RandomEffects:
        source = np.unique(source, return_inverse=True)[1]
        parts = SourceClasses.of(rows, y, source, count)
        classes, offset, gain = parts.aligned()
        residuals = (rows - parts.means[source, y]) / gain[source]
        noise = _towards_diagonal(residuals.T @ residuals / len(rows), _RIDGE)
        noise += _RIDGE * classes.floor * np.eye(len(noise))
        centred = classes.means - classes.shares @ classes.means
        shape = _towards_diagonal(noise + (centred.T * classes.shares) @ centred, _DIAGONAL)
        seen, others = parts.counts >= FEWEST_MEMBERS, len(offset) - 1
        own = ((parts.means - offset[:, None]) / gain[:, None] - classes.means)[seen]
        free = max(seen.sum() - seen.any(axis=0).sum() - others, 0)
        of_class, axes = scipy.linalg.eigh(_posterior(_CLASS_OFFSET * shape, own, free), noise)
        of_domain = _posterior(_DOMAIN_OFFSET * shape, offset / gain, others)
        return cls(classes, noise, axes, of_class, np.sum(axes * (of_domain @ axes), axis=0))

    def rules(self, centre: Array, gain: Array, shares: Array) -> tuple[Array, Array]:
        """The sources' linear rule for centred rows, if their mean lies at each `centre`."""
        means = self.classes.means
        rule = (means @ self.axes / (1 + self.of_class)) @ self.axes.T
        bias = centre @ rule.T - np.sum(rule * means, axis=1) / 2 + np.log(shares + 1e-30)
        return rule / gain[:, None], bias

    def explained(self, means: Array, counts: Array, size: Array) -> tuple[Array, Array, Array]:
        """The noise in each start's class means, their log-evidence, and a better `size`.

        That is a factor on the classes' offsets. A class with no rows costs and says nothing.
        """
        gaps = (means - self.classes.means) @ self.axes
        noisy = 1 / (1 + counts[..., None] * size * self.of_class)
        precision = counts[..., None] * noisy
        pooled = precision.sum(axis=1, keepdims=True)
        offset = np.sum(precision * gaps, axis=1, keepdims=True) / pooled
        # The offset's size shows in all directions, and few of those lie between the classes.
        seen = _total(offset**2 / (self.of_domain + 1 / pooled))
        variance = self.of_domain * (seen + _SIZE_DRAWS / 3) / (len(self.axes) + _SIZE_DRAWS / 3)
        sure = 1 - 1 / (1 + pooled * variance)
        gaps -= sure * offset
        cost = _total(precision * gaps**2 - np.log(noisy))
        cost += _total((sure * offset) ** 2 / variance + np.log1p(pooled * variance))
        cost += _SIZE_DRAWS * (1 / size + np.log(size))
        squares = _total(((1 - noisy) * gaps) ** 2 / self.of_class)
        free = _total((1 - noisy) * (1 - sure * precision / pooled))
        noise = (noisy * gaps) @ (self.noise @ self.axes).T
        return noise, -cost.ravel() / 2, (squares + _SIZE_DRAWS) / (free + _SIZE_DRAWS)


def _posterior(prior: Array, seen: Array, free: int) -> Array:
    """A covariance from a few offsets. Their columns' sizes are learnt sooner than correlations."""
    scatter = seen.T @ seen * (free > 0)
    sizes = np.sqrt((scatter.diagonal() / prior.diagonal() + 2) / (free + 2))
    return (scatter + _SHAPE_DRAWS * prior * np.outer(sizes, sizes)) / (free + _SHAPE_DRAWS)


def _towards_diagonal(matrix: Array, share: float) -> Array:
    return (1 - share) * matrix + share * np.diag(matrix.diagonal())


def _total(values: Array) -> Array:
    return values.sum(axis=(1, 2), keepdims=True)
