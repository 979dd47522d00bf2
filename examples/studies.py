"""Fit the default method once, then decide again with other constants or with target labels."""

import copy
from dataclasses import dataclass, field, replace

import numpy as np

from dkalign import AlignedClassifier, AlignedRegressor
from dkalign.alignment.auto import Auto, Tuning
from dkalign.alignment.core.samples import Sample


@dataclass(frozen=True, eq=False)
class Remembering(Auto):
    """The default method, keeping what it learnt before it decided."""

    studies: list = field(default_factory=list)

    def study(self, problem):
        self.studies.append(super().study(problem))
        return self.studies[-1]


class Fit:
    """`model` is the default's for these rows, which are in memory."""

    def __init__(self, X, y, Xt, regression=False):
        method, self.Xt = Remembering(), Xt
        self.model = (AlignedRegressor if regression else AlignedClassifier)(method).fit(X, y, Xt)
        (self.study,) = method.studies

    def with_tuning(self, **changes):
        return self._concluded(Tuning(**changes), None)

    def with_labels(self, positions, labels):
        """As a fit with these of the target's rows labelled."""
        order = np.argsort(positions)
        codes = np.searchsorted(self.model.classes_, labels[order])
        labelled = Sample(self.Xt[positions[order]], np.ones(len(order)), positions[order], codes)
        return self._concluded(Tuning(), labelled)

    def _concluded(self, tuning, labelled):
        alignment, model = self.study.concluded(tuning, labelled), copy.copy(self.model)
        model.state_ = replace(model.state_, alignment=alignment, head=alignment.head)
        return model
