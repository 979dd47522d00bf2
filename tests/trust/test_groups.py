"""`dkalign evaluate` by domain, or by any column."""

import json
from contextlib import nullcontext

import numpy as np
import pytest
from armbands import SENSORS, people
from sample_files import command, in_pieces

import dkalign

pytestmark = pytest.mark.slow

SOURCES, TARGETS = {"ann": 90, "bob": 90}, {"dee": 90, "eve": 90}
WAYS = pytest.mark.parametrize("way", [nullcontext, lambda: in_pieces(4096)], ids=["", "pieces"])


def saved(estimator, path="m.zarr"):
    regression = isinstance(estimator, dkalign.AlignedRegressor)
    tables = (people(each, 0, regression) for each in (SOURCES, TARGETS))
    with dkalign.read_domains(*tables, by="person", regression=regression) as domains:
        domains.fit(estimator).save(path)
    return estimator


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    saved(dkalign.AlignedClassifier(), path := tmp_path_factory.mktemp("groups") / "m.zarr")
    return path


def scores(model, table, *flags):
    table.to_csv("in.csv", index=False)
    return json.loads(command("evaluate", model, "in.csv", "--json", *flags).stdout)


@WAYS
@pytest.mark.parametrize("by", [None, "Person", "site", "label"])
def test_each_groups_accuracy(model, way, by):
    table = people({"dee": 70, "eve": 50}, 1).assign(site=np.resize(["x", "", "007"], 120))
    table.loc[:19, "label"] = table.label[20:40].tolist()
    table.loc[100:, "label"] = ""
    with way():
        found = scores(model, table, *["--by", by] * bool(by))
    fitted = dkalign.load(model)
    table["right"] = (fitted.predict(table) == table.label).where(table.label != "")
    groups = table.groupby(table[(by or "person").lower()].replace("", "(empty)")).right
    assert found["by"] == (by or "person")
    assert [(g["name"], g["rows"], g["labelled_rows"]) for g in found["groups"]] == [
        (name, len(right), right.count()) for name, right in groups
    ]
    expected = [right.mean() if right.count() else None for _, right in groups]
    assert [each["accuracy"] for each in found["groups"]] == pytest.approx(expected)
    assert found["accuracy"]["value"] == pytest.approx(table.right.mean())
    if by in (None, "Person"):
        ranges = [list(each["expected_range"]) for each in fitted.verdict_["domains"].values()]
        assert [each["expected_range"] for each in found["groups"]] == ranges


@pytest.mark.parametrize(
    "aligner", ["auto", None, dkalign.CORAL(), dkalign.KOT(solver="exact")], ids=str
)
def test_the_unadapted_model_knows_no_domains(aligner):
    """So it is right on the sources' rows under any name, and wrong on a displaced person's."""
    saved(dkalign.AlignedClassifier(aligner, normalize=None if aligner == "auto" else "zscore"))
    table = people({"ann": 90, "dee": 90}, 1)
    swapped = table.assign(person=table.person.map({"ann": "dee", "dee": "ann"}))
    (ann, dee), (as_ann, as_dee) = (scores("m.zarr", t)["groups"] for t in (table, swapped))
    assert (ann["unadapted"], dee["unadapted"]) == (as_dee["unadapted"], as_ann["unadapted"])
    assert min(ann["accuracy"], dee["accuracy"], ann["unadapted"]) > 0.95
    assert dee["unadapted"] < 0.75


@WAYS
def test_a_regressions_errors_and_intervals(way):
    model = saved(dkalign.AlignedRegressor(dkalign.CORAL()))
    table = people({"dee": 70, "eve": 50}, 1, regression=True)
    table.loc[100:, "label"] = np.nan
    with way():
        found = scores("m.zarr", table)
    table = table[:100]
    lower, upper = model.predict_interval(
        table[SENSORS].to_numpy(), 0.9, sample_domain=table.person
    ).T
    table = table.assign(
        mae=np.abs(model.predict(table) - table.label),
        interval_coverage=table.label.between(lower, upper),
        interval_width=upper - lower,
    )
    for key in ("mae", "interval_coverage", "interval_width"):
        expected = table.groupby("person")[key].mean().tolist()
        assert [each[key] for each in found["groups"]] == pytest.approx(expected)
        assert key == "mae" or found[key] == pytest.approx(table[key].mean())
    said = command("evaluate", "m.zarr", "in.csv").stdout
    assert f"90% prediction intervals hold {table.interval_coverage.mean():.1%}" in said


def test_a_model_without_domains_has_groups_only_if_asked(plant_model, field):
    assert "groups" not in scores(plant_model, field)
    found = scores(plant_model, field, "--by", "site")["groups"]
    assert {each["name"]: each["rows"] for each in found} == field.site.value_counts().to_dict()
    refused = command("evaluate", plant_model, "in.csv", "--by", "sit", code=2)
    assert "Did you mean 'site'?" in refused.stderr
