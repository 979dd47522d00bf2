"""The 95% intervals hold the truth, which is the score of a large population, in seeded trials."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy.special import softmax

from dkalign.alignment.core.tasks import Classification
from dkalign.jobs.trust.scoring.classes import class_scores
from dkalign.jobs.trust.scoring.quantities import quantity_scores
from dkalign.jobs.trust.scoring.sums import class_sums, quantity_sums

POPULATION, TRIALS = 40_000, 150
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
        return class_scores(class_sums(task.classes, 0, *(p[rows] for p in chances), given), task)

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
    """For each interval, the share of trials in which it held the truth, and its median width."""
    truth, random = scores(np.arange(POPULATION), POPULATION), RANDOM(1)
    held, widths = Counter(), defaultdict(list)
    for _ in range(count):
        for name, found in scores(random.integers(POPULATION, size=rows), labelled).items():
            for part, estimate in found._asdict().items() if found else ():
                held[name, part] += (
                    estimate.low <= getattr(truth[name], part).value <= estimate.high
                )
                widths[name, part].append(estimate.high - estimate.low)
    return {key: (held[key] / len(each), np.median(each)) for key, each in widths.items()}


@pytest.mark.parametrize("case", CASES)
def test_intervals_hold_the_truth(case):
    scores = CASES[case]()
    plain, powered = trials(scores, 30, 30), trials(scores, 50, 400)
    shares = {key: (plain[key][0] + powered[key][0]) / 2 for key in plain}
    assert {key: share for key, share in shares.items() if share < 0.93} == {}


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
    plain, powered = (trials(scores, 100, rows, 25)[key][1] for rows in (100, 1000))
    assert powered < 0.95 * plain


def test_with_many_labels_they_are_the_usual_ones():
    found = CASES["mediocre"]()(np.arange(5000), 5000)
    for value, low, high in (found[name].model for name in ("accuracy", "balanced_accuracy")):
        assert high - low == pytest.approx(2 * 1.96 * np.sqrt(value * (1 - value) / 5000), rel=0.02)
