"""Decisions for a metric, and what the model says of a class that it seldom finds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score, precision_recall_curve, recall_score

from dkalign import AlignedClassifier, AlignmentWarning, InputError, load
from dkalign.jobs.evaluate import evaluate
from dkalign.jobs.predict import predict

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")]


def rare(seed, count, gap=1.5):
    random = np.random.default_rng(seed)
    y = 1 * (random.random(count) < 0.02)
    return random.normal(size=(count, 4)) + gap * np.outer(y, [1, 0.7, 0, 0]), y


SOURCE, (XT, TRUTH) = rare(0, 6000), rare(1, 20_000)


@pytest.fixture(scope="module")
def tuned():
    return AlignedClassifier(metric="f1").fit(*SOURCE, XT[:500])


def test_f1_is_near_the_best_threshold_with_hindsight(tuned):
    chances = tuned.predict_proba(XT)[:, 1]
    precision, recall, _ = precision_recall_curve(TRUTH, chances)
    best = np.max(2 * precision * recall / (precision + recall + 1e-12))
    assert f1_score(TRUTH, tuned.predict(XT)) > best - 0.02
    assert chances.mean() == pytest.approx(TRUTH.mean(), abs=0.005)
    assert np.array_equal(tuned.decision_function(XT) > 0, tuned.predict(XT) == 1)


def test_it_expects_about_the_recall_that_it_gets(tuned):
    found = recall_score(TRUTH, tuned.predict(XT))
    assert tuned.verdict_["expected_recall"][1] == pytest.approx(found, abs=0.15)


def test_files_and_scores_hold_the_tuned_decisions(tuned, tmp_path):
    model, rows, out = (str(tmp_path / name) for name in ("model.zarr", "rows.npz", "out.csv"))
    tuned.save(model)
    np.savez(rows, X=XT[:3000], y=TRUTH[:3000])
    wanted = load(model).predict(XT[:3000])
    assert (wanted != tuned.predict_proba(XT[:3000]).argmax(axis=1)).any()
    predict(model, rows, out, proba=True)
    assert np.array_equal(pd.read_csv(out).prediction, wanted)
    accuracy = evaluate(model, rows)["accuracy"]["value"]
    assert accuracy == pytest.approx(np.mean(wanted == TRUTH[:3000]))


def test_balanced_accuracy_finds_most_of_the_rare_class():
    model = AlignedClassifier(metric="balanced_accuracy").fit(*SOURCE, XT[:500])
    assert balanced_accuracy_score(TRUTH, model.predict(XT)) > 0.79  # Bayes' rule gets 0.82.


def test_it_says_when_the_commonest_answer_is_as_good():
    with pytest.warns(AlignmentWarning, match="hardly better than always answering 0.*metric"):
        AlignedClassifier().fit(*rare(0, 3000, 0.8), rare(1, 500, 0.8)[0])


def test_an_unknown_metric_is_refused():
    with pytest.raises(InputError, match="balanced_accuracy"):
        AlignedClassifier(metric="auc").fit(*SOURCE)
