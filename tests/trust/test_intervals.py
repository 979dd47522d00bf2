"""The 95% intervals are the textbooks' and hold the truth, the score of a large population."""

from collections import defaultdict

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from dkalign.core.tasks import Classification
from dkalign.diagnostics.scoring.classes import class_scores
from dkalign.diagnostics.scoring.quantities import quantity_scores
from dkalign.diagnostics.scoring.sums import class_sums, quantity_sums

pytestmark = pytest.mark.long

POPULATION, TRIALS = 40_000, 100
RANDOM = np.random.default_rng


def classifiers(shares, separation, overconfidence=1.0):
    """Scores of some rows, for a model and a noisier one."""
    random, count = RANDOM(0), len(shares)
    labels = random.choice(count, POPULATION, p=shares)
    seen = separation * np.eye(count)[labels] + random.normal(size=(POPULATION, count))
    blurred = seen + 0.7 * random.normal(size=seen.shape)
    chances = [
        softmax(overconfidence * separation * s + np.log(shares), 1) for s in (seen, blurred)
    ]
    task = Classification(np.arange(count), 1000 * np.array(shares), np.ones(count), None)

    def scores(rows, labelled):
        given = np.where(np.arange(len(rows)) < labelled, labels[rows], None)
        return class_scores(class_sums(task, 0, *(p[rows] for p in chances), given), task)

    return scores


def regressors(noise):
    random = RANDOM(0)
    level = random.normal(size=POPULATION)
    labels = level + noise(random, level)
    plain = 0.8 * level + 0.4 + 0.3 * random.normal(size=POPULATION)

    def scores(rows, labelled):
        given = np.where(np.arange(len(rows)) < labelled, labels[rows], np.nan)
        return quantity_scores(quantity_sums(0, level[rows], plain[rows], given))

    return scores


CASES = {
    "mediocre": lambda: classifiers([0.5, 0.5], 1.0),
    "97% right": lambda: classifiers([0.5, 0.5], 2.7),
    "overconfident": lambda: classifiers([0.6, 0.4], 1.8, 3),
    "a rare class": lambda: classifiers([0.94, 0.06], 1.5),
    "six classes, two rare": lambda: classifiers([0.4, 0.25, 0.15, 0.14, 0.04, 0.02], 2.5),
    "normal errors": lambda: regressors(lambda r, x: 0.5 * r.normal(size=len(x))),
    "heavy, uneven errors": lambda: regressors(
        lambda r, x: np.exp(x / 3 - 1) * r.standard_t(5, len(x))
    ),
}


def trials(scores, labelled, rows, count=TRIALS):
    """For each interval: the value, the low end and the high end in every trial."""
    random, found = RANDOM(1), defaultdict(list)
    for _ in range(count):
        for name, each in scores(random.integers(POPULATION, size=rows), labelled).items():
            for part, estimate in each._asdict().items() if each else ():
                found[name, part].append(estimate)
    return {key: np.transpose(estimates) for key, estimates in found.items()}


@pytest.mark.parametrize("labelled, rows", [(30, 30), (50, 400)])
@pytest.mark.parametrize("case", CASES)
def test_every_interval_holds_the_truth_without_being_wide(case, labelled, rows):
    """A width of 1 is that of the normal interval which knows the score's true deviation."""
    scores = CASES[case]()
    truth, held, widths = scores(np.arange(POPULATION), POPULATION), {}, {}
    for (name, part), (values, low, high) in trials(scores, labelled, rows).items():
        true = getattr(truth[name], part).value
        held[name, part] = np.mean((low <= true) & (true <= high))
        widths[name, part] = np.median(high - low) / (2 * 1.96 * values.std())
    assert {key: share for key, share in held.items() if share < 0.93} == {}
    assert np.median([*widths.values()]) < 1.9
    assert widths["accuracy" if "accuracy" in truth else "mae", "model"] < 1.9


