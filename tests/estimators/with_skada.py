"""Run as a script, because importing skada turns metadata routing on for the whole process."""

import numpy as np
from skada import make_da_pipeline
from skada.datasets import make_shifted_datasets
from skada.metrics import (
    CircularValidation,
    ImportanceWeightedScorer,
    PredictionEntropyScorer,
    SoftNeighborhoodDensity,
    SupervisedScorer,
)
from skada.model_selection import SourceTargetShuffleSplit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.preprocessing import StandardScaler

from dkalign import CORAL, KOT, AlignedClassifier, AlignedRegressor

X, y, ids = make_shifted_datasets(8, 8, shift="covariate_shift", random_state=0)
source, target = ids > 0, ids < 0
masked = np.where(source, y, -1)
splits = SourceTargetShuffleSplit(n_splits=2, test_size=0.3, random_state=0)

for aligner in (KOT(6), CORAL()):
    expected = AlignedClassifier(aligner, estimator=LogisticRegression()).fit(
        X, masked, sample_domain=ids
    )
    pipeline = make_da_pipeline(aligner, LogisticRegression()).fit(X, masked, sample_domain=ids)
    for domains in ({}, {"sample_domain": ids[target]}):
        found = pipeline.predict_proba(X[target], **domains)
        np.testing.assert_allclose(found, expected.predict_proba(X[target]), atol=1e-6)

scaled = StandardScaler().fit_transform(X)
for make, labels in (
    (AlignedClassifier, masked),
    (AlignedRegressor, np.where(source, X[:, 0], np.nan)),
):
    pipeline = make_da_pipeline(StandardScaler(), make(KOT(6))).fit(X, labels, sample_domain=ids)
    expected = make(KOT(6)).fit(scaled, labels, sample_domain=ids).predict(scaled[target])
    np.testing.assert_allclose(pipeline.predict(X[target]), expected, atol=1e-6)

scorers = (
    PredictionEntropyScorer,
    SoftNeighborhoodDensity,
    ImportanceWeightedScorer,
    CircularValidation,
)
weighted = LogisticRegression().set_score_request(sample_weight=True)
for model in (AlignedClassifier(KOT(6)), make_da_pipeline(KOT(6), weighted)):
    for scorer in (*scorers, SupervisedScorer):
        params = {
            "sample_domain": ids,
            **({"target_labels": y} if scorer is SupervisedScorer else {}),
        }
        scores = cross_validate(
            model, X, masked, cv=splits, scoring=scorer(), params=params, error_score="raise"
        )
        assert np.isfinite(scores["test_score"]).all(), (model, scorer)

grid = {"aligner__n_components": [2, 6]}
search = GridSearchCV(AlignedClassifier(KOT()), grid, cv=splits, scoring=PredictionEntropyScorer())
assert search.fit(X, masked, sample_domain=ids).predict(X[target]).shape == (target.sum(),)

several = np.where(source & (np.arange(len(X)) % 2 == 0), 3, ids)
pipeline = make_da_pipeline(KOT(6), LogisticRegression()).fit(X, masked, sample_domain=several)
assert pipeline.score(X[source], y[source], sample_domain=several[source], allow_source=True) > 0.7
