"""Ridge regression on the columns themselves, from every source row."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from dkalign.core.geometry.space import FeatureSpace
from dkalign.core.projection import InputBasis
from dkalign.learners.ridge import RidgePath, learn_ridge, sums_of
from dkalign.learners.training_set import FEWEST_ROWS, MOMENT_COLUMNS, Learnt, TrainingSet
from dkalign.learners.wide_ridge import learn_wide_ridge
from dkalign.linalg.arrays import Array, occupied_columns


def linear(dataset: TrainingSet) -> Learnt | None:
    rows = dataset.sample.rows
    width = rows.shape[1]
    space = FeatureSpace(InputBasis(width))
    if sp.issparse(rows) and len(dataset.sample) < FEWEST_ROWS and rows.nnz:
        basis = InputBasis(width, columns=occupied_columns(rows))
        space = FeatureSpace(basis, _span(basis.selected(rows).toarray()))
    elif 2 * len(dataset) < min(width, MOMENT_COLUMNS) and isinstance(rows, np.ndarray):
        space = FeatureSpace(space.basis, _span(rows))
    elif width > MOMENT_COLUMNS:
        return learn_wide_ridge(dataset)
    path = RidgePath.pooled(sums_of(space, dataset, "linear model"), space.width)
    return learn_ridge(dataset, space, path) if np.any(path.values) else None


def _span(rows: Array) -> Array:
    """The weights for a few dozen rows lie in their span, where the solution is exact."""
    return np.linalg.svd(rows.astype(float), False)[2].T
