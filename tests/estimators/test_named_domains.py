"""Domains that are tiny, of one class, nameless, on both sides or too many."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from dkalign import CORAL, GMCV, KOT, KWC, AlignedClassifier, InputError

every_method = pytest.mark.parametrize(
    "aligner", ["auto", KOT(3, kernel="linear"), KWC(3, kernel="linear"), CORAL(), GMCV()], ids=str
)


def person(count, seed, shift=0.0, classes=(0, 1, 2)):
    y = np.resize(classes, count)
    return np.random.default_rng(seed).normal(size=(count, 4)) + 6 * np.eye(4)[y] + shift, y


def joined(**people):
    """Rows, labels and names."""
    X, y = (np.concatenate(part) for part in zip(*people.values(), strict=True))
    return X, y, np.repeat(list(people), [len(each[1]) for each in people.values()])


def fitted(aligner, source, target):
    names = {"sample_domain": source[2], "target_domain": target[2]}
    return AlignedClassifier(aligner).fit(source[0], source[1], target[0], **names)


@every_method
def test_tiny_domains_lean_on_the_others(aligner):
    source = joined(a=person(90, 0), b=person(1, 1), c=person(2, 2))
    X, y, names = target = joined(d=person(90, 3, 2), e=person(1, 4, 2), f=person(3, 5, 2))
    right = fitted(aligner, source, target).predict(X, sample_domain=names) == y
    assert right.mean() > 0.95 and right[names != "d"].all()


def test_a_tiny_domains_moments_are_made_up_to_twenty_rows_with_the_pools():
    X, _, names = joined(d=person(90, 3), e=person(5, 4, 1))
    aligner = CORAL().fit(person(90, 0)[0], Xt=X, target_domain=names)
    centre = (5 * X[names == "e"].mean(axis=0) + 15 * X.mean(axis=0)) / 20
    assert_allclose(aligner.transform([centre], domain="e")[0], X.mean(axis=0))


@every_method
def test_a_source_of_one_class_among_others(aligner):
    source = joined(a=person(90, 0), b=person(90, 1), c=person(60, 2, classes=[1]))
    X, y, _ = target = joined(d=person(90, 3, 2))
    assert fitted(aligner, source, target).score(X, y) > 0.95


@every_method
def test_every_person_holds_one_class(aligner):
    """As patients do. Moving each onto the others would erase the diagnosis."""
    source = joined(**{f"s{at}": person(30, at, classes=[at % 3]) for at in range(6)})
    X, y, names = target = joined(**{f"t{at}": person(30, 9 + at, 0, [at]) for at in range(3)})
    assert fitted(aligner, source, target).score(X, y, sample_domain=names) > 0.95


@pytest.mark.parametrize("argument", ["sample_domain", "target_domain"])
@pytest.mark.parametrize("blank", ["", " ", None, np.nan, pd.NA], ids=repr)
def test_an_empty_name_is_refused_with_its_row(argument, blank):
    X, y = person(30, 0)
    names = [*"a" * 7, blank, *"b" * 22]
    with pytest.raises(InputError, match=f"{argument} has no name at row 7,"):
        AlignedClassifier(CORAL()).fit(X, y, X, **{argument: names})


@every_method
def test_a_name_on_both_sides_has_a_map_on_each_and_means_the_target(aligner):
    source = joined(a=person(90, 0), b=person(90, 1, 1))
    X, y, names = target = joined(a=person(90, 2, [8, 0, -8, 0]), c=person(90, 3))
    model = fitted(aligner, source, target)
    assert model.score(X, y, sample_domain=names) > 0.95
    assert model.score(*source[:2], domain="source", sample_domain=source[2]) > 0.95
    assert model.summary()["source_ids"] == ["a", "b"]
    assert model.summary()["target_ids"] == ["a", "c"]


def test_an_unknown_name_gets_its_own_map_or_the_pooled_one():
    X, _, names = joined(a=person(60, 1), b=person(60, 2, 3))
    aligner = CORAL().fit(person(60, 0)[0], Xt=X, target_domain=names)
    assert_allclose(aligner.transform(X, sample_domain="z", adapt=False), X)
    moved = aligner.transform(3 * X + 9, sample_domain="z")
    assert_allclose(moved.mean(axis=0), X.mean(axis=0), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("argument", ["sample_domain", "target_domain"])
def test_more_domains_than_the_limit_are_refused_before_any_row_is_used(argument):
    X = np.full((100_001, 1), np.nan)
    with pytest.raises(InputError, match="more than 100,000 domains"):
        CORAL().fit(X, Xt=X, **{argument: np.arange(len(X))})


@pytest.mark.slow
def test_thousands_of_small_domains_each_get_a_map():
    names = np.repeat(np.arange(2000), 20)
    X = np.random.default_rng(0).normal(size=(len(names), 2)) + names[:, None] % 7
    aligner = CORAL().fit(X[:100], Xt=X, target_domain=names)
    means = aligner.transform(X, sample_domain=names).reshape(2000, 20, 2).mean(axis=1)
    assert_allclose(means, np.tile(X.mean(axis=0), (2000, 1)))
