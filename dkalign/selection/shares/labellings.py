"""EM on a target's classes, from many guesses at their shares at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.selection.shares.classes import tamed
from dkalign.selection.shares.effects import RandomEffects

FITTED_ROWS = 320
SKEW = 0.7
"""Of the Dirichlet law of the shares."""
_STARTS, _ROUNDS = 32, 5
_NOISE_ROWS = 2  # What the sources' noise counts in the target's rows, for each column.
_WORTH = 200  # Rows are less independent and Gaussian than modelled: no number counts for more.
_TEMPERATURE = 25.0
_MISLABELLED = 0.02


class Labellings(NamedTuple):
    """`each` start's chances, as (starts, classes, rows), and its posterior weight."""

    each: Array
    weights: Array

    @property
    def chances(self) -> Array:
        return np.tensordot(self.weights.astype(np.float32), self.each, 1).T


def labellings(
    effects: RandomEffects,
    target: Array,
    fitted: Array | slice,
    guesses: Sequence[Array] = (),
    known: Array | None = None,
) -> Labellings:
    """Of all rows, by models of the `fitted` ones, which begin with those of `known` classes.

    `guesses` are other models' chances, and serve as further starts.
    """
    classes, rows = effects.classes, tamed(target[fitted], 0.005)
    (count, width), held = rows.shape, classes.shares > 0
    mean, variance = rows.mean(axis=0), rows.var(axis=0)
    rows, worth = (rows - mean).astype(np.float32), 1 / (1 / _WORTH + 1 / count)
    drawn = np.random.default_rng(0).gamma(SKEW, size=(_STARTS - 1, len(held))) + 0.02
    shares = np.r_[classes.shares[None], drawn * held / (drawn @ held)[:, None]]
    gain, centre = classes.gains(variance, shares), classes.at(shares)[0]
    centre[1::4] = mean / gain[1::4]  # These starts have no offset.
    chances = by_rules(*effects.rules(centre, gain, shares), rows)
    for at, guess in enumerate(guesses):
        chances[-1 - at] = guess[fitted].T
    # Whatever the labelling, noise is the total covariance less a few directions between classes.
    own = count / (count + _NOISE_ROWS * width)
    total = own * rows.T @ rows / count + (1 - own) * effects.noise * np.outer(gain[0], gain[0])
    white, size = np.linalg.inv(np.linalg.cholesky(total)).T, np.ones((_STARTS, 1, 1))
    labels = np.empty(0, np.intp) if known is None else known
    for step in range(_ROUNDS + 1):
        fits = chances[:, labels, np.arange(len(labels))]
        chances[..., : len(labels)] = np.eye(len(held))[labels].T
        shares = chances.mean(axis=2, dtype=np.float64) + 1e-9
        means = (chances.reshape(-1, count) @ rows).reshape(*shares.shape, -1)
        means = means / (count * shares[..., None])
        gain = classes.gains(variance, shares)[:, None]
        noise, match, size = effects.explained((means + mean) / gain, worth * shares, size)
        shrunk = (means - noise * gain) @ white
        between = means @ white * np.sqrt(own * shares)[..., None]
        inner = np.eye(len(held)) - between @ between.transpose(0, 2, 1)
        # Woodbury's identity inverts the noise at the cost of a classes x classes matrix.
        rule = shrunk + shrunk @ between.transpose(0, 2, 1) @ np.linalg.inv(inner) @ between
        prior = np.log((shares + 0.3 / worth / len(held)) * held + 1e-30)
        rule, bias = rule @ white.T, prior - np.sum(rule * shrunk, axis=2) / 2
        if step < _ROUNDS:
            chances = by_rules(rule, bias, rows)
    doubt = -np.sum(chances * np.log(chances + 1e-20), axis=1).mean(axis=1)
    tightness = -np.linalg.slogdet(inner)[1] / (2 * own)
    likelihood = worth * (np.sum(shares * np.log(shares), axis=1) + doubt + tightness)
    evidence = (likelihood + match) / _TEMPERATURE + np.log(fits + _MISLABELLED).sum(axis=1)
    return Labellings(by_rules(rule, bias, target - mean), _softmax(evidence, 0))


def by_rules(rule: Array, bias: Array, rows: Array) -> Array:
    """Chances as (starts, classes, rows), from each start's linear rule."""
    logits = np.matmul(rule.reshape(-1, rows.shape[1]), rows.T, dtype=np.float32)
    return _softmax(logits.reshape(*bias.shape, -1) + bias[..., None].astype(np.float32), 1)


def _softmax(logits: Array, axis: int) -> Array:
    """In place, and with a floor, since denormal numbers are slow."""
    logits -= logits.max(axis=axis, keepdims=True)
    odds = np.exp(np.maximum(logits, -30, out=logits), out=logits)
    odds /= odds.sum(axis=axis, keepdims=True)
    return odds
