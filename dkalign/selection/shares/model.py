"""The sources' Gaussian model, and how well it did on those that were left out and skewed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from dkalign.core.domains.maps import Map
from dkalign.core.samples import Sample
from dkalign.linalg.arrays import Array
from dkalign.linalg.draws import generator
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS
from dkalign.records import record
from dkalign.selection.shares.classes import tamed
from dkalign.selection.shares.effects import RandomEffects
from dkalign.selection.shares.labellings import FITTED_ROWS, SKEW, Labellings, by_rules, labellings
from dkalign.selection.shares.space import ColumnLogs, GaussianSpace

FEWEST_FOR_SHARES = 40
_LEAST_SKILL = 0.3
_MOST_CLASSES, _MOST_SOURCES, _TRIALS = 32, 32, 16
_CELLS, _ROWS = 2**20, (1024, 4096)


@record("shares-model")
class SharesModel:
    """The `models` with any logs and without.

    On skewed sources the first had this `skill`, from 0 for the commonest class to 1, and this
    `lead` in accuracy over no map and over plain scaling.
    """

    models: tuple[tuple[GaussianSpace, RandomEffects], ...]
    skill: float
    lead: float

    @classmethod
    def of(
        cls, sample: Sample, view: Map, classes: int, zero: Array | None, seed: int
    ) -> SharesModel | None:
        """The `view` gives dense rows, unmoved. `zero` is where a raw row of zeros lies there.

        None where the classes are not the rows' clusters.
        """
        random = generator(seed, "shares")
        kept, source = _of_largest_sources(sample, view(sample.rows[:1]).size, random)
        if classes > _MOST_CLASSES or len(kept) < FEWEST_FOR_SHARES:
            return None
        rows, y = tamed(view(sample.rows[kept]), 0.001).astype(np.float64), sample.y[kept]
        logs = None if zero is None else ColumnLogs.of(rows, y, source, zero)
        spaces = [GaussianSpace.of(rows, logs)]
        skill, lead = _tried(spaces[0](rows), y, source, classes, random)
        if skill <= _LEAST_SKILL:
            return None
        spaces += [GaussianSpace.of(rows, None)] if logs else []
        models = tuple((each, RandomEffects.of(each(rows), y, source, classes)) for each in spaces)
        return cls(models, skill, lead)

    def __call__(
        self, rows: Array, guesses: Sequence[Array], known: Array | None, seed: int
    ) -> Labellings:
        """Of a domain's rows in the view, which end with those of `known` classes."""
        space, effects = next(e for e in self.models if not e[0].logs or e[0].logs.suit(rows))
        labels, random = np.empty(0, np.intp) if known is None else known, generator(seed, "shares")
        first = len(rows) - len(labels)
        told = random.permutation(len(labels))[: max(FITTED_ROWS - first, FITTED_ROWS // 2)]
        fitted = np.r_[first + told, random.permutation(first)][:FITTED_ROWS]
        return labellings(effects, space(rows), fitted, guesses, labels[told])

    @property
    def knows(self) -> Array:
        """Which classes it has a model of."""
        return self.models[0][1].classes.shares > 0


def _of_largest_sources(
    sample: Sample, width: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """Some of their rows, and those rows' sources. If all are tiny, they count as one."""
    count = int(np.clip(_CELLS // width, *_ROWS))
    _, source, sizes = np.unique(sample.codes, return_inverse=True, return_counts=True)
    largest = np.argsort(-sizes, kind="stable")[
        : min(_MOST_SOURCES, count // (4 * FEWEST_FOR_SHARES))
    ]
    usable = np.isin(source, largest[sizes[largest] >= FEWEST_FOR_SHARES])
    if not usable.any():
        source, usable = 0 * source, ~usable
    kept = random.permutation(np.flatnonzero(usable))[:count]
    # The mean of a smaller class would give its rows away.
    kept = kept[np.bincount(sample.y[kept])[sample.y[kept]] >= FEWEST_MEMBERS]
    return kept, np.unique(source[kept], return_inverse=True)[1]


def _tried(
    rows: Array, y: Array, source: Array, classes: int, random: np.random.Generator
) -> tuple[float, float]:
    """The skill and the lead.

    A lone source is tried on its other half, which shows whether its classes are its clusters, but
    says nothing of maps.
    """
    several, found, skill, lead = bool(source.any()), [], 0.0, 0.0
    for each in _trials(rows, y, source if several else np.arange(len(y)) % 2, classes, random):
        found.append(each)
        commonest, own, *plain = np.mean(found, axis=0)
        skill, lead = (own - commonest) / max(1 - commonest, 0.01), own - max(plain)
        if len(found) >= _TRIALS // 3 and skill < 0:
            break
    return float(skill), float(lead * several)


def _trials(
    rows: Array, y: Array, source: Array, classes: int, random: np.random.Generator
) -> Iterator[list[float]]:
    """The accuracy of the commonest class, of this model, of no map and of plain scaling."""
    sources = source.max() + 1
    for code in range(min(sources, _TRIALS)):
        others = source != code
        effects = RandomEffects.of(rows[others], y[others], source[others], classes)
        usual = effects.classes.shares
        own = np.flatnonzero(~others & (usual[y] > 0))  # Not the classes that only it has.
        for _ in range(max(_TRIALS // sources, 1) * (len(own) >= FEWEST_FOR_SHARES)):
            odds = random.gamma(SKEW, size=classes)[y[own]] + 1e-9
            count = int(np.clip(odds.sum() / odds.max(), FEWEST_FOR_SHARES, FITTED_ROWS))
            chosen = random.choice(own, count, False, odds / odds.sum())
            target, mean = rows[chosen], rows[chosen].mean(axis=0)
            centres = np.array([mean, usual @ effects.classes.means])
            gains = np.array([np.ones_like(mean), effects.classes.gains(target.var(axis=0), usual)])
            plain = by_rules(*effects.rules(centres, gains, usual), target - mean)
            answers = np.r_[labellings(effects, target, slice(None)).chances.T[None], plain]
            right = np.mean(answers.argmax(axis=1) == y[chosen], axis=1)
            yield [np.bincount(y[chosen]).max() / count, *right]
