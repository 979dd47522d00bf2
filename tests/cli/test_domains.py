"""Several people through every command, with no flag after the fit's `--by`."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from armbands import GESTURES, SENSORS, people, person
from click.testing import CliRunner
from sample_files import command, in_pieces

import dkalign
from dkalign.cli.main import cli
from dkalign.store.saving import fingerprint

pytestmark = pytest.mark.slow

SOURCES, TARGETS = {"ann": 90, "bob": 90, "cy": 90}, {"dee": 120, "eve": 90}
METHODS = ["auto", "kot", "kwc", "coral", "gmcv"]
WAYS = pytest.mark.parametrize("way", [nullcontext, lambda: in_pieces(4096)], ids=["", "pieces"])


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fitted(folder, *flags, sources=SOURCES, targets=TARGETS):
    regression = "--regression" in flags
    people(sources, 0, regression).to_csv(folder / "s.csv", index=False)
    people(targets, 0, regression).to_csv(folder / "t.csv", index=False)
    arguments = (folder / "s.csv", folder / "t.csv", "-o", folder / "m.zarr")
    return command("fit", *arguments, "--by", "person", *flags).stdout


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    fitted(folder := tmp_path_factory.mktemp("people"))
    return folder / "m.zarr"


def predicted(model, table, *flags):
    table.to_csv("in.csv", index=False)
    result = command("predict", model, "in.csv", "-o", "out.csv", "--overwrite", "-q", *flags)
    return pd.read_csv("out.csv"), result


def one_by_one(model, method, table, *arguments):
    """Each person's rows in a call of their own, as bare numbers."""
    respond = getattr(dkalign.load(model), method)
    parts = {
        name: respond(rows[SENSORS].to_numpy(), *arguments, domain=name)
        for name, rows in table.groupby("person")
    }
    order = np.argsort(np.argsort(table.person.to_numpy(), stable=True))
    return np.concatenate(list(parts.values()))[order]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("regression", [False, True])
def test_every_row_goes_down_its_own_domains_map(tmp_path, method, regression):
    choice = "--shift=instrument" if method == "auto" else f"--method={method}"
    fitted(tmp_path, choice, *["--regression"] * regression)
    later = people({"dee": 40, "eve": 40, "bob": 40}, 1, regression)
    found, result = predicted("m.zarr", later)
    expected = one_by_one("m.zarr", "predict", later)
    assert result.stderr == ""
    if regression:
        np.testing.assert_allclose(found.prediction, expected, atol=1e-5)
        assert np.abs(found.prediction - later.label).mean() < 0.3 * later.label.std()
    else:
        assert found.prediction.tolist() == expected.tolist()
        assert np.mean(found.prediction == later.label) > 0.95


@WAYS
@pytest.mark.parametrize("suffix", ["csv", "parquet", "zarr"])
def test_probabilities_and_novelty_in_every_format(model, way, suffix):
    later = people({"dee": 60, "eve": 60}, 1)
    later.to_csv("in.csv", index=False)
    with way():
        command("predict", model, "in.csv", "-o", f"out.{suffix}", "--proba", "--novelty")
    if suffix == "zarr":
        found = {name: array[:] for name, array in zarr.open("out.zarr", mode="r").arrays()}
        assert set(found) == {"id", "prediction", "proba", "novelty"}
    else:
        table, titles = getattr(pd, f"read_{suffix}")(f"out.{suffix}"), "proba_" + GESTURES
        assert [*table] == ["id", "prediction", *titles, "novelty"]
        found = {**table, "proba": table[titles]}
    assert found["id"].tolist() == later.id.tolist()
    assert found["prediction"].tolist() == one_by_one(model, "predict", later).tolist()
    for name, method in {"proba": "predict_proba", "novelty": "novelty"}.items():
        np.testing.assert_allclose(found[name], one_by_one(model, method, later), atol=1e-5)


@WAYS
def test_a_regressions_intervals(tmp_path, way, model):
    fitted(tmp_path, "--regression", "--method", "coral")
    later = people({"dee": 60, "eve": 60}, 1, regression=True)
    with way():
        found, _ = predicted("m.zarr", later, "--interval", 0.8)
    assert [*found] == ["id", "prediction", "lower", "upper"]
    expected = one_by_one("m.zarr", "predict_interval", later, 0.8)
    np.testing.assert_allclose(found[["lower", "upper"]], expected, atol=1e-5)
    refused = command("predict", model, "in.csv", "-o", "p.csv", "--interval", 0.8, code=2)
    assert "--interval is for a regression" in refused.stderr


