"""Fit a softmax over each task's options, so that the chosen ones are worth as much as can be."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from dkalign.selection.selector import term

# Real shifts count for most. Any other kind of task counts for a half.
KIND_WEIGHTS = {
    "given": 4,
    "several sources": 3,
    "as classes": 2,
    "prepared": 1.5,
    "population": 1.5,
    "skewed": 1,
    "several, skewed": 1,
    "person": 1,
}
_PENALTY = 0.03
_LIKELIHOOD = 0.01  # The expected worth alone has flat stretches, where the search would stall.
_TEMPERATURE = 0.02
_SHARPNESS = 3  # The likelihood makes the weights more timid than is best.


def design(records, terms):
    rows = records.fillna(0).to_dict("records")
    return np.array([[term(name, row) for name in terms] for row in rows])


def task_weights(tasks):
    """Every set counts alike."""
    weights = tasks.kind.map(KIND_WEIGHTS).fillna(0.5)
    # Only one real regression has an instrument's shift, so there the made ones count for more.
    weights = weights.mask(tasks.regression & (tasks.kind == "artefact"), 1.5)
    return (weights / weights.groupby(tasks.set).transform("sum")).to_numpy()


class Choices:
    """`records` has a row an option. A loss against a task's first one costs `caution` more."""

    def __init__(self, records, terms, caution):
        self.records, self.terms = records, list(terms)
        self._task = pd.factorize(records.task)[0]
        self._starts = np.flatnonzero(np.diff(self._task, prepend=-1))
        self.tasks = records.iloc[self._starts].reset_index(drop=True)
        self._weights, self._worth = task_weights(self.tasks), records.worth.to_numpy()
        losses = np.maximum(self._worth[self._starts][self._task] - self._worth, 0)
        self._utility = self._worth - caution * losses
        features = design(records, terms)
        features -= (self._sums(features) / np.bincount(self._task)[:, None])[self._task]
        self._units = np.where(features.std(axis=0), features.std(axis=0), 1)
        self._features = features / self._units

    def fitted(self, left_out=None, without=None):
        """Coefficients by term."""
        used = np.array([name != without for name in self.terms])
        weights = self._weights * (self.tasks.set != left_out).to_numpy()
        weights, features = 100 * weights / weights.sum(), self._features[:, used]
        ideal, by_row = self._softmax(self._utility / _TEMPERATURE), weights[self._task]

        def objective(slopes):
            shares = self._softmax(features @ slopes)
            expected = self._sums(shares * self._utility)
            value = weights @ expected + _LIKELIHOOD * (by_row * ideal) @ np.log(shares + 1e-300)
            pull = shares * (self._utility - expected[self._task]) + _LIKELIHOOD * (ideal - shares)
            return _PENALTY * slopes @ slopes / 2 - value, _PENALTY * slopes - (
                pull * by_row
            ) @ features

        slopes = np.zeros(len(used))
        slopes[used] = minimize(objective, slopes[used], jac=True, method="L-BFGS-B").x
        return dict(zip(self.terms, _SHARPNESS * slopes / self._units, strict=True))

    def held_out(self, without=None):
        """Each option's weight, from a fit that left its set out."""
        merits = np.zeros(len(self._task))
        for name in self.tasks.set.unique():
            slopes = np.array([*self.fitted(name, without).values()]) * self._units
            rows = (self.records.set == name).to_numpy()
            merits[rows] = self._features[rows] @ slopes
        return self._softmax(merits)

    def worth(self, shares):
        """The mean, in points."""
        return 100 * np.average(self._sums(shares * self._worth), weights=self._weights)

    def ablation(self):
        """What is lost without each term, with every set left out in turn."""
        whole = self.worth(self.held_out())
        first = self.worth(1.0 * np.isin(np.arange(len(self._task)), self._starts))
        losses = {name: whole - self.worth(self.held_out(name)) for name in self.terms}
        return pd.Series({"the first option": first, "the selector": whole, **losses})

    def _sums(self, values):
        return np.add.reduceat(values, self._starts)

    def _softmax(self, merits):
        raised = np.exp(merits - np.maximum.reduceat(merits, self._starts)[self._task])
        return raised / self._sums(raised)[self._task]