@pytest.mark.parametrize(
    "case, key",
    [
        ("six classes, two rare", ("accuracy", "unadapted")),
        ("overconfident", ("accuracy", "difference")),
        ("normal errors", ("r2", "model")),
    ],
)
def test_unlabelled_rows_narrow_them(case, key):
    scores = CASES[case]()
    found = (trials(scores, 100, rows, 25)[key] for rows in (100, 1000))
    plain, powered = (np.median(high - low) for _, low, high in found)
    assert powered < 0.95 * plain


def two_models(both, only_ours, only_theirs, neither):
    """Scores of so many rows that each model gets right."""
    counts = [both, only_ours, only_theirs, neither]
    labels = np.arange(sum(counts)) % 2
    rights = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], counts, axis=1)
    chances = [0.2 + 0.6 * np.eye(2)[np.where(right, labels, 1 - labels)] for right in rights]
    task = Classification(np.arange(2), np.full(2, 500), np.ones(2), None)
    return class_scores(class_sums(task, 0, *chances, labels.astype(object)), task)


@pytest.mark.parametrize("right, wrong", [(24, 6), (30, 0), (0, 30), (1, 0)])
def test_accuracy_has_clopper_and_pearsons_interval(right, wrong):
    exact = stats.binomtest(right, right + wrong)
    found = two_models(right, 0, 0, wrong)["accuracy"].model
    assert found == pytest.approx((exact.statistic, *exact.proportion_ci()))


def test_the_ends_are_the_bayesian_bootstraps_with_one_extreme_row_more():
    def bound(values, extreme, share):
        weights = RANDOM(0).dirichlet(np.ones(len(values) + 1), 20_000)
        return np.quantile(weights @ np.append(values, extreme), share)

    gains = np.repeat([0, 1, -1], [26, 9, 5])
    expected = (4 / 40, bound(gains, -1, 0.025), bound(gains, 1, 0.975))
    assert two_models(20, 9, 5, 6)["accuracy"].difference == pytest.approx(expected, abs=0.005)

    errors = np.arange(1.0, 6)
    found = quantity_scores(quantity_sums(0, errors, -errors, np.zeros(5)))
    low, high = bound(errors, 3 - 1.7 * 2, 0.025), bound(errors, 3 + 1.7 * 2, 0.975)
    assert found["mae"].model == found["bias"].model == pytest.approx((3, low, high), abs=0.15)
    assert found["bias"].unadapted == pytest.approx((-3, -high, -low), abs=0.15)
    assert found["rmse"].model.value == pytest.approx(np.sqrt(11))
    assert found["r2"] is None


def test_with_many_labels_a_regressions_are_the_normal_theorys():
    random, count = RANDOM(0), 20_000
    predicted = random.normal(size=count)
    labels = 1.3 * predicted + 0.2 + 0.5 * random.normal(size=count)
    found = quantity_scores(quantity_sums(0, predicted, 2 * predicted, labels))
    line, errors = stats.linregress(predicted, labels), predicted - labels
    rmse = np.sqrt(np.mean(errors**2))
    for name, value, error in (
        ("slope", line.slope, line.stderr),
        ("bias", errors.mean(), stats.sem(errors)),
        ("mae", np.abs(errors).mean(), stats.sem(np.abs(errors))),
        ("rmse", rmse, stats.sem(errors**2) / (2 * rmse)),
    ):
        expected = (value, value - 1.96 * error, value + 1.96 * error)
        assert found[name].model == pytest.approx(expected, abs=0.3 * error)
    assert found["slope"].difference.value == pytest.approx(line.slope / 2)


def test_with_many_labels_they_are_the_usual_ones():
    found = CASES["mediocre"]()(np.arange(5000), 5000)
    for value, low, high in (found[name].model for name in ("accuracy", "balanced_accuracy")):
        assert high - low == pytest.approx(2 * 1.96 * np.sqrt(value * (1 - value) / 5000), rel=0.02)