def test_intervals_of_several_outputs():
    X, Xt = np.random.default_rng(0).normal(size=(2, 60, 3))
    model = dkalign.AlignedRegressor(dkalign.CORAL()).fit(X, np.sin(X[:, :2]), Xt)
    model.save("m.zarr")
    np.save("t.npy", Xt)
    command("predict", "m.zarr", "t.npy", "-o", "p.csv", "--interval", 0.9)
    ends = pd.read_csv("p.csv")[["lower_0", "lower_1", "upper_0", "upper_1"]]
    np.testing.assert_allclose(ends, model.predict_interval(Xt, 0.9).reshape(60, 4))


@WAYS
def test_a_new_person_is_adapted_to_unless_forbidden(model, way):
    later, saved = people({"dee": 40, "ann": 30, "fay": 120}, 1), fingerprint(model)
    new = later.person == "fay"
    with way():
        pooled, _ = predicted(model, later, "--proba", "--no-adapt")
        own, told = predicted(model, later, "--proba")
    as_pooled = dkalign.load(model).predict(later[new][SENSORS].to_numpy(), domain="target")
    assert pooled.prediction[new].tolist() == as_pooled.tolist()
    assert (told.stderr, "Fitted a map for 'fay'." in told.stdout) == ("", True)
    assert np.mean((own.prediction == later.label)[new]) > 0.95
    pd.testing.assert_frame_equal(own[~new], pooled[~new])
    assert fingerprint(model) == saved


@WAYS
def test_a_file_without_the_column_is_one_new_domain_or_the_pooled_target(model, way):
    later = person("fay", 120).drop(columns=["person", "force"])
    with way():
        pooled, _ = predicted(model, later, "--no-adapt")
        own, told = predicted(model, later)
    as_pooled = dkalign.load(model).predict(later[SENSORS].to_numpy(), domain="target")
    assert pooled.prediction.tolist() == as_pooled.tolist()
    assert (told.stderr, np.mean(own.prediction == later.label) > 0.95) == ("", True)


def test_an_empty_name_is_refused_with_its_row_and_no_rows_need_none(model):
    later = people({"dee": 9})
    assert len(predicted(model, later[:0], "--adapt", "--novelty")[0]) == 0
    later.loc[4, "person"] = " "
    later.to_csv("in.csv", index=False)
    refused = command("predict", model, "in.csv", "-o", "p.csv", code=2).stderr
    assert "data row 5: 'person' is empty" in refused
    assert not Path("p.csv").exists()


def test_hostile_names_stay_text(tmp_path):
    names = ["a\x1b[2Jb", "=cmd()", "two\nlines"]
    said = [fitted(tmp_path, targets=dict.fromkeys(names, 30))]
    people(dict.fromkeys([*names, "new\x1b]0;x\x07"], 30), 1).to_csv("in.csv", index=False)
    Path("inbox").mkdir()
    Path("inbox/1.csv").write_bytes(Path("in.csv").read_bytes())
    for words in (
        "inspect m.zarr",
        "evaluate m.zarr in.csv",
        "predict m.zarr in.csv -o p.csv --adapt",
        "suggest m.zarr in.csv -o ask.csv -n 120",
        "stream m.zarr inbox -o out --once --settle 0",
    ):
        result = CliRunner().invoke(cli, words.split(), color=True)  # Escapes are not stripped.
        assert result.exit_code == 0
        said.append(result.output)
    assert not any(set(text) & set("\x1b\x07") for text in said)
    assert all("a\\x1b[2Jb" in text and "two\\nlines" in text for text in said[:3])
    assert "'=cmd()" in set(pd.read_csv("ask.csv").person)


@WAYS
def test_transform_takes_each_rows_domain_or_the_one_that_is_named(model, way):
    sources = people(SOURCES, 1)[:90]
    sources.to_csv("in.csv", index=False)
    with way():
        command("transform", model, "in.csv", "-o", "own.zarr")
        command("transform", model, "in.csv", "-o", "source.zarr", "--domain", "source")
        command("transform", model, "in.csv", "-o", "eve.zarr", "--domain", "eve")
    for name, table in {
        "own": sources,
        "source": sources,
        "eve": sources.assign(person="eve"),
    }.items():
        store = zarr.open(f"{name}.zarr", mode="r")
        np.testing.assert_allclose(store["X"][:], one_by_one(model, "transform", table), atol=1e-5)
        assert store["by"][:].tolist() == sources.person.tolist()
    refused = command("transform", model, "in.csv", "-o", "z.zarr", "--domain", "eva", code=2)
    assert "one of 'ann', 'bob'" in refused.stderr


