"""The estimate's models: quantiles of a decision's accuracy or error, given its signs."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from coefficients import terms
from coefficients.choosing import design, task_weights
from dkalign.selection.estimate import derived

_TAIL = 0.07
_REAL = ("given", "several sources")
_PENALTY = 1e-4


class Quantile:
    """Of the `truth` at this `level`: a row of values for each record, or a share for each.

    The terms are added to what the model `around` gives, if there is one.
    """

    def __init__(self, records, names, truth, level, around=None):
        self.records, self.terms, self.level, self.around = records, list(names), level, around
        self._is_share, self.truth = truth.ndim == 1, truth.reshape(len(truth), -1)
        features = design(records, names)
        self._units = np.sqrt(np.square(features).mean(axis=0)) + 1e-9
        self._features = features / self._units
        self._weights = task_weights(records) * np.where(records.kind.isin(_REAL), 2, 1)
        self._fits, self._guess = {}, 1 / records.classes.to_numpy() if self._is_share else 0

    def fitted(self, left_out=None, without=None):
        """Coefficients by term."""
        return dict(zip(self.terms, self._slopes(left_out, without) / self._units, strict=True))

    def sums(self, left_out, without=None):
        return self._start(left_out) + self._features @ self._slopes(left_out, without)

    def held_out(self, without=None):
        """Each record's quantile, from a fit that left its set out."""
        found = np.zeros(len(self.records))
        for name in self.records.set.unique():
            found = np.where(self.records.set == name, self.sums(name, without), found)
        return self._linked(found)

    def loss(self, without=None):
        return 100 * np.average(self._pinball(self.held_out(without))[0], weights=self._weights)

    def ablation(self):
        """What the loss grows by without each term, with every set left out in turn."""
        whole = self.loss()
        return pd.Series({"loss": whole} | {name: self.loss(name) - whole for name in self.terms})

    def _start(self, left_out):
        return self.around.sums(left_out) if self.around else 0

    def _slopes(self, left_out, without):
        if (left_out, without) not in self._fits:
            features = self._features * [name != without for name in self.terms]
            weights = self._weights * (self.records.set != left_out).to_numpy()
            weights, start = weights / weights.sum(), self._start(left_out)

            def objective(slopes):
                found = self._linked(start + features @ slopes)
                losses, pulls = self._pinball(found)
                slope = (found - self._guess) * (1 - found) / (1 - self._guess)
                pulls *= weights * (slope if self._is_share else 1)
                penalty = _PENALTY * slopes
                return weights @ losses + penalty @ slopes / 2, pulls @ features + penalty

            zeros = np.zeros(len(self.terms))
            self._fits[left_out, without] = minimize(objective, zeros, jac=True).x
        return self._fits[left_out, without]

    def _linked(self, values):
        return self._guess + (1 - self._guess) * expit(values) if self._is_share else values

    def _pinball(self, found):
        """Each record's loss, with its corner rounded, and the slope of that."""
        gaps = self.truth - found[:, None]
        rounded = np.hypot(gaps, 0.003)
        losses, slopes = (
            rounded / 2 + (self.level - 0.5) * gaps,
            0.5 - self.level - gaps / rounded / 2,
        )
        return losses.mean(axis=1), slopes.mean(axis=1)


def estimates(records):
    classes, outputs = (_signed(records[records.regression == each]) for each in (False, True))
    # Rows that the model knows to be novel are counted as wrong afterwards.
    accuracy = np.minimum(classes.accuracy / (1 - classes.novel), 1).to_numpy()
    error = np.log([[each.mean()] for each in outputs.misses]) - np.log(
        outputs[["error"]].to_numpy()
    )
    misses = np.array([np.quantile(each, np.linspace(0.01, 0.99, 50)) for each in outputs.misses])
    misses = np.log(misses / outputs[["usual miss"]].to_numpy() + 1e-6)
    right = Quantile(classes, terms.ACCURACY, accuracy, 0.5)
    wrong = Quantile(outputs, terms.ERROR, error, 0.5)
    return {
        "accuracy": right,
        "least accuracy": Quantile(classes, terms.LEAST_ACCURACY, accuracy, _TAIL, right),
        "most accuracy": Quantile(classes, terms.MOST_ACCURACY, accuracy, 1 - _TAIL, right),
        "error": wrong,
        "least error": Quantile(outputs, terms.LEAST_ERROR, error, _TAIL, wrong),
        "most error": Quantile(outputs, terms.MOST_ERROR, error, 1 - _TAIL, wrong),
        "interval": Quantile(outputs, terms.INTERVAL, misses, 0.9, wrong),
    }


def _signed(records):
    return pd.DataFrame(map(derived, records.dropna(axis=1, how="all").to_dict("records")))
