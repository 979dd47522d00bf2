"""A costly learner passes over a large source only if the sample says that it may gain by that."""

from dataclasses import replace
from operator import add

import numpy as np
import pytest

from dkalign.blocks.sources import as_rows
from dkalign.core.repeats import RowKeys
from dkalign.core.samples import Sample
from dkalign.core.tasks import Classification, Regression
from dkalign.learners.coding import Coding
from dkalign.learners.ensemble import held_out_error
from dkalign.learners.linear import linear
from dkalign.learners.rbf import rbf
from dkalign.learners.training_set import TrainingSet
from dkalign.learners.trees import trees

ROWS = np.random.default_rng(0).normal(size=(40_000, 4)).astype(np.float32)
NOISE = np.random.default_rng(1).normal(size=len(ROWS))


def dataset_of(y, task):
    at = np.arange(0, len(y), 7)
    sample = Sample(ROWS[at], np.full(len(at), 7.0), at, y[at])
    sources = ((0, [as_rows(ROWS), as_rows(y)]),)
    return TrainingSet(Coding.of(task, sample), sources, sample, RowKeys(True), True, 0, budget=512)


def with_rbf(dataset):
    return rbf(dataset, dataset.sample)[0]


def with_trees(dataset):
    return trees(dataset, effort=0.3)


@pytest.mark.parametrize(("learner", "copies"), [(with_rbf, 1), (with_rbf, 50), (with_trees, 50)])
def test_no_pass_is_made_where_a_line_is_as_good(learner, copies):
    """On fewer rows, trees make their pass without a trial."""
    dataset = dataset_of((ROWS.sum(axis=1) + NOISE)[:, None], Regression(1, False, None))
    dataset.learn({"linear": linear})
    ((_, (rows, labels)),) = dataset.sources
    unreadable = rows.map(lambda _: pytest.fail("It made a pass."))
    many = tuple((copy * len(rows), [unreadable, labels]) for copy in range(copies))
    found = learner(replace(dataset, sources=many))
    errors = [held_out_error(dataset, each.held_out) for each in (found, dataset.learnt["linear"])]
    assert errors[0] < 1.3 * errors[1]


@pytest.mark.parametrize("learner", [with_rbf, with_trees])
def test_more_rows_are_used_where_they_pay(learner):
    truth = np.sin(2 * ROWS[:, 0]) * np.sign(ROWS[:, 1])
    dataset = dataset_of((truth + NOISE)[:, None], Regression(1, False, None))
    dataset.learn({"linear": linear})
    wanted = dataset.coding(truth[:4000, None])
    sampled = replace(dataset.sampled(), budget=dataset.budget)
    few, many = (learner(each).model(ROWS[:4000]) for each in (sampled, dataset))
    assert np.mean((many - wanted) ** 2) < 0.92 * np.mean((few - wanted) ** 2)


def test_thinned_rows_stand_for_all_and_keep_a_rare_class():
    y = (np.arange(len(ROWS)) % 200 == 0).astype(np.int64)
    dataset = dataset_of(y, Classification(np.arange(2), np.bincount(y), np.ones(2), None))
    for validation in (False, True):
        (blocks,) = dataset.thinned(4000, "test", validation).summed("rows", lambda b: [b], add)
        seen = Sample.pooled(blocks)
        assert np.sum(seen.y == 1) == 200
        assert np.isin(dataset.validation.positions, seen.positions).all() == validation
        assert np.bincount(seen.y, seen.weights) == pytest.approx([39_800, 200], rel=0.05)
