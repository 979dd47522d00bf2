"""Ridge regression on the columns themselves, from every source row."""

from __future__ import annotations

import numpy as np

from dkalign.alignment.core.projection import InputBasis
from dkalign.alignment.features.space import FeatureSpace
from dkalign.alignment.learners.dataset import MOMENT_COLUMNS, Dataset, Learnt
from dkalign.alignment.learners.ridge import RidgePath, learn_ridge, sums_of
from dkalign.alignment.learners.wide_ridge import learn_wide_ridge


def linear(dataset: Dataset) -> Learnt | None:
    rows = dataset.sample.rows
    width = rows.shape[1]
    space = FeatureSpace(InputBasis(width))
    if 2 * len(dataset) < min(width, MOMENT_COLUMNS) and isinstance(rows, np.ndarray):
        # A few dozen spectra: the weights lie in the rows' span, where the solution is exact.
        space = FeatureSpace(space.basis, np.linalg.svd(rows.astype(float), False)[2].T)
    elif width > MOMENT_COLUMNS:
        return learn_wide_ridge(dataset)
    path = RidgePath.pooled(sums_of(space, dataset, "linear model"), space.width)
    return learn_ridge(dataset, space, path) if np.any(path.values) else None
