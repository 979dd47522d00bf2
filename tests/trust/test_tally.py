from functools import reduce
from operator import add

import numpy as np
import pytest
from sklearn import metrics

from dkalign.diagnostics.scoring.tally import Tally

BLOCKS = [slice(0, 0), slice(0, 3), slice(3, 120), slice(120, 300)]
GROUPS = np.sort(np.random.default_rng(0).choice([0, 1, 3], 300))


def in_blocks(tally_of, *columns):
    return reduce(add, (tally_of(*(each[block] for each in columns)) for block in BLOCKS))


def test_merged_quantities_give_scikit_learns_scores_for_each_group():
    random = np.random.default_rng(1)
    labels = 1e9 + random.normal(size=(300, 2))
    predicted = labels[..., None] + random.normal(size=(300, 2, 2)) * [0.5, 2]
    tally = in_blocks(Tally.of_quantities, labels, predicted, GROUPS)
    for group in (0, 1, 3):
        for model in (0, 1):
            pair = labels[np.equal(GROUPS, group)], predicted[np.equal(GROUPS, group), :, model]
            found = tally.score[group, model], tally.average("absolute error")[group, model]
            expected = metrics.r2_score(*pair), metrics.mean_absolute_error(*pair)
            assert found == pytest.approx(expected, rel=1e-5)
    assert np.isnan(tally.score[2]).all()


def test_equal_labels_have_no_r2():
    tally = in_blocks(Tally.of_quantities, np.full((300, 1), 0.1), np.zeros((300, 1, 1)))
    assert np.isnan(tally.score).all()


def test_merged_classes_give_each_groups_accuracy_and_each_class_its_figures():
    labels = np.resize(np.array(["a", "a", "b"], object), 300)
    predicted = np.c_[np.resize(["a", "c", "b"], 300), np.full(300, "a")]
    tally = in_blocks(Tally.of_classes, labels, predicted, GROUPS)
    assert tally.score[3].tolist() == pytest.approx((labels == predicted.T)[:, GROUPS == 3].mean(1))
    assert [list(each.values()) for each in tally.by_class(["a", "b", "c"])] == [
        ["a", 200, 1, 0.5, pytest.approx(2 / 3)],
        ["b", 100, 1, 1, 1],
        ["c", 0, 0, None, 0],
    ]