def test_the_fit_and_inspect_show_the_domains_side_by_side(tmp_path):
    said, verdict = fitted(tmp_path), dkalign.load("m.zarr").verdict_["domains"]
    assert "What was done: put all columns on one scale. " in said
    for text in (said, command("inspect", "m.zarr").stdout):
        lines = {line.split()[0]: line.split()[1:] for line in text.splitlines() if line}
        assert all(lines[name] == ["source", "90"] for name in SOURCES)
        for name, rows in TARGETS.items():
            chosen, expected = (verdict[name][key] for key in ("chosen", "expected_accuracy"))
            assert lines[name][:4] == ["target", str(rows), chosen, f"{expected:.0%}"]


def test_many_domains_take_few_lines_but_json_has_them_all():
    table = person("all", 3000).drop(columns="force")
    table["person"] = [f"p{min(row // 3, 990)}" for row in range(3000)]
    table.loc[1500:, "label"] = None
    table.to_csv("all.csv", index=False)
    said = command("fit", "all.csv", "--by", "person", "--method", "coral", "-o", "m.zarr").stdout
    for text in (said, command("inspect", "m.zarr").stdout):
        assert len(text.splitlines()) < 60
        assert "p990" in text and "the largest of 500 sources and 491 targets" in text
    domains = json.loads(command("inspect", "m.zarr", "--json").stdout)["domains"]
    assert {each["name"]: each["rows"] for each in domains} == table.person.value_counts().to_dict()
    assert len(command("evaluate", "m.zarr", "all.csv").stdout.splitlines()) < 60


def test_converted_data_gives_the_same_model(model):
    for side in "st":
        command("convert", model.with_name(f"{side}.csv"), "--by", "person", "-o", f"{side}.zarr")
    command("fit", "s.zarr", "t.zarr", "-o", "m.zarr")
    for name, path in {"a": model, "b": "m.zarr"}.items():
        command("predict", path, "t.zarr", "--proba", "-o", f"{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), pd.read_csv("b.csv"))
    assert pd.read_csv("b.csv").prediction.tolist() == (
        one_by_one(model, "predict", people(TARGETS)).tolist()
    )
    command("suggest", "m.zarr", "t.zarr", "-o", "ask.csv", "-n", 9)
    asked = pd.read_csv("ask.csv")
    assert asked.person.tolist() == people(TARGETS).person[asked.row - 1].tolist()


def test_a_column_that_looks_like_a_person_gets_a_hint(model):
    files = (model.with_name("s.csv"), model.with_name("t.csv"))
    assert "pass --by person" in command("fit", *files, "--method=coral", "-o", "m.zarr").stdout


@pytest.mark.processes
@pytest.mark.parametrize(
    "flags",
    ["--seed=0", "--regression", "--method=kot", "--method=kwc --regression", "--method=gmcv"],
)
def test_a_submitted_fit_of_converted_data_is_the_local_one(tmp_path, cluster, monkeypatch, flags):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    fitted(tmp_path, *flags.split())
    regression, there = "--regression" in flags, ("--scheduler", cluster.scheduler_address)
    here, _ = predicted("m.zarr", people({"dee": 60, "fay": 60}, 1, regression), "--adapt")
    command("convert", "s.csv", "--by", "person", *["--regression"] * regression, "-o", "s.zarr")
    job = command("submit", "fit", "s.zarr", "t.csv", *flags.split(), "-o", "far.zarr", *there)
    assert "eve      target" in command("wait", job.stdout.strip(), "--timeout", 120).stdout
    with in_pieces(4096):
        command("predict", "far.zarr", "in.csv", "--adapt", "-o", "far.csv", *there)
    job = command("submit", "predict", "far.zarr", "in.csv", "--adapt", "-o", "left.csv", *there)
    assert "Fitted a map for 'fay'" in command("wait", job.stdout.strip(), "--timeout", 120).stdout
    for name in ("far.csv", "left.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(name), here, atol=1e-3)


def test_evaluate_scores_a_new_person_under_their_own_map(model):
    people({"dee": 40, "fay": 120}, 1).to_csv("in.csv", index=False)
    own, frozen = (
        json.loads(command("evaluate", model, "in.csv", "--json", "-q", *flags).stdout)
        for flags in ([], ["--no-adapt"])
    )
    assert own["accuracy"]["value"] > 0.95 > 0.9 > frozen["accuracy"]["value"]
