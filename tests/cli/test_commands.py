"""The commands, as a user runs them."""

import csv
import errno
import gc
import json
import re
import signal
import subprocess
import sys
import weakref
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner
from sample_files import articles, command, in_pieces, plants

import dkalign
from dkalign.cli.main import cli
from dkalign.data.outputs import predictions

SOURCE, TARGET = plants(), plants(60, shift=3, seed=1)
FIT = ("fit", "source.csv", "target.csv")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SOURCE.to_csv("source.csv", index=False)
    TARGET.to_csv("target.csv", index=False)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.zarr"
    with dkalign.read_domains(SOURCE, TARGET) as domains:
        domains.fit(
            dkalign.AlignedClassifier(dkalign.KOT(4, solver="exact"), normalize="zscore")
        ).save(path)
    return path


def predicted(model, data="target.csv", *options):
    command("predict", model, data, "-o", "out.csv", "--overwrite", *options)
    return pd.read_csv("out.csv", dtype={"id": str})


@pytest.mark.parametrize("method", ["auto", "kot", "kwc", "coral", "gmcv", "none"])
def test_every_method_fits_a_table(method):
    result = command(*FIT, "-o", "m.zarr", "--method", method)
    assert "90 source and 60 target rows to predict 'label'" in result.stdout
    assert "survey" in result.stderr and "survey" not in result.stdout
    out = predicted("m.zarr")
    assert list(out.columns) == ["id", "prediction"] and list(out.id) == list(TARGET.id)
    assert np.mean(out.prediction == TARGET.label) > 0.85


@pytest.mark.slow
def test_raw_text_takes_two_commands():
    source, target = articles(), articles(50, filler="le la un et avec", seed=1)
    source.rename(columns={"text": "body"}).to_json("s.jsonl", orient="records", lines=True)
    target.rename(columns={"text": "body"}).drop(columns="label").to_csv("t.csv", index=False)
    assert not command("fit", "s.jsonl", "t.csv", "--text", "body", "-o", "m.zarr", "-q").stderr
    assert np.mean(predicted("m.zarr", "t.csv").prediction == target.label) > 0.95


def test_options_reach_the_model_and_inspect_shows_them():
    options = (
        "--method kot --components 3 --kernel laplacian --landmarks 40 --normalize l2 --seed 5"
    )
    command(*FIT, "-o", "m.zarr", *options.split())
    summary = json.loads(command("inspect", "m.zarr", "--json").stdout)
    expected = {"method": "kot", "n_components": 3, "kernel": "laplacian", "solver": "landmarks"}
    assert summary.items() >= {**expected, "normalize": "l2", "seed": 5}.items()
    assert summary["reads"]["categorical"] == ["site"]
    assert re.search(r"classes +café, oak, pine", command("inspect", "m.zarr").stdout)


@pytest.mark.parametrize("words", [(*FIT, "-o", "m"), ("crossval", "source.csv", "--by", "site")])
def test_the_metric_and_the_shift_reach_the_estimator_only_when_given(words, monkeypatch):
    def refuse(_aligner, **named):
        raise dkalign.InputError(f"metric {named.get('metric', '-')}, {named.get('shift', '-')}")

    monkeypatch.setattr("dkalign.jobs.fit.AlignedClassifier", refuse)
    assert "metric -, -" in command(*words, code=2).stderr
    given = command(*words, "--metric", "f1", "--shift", "instrument", code=2)
    assert "metric f1, instrument" in given.stderr
    assert "is for classes" in command(*words, "--metric", "f1", "--regression", code=2).stderr


def test_clusters_reach_gmcv():
    command(*FIT, "-o", "m.zarr", "--method", "gmcv", "--clusters", 3, "--no-rotate")
    assert dkalign.load("m.zarr").aligner.get_params().items() >= {
        ("clusters", 3),
        ("rotate", False),
    }


@pytest.mark.slow
def test_the_targets_labels_count_only_when_asked_for():
    TARGET.assign(label=TARGET.label.to_numpy()[::-1]).to_csv("wrong.csv", index=False)
    outputs = []
    for target, *more in (["target.csv"], ["wrong.csv"], ["wrong.csv", "--target-label", "label"]):
        command(
            "fit", "source.csv", target, "-o", "m.zarr", "--overwrite", "--method", "kot", *more
        )
        outputs.append(predicted("m.zarr", target, "--proba"))
    assert outputs[0].equals(outputs[1]) and not outputs[0].equals(outputs[2])


def test_regression_with_several_outputs():
    X = np.random.default_rng(0).normal(size=(200, 3))
    np.savez("s.npz", X=X, y=X[:, :2] * [2, -1])
    np.save("t.npy", X + 5)
    command("fit", "s.npz", "t.npy", "--regression", "--method", "coral", "-o", "m.zarr")
    out = predicted("m.zarr", "t.npy")
    assert list(out.columns) == ["prediction_0", "prediction_1"]
    np.testing.assert_allclose(out, X[:, :2] * [2, -1], atol=0.1)
    assert (
        "--proba" in command("predict", "m.zarr", "t.npy", "-o", "p.csv", "--proba", code=2).stderr
    )


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "zarr"])
def test_every_output_holds_ids_predictions_and_probabilities(model, suffix, large, monkeypatch):
    monkeypatch.setattr(predictions, "_MIN_CHUNK_ROWS", 1)
    table, path = plants(2500, shift=3, seed=2), f"out.{suffix}"
    table.to_csv("new.csv", index=False)
    with in_pieces(2**15) if large else nullcontext():
        command("predict", model, "new.csv", "-o", path, "--proba")
    if suffix == "zarr":
        group = zarr.open_group(path, mode="r")
        ids, labels, proba = (group[name][:] for name in ("id", "prediction", "proba"))
        assert group.attrs["classes"] == ["café", "oak", "pine"]
    else:
        text = {"sep": "\t" if suffix == "tsv" else ",", "dtype": {"id": str}}
        out = pd.read_parquet(path) if suffix == "parquet" else pd.read_csv(path, **text)
        ids, labels, proba = out.id, out.prediction, out[["proba_café", "proba_oak", "proba_pine"]]
    estimator = dkalign.load(model)
    assert list(ids) == list(table.id) and list(labels) == list(estimator.predict(table))
    np.testing.assert_allclose(proba, estimator.predict_proba(table), atol=1e-9)
    assert {entry.name for entry in Path().iterdir()} == {
        "source.csv",
        "target.csv",
        "new.csv",
        path,
    }


@pytest.mark.parametrize("n_rows", [0, 1])
def test_one_row_or_none(model, n_rows):
    TARGET[:n_rows].to_csv("few.csv", index=False)
    assert list(predicted(model, "few.csv").prediction) == list(
        predicted(model).prediction[:n_rows]
    )


def test_formulas_stay_text_in_a_spreadsheet(model):
    ids = ["=1+2", "@cmd", "+A1", "-2+3", "-1", "<b>", 'a "b",\nc', ""]
    TARGET[:8].assign(id=ids).to_csv("odd.csv", index=False)
    command("predict", model, "odd.csv", "-o", "out.csv")
    with open("out.csv", newline="", encoding="utf-8") as file:
        written = [row["id"] for row in csv.DictReader(file)]
    assert written == [f"'{id}" for id in ids[:4]] + ids[4:]
    command("predict", model, "odd.csv", "-o", "out.parquet")
    assert list(pd.read_parquet("out.parquet").id) == ids


def test_a_converted_store_predicts_as_its_file_does(model):
    assert "60 labelled rows" in command("convert", "target.csv", "-o", "t.zarr").stdout
    assert predicted(model, "t.zarr", "--proba").equals(predicted(model, "target.csv", "--proba"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit sorce.csv target.csv -o new", "Did you mean source.csv"),
        ("fit source.csv target.csv -o new --label lable", "Did you mean 'label'"),
        ("fit source.csv target.csv -o new --method coral --components 3", "--components"),
        ("fit source.csv target.csv -o new --target-label checked", "no column 'checked'"),
        ("fit source.csv target.csv -o new --scratch source.csv/x", "source.csv"),
        ("fit source.csv rows.npy -o new", "holds an array"),
        ("fit rows.npy rows.npy -o new", "has no labels"),
        ("fit rows.npy rows.npy -o new --text body", "no named columns"),
        ("fit source.csv target.csv -o MODEL", "--overwrite"),
        ("fit source.csv target.csv -o notes --overwrite", "never replaced"),
        ("fit 'none*.csv' target.csv -o new", "holds no file"),
        ("predict MODEL target.csv -o target.csv --overwrite", "would replace the input"),
        ("predict MODEL target.csv -o source.csv", "--overwrite"),
        ("predict MODEL target.csv -o new.xlsx", "must end in"),
        ("predict MODEL MODEL -o new.csv", "is a model, not data"),
        ("predict target.csv MODEL -o new.csv", "target.csv"),
        ("convert source.csv -o notes --overwrite", "never replaced"),
        ("inspect notes", "notes"),
    ],
)
def test_bad_input_exits_2_with_a_message_and_changes_nothing(model, arguments, message):
    Path("notes").mkdir()
    Path("notes/keep.txt").write_text("mine")
    np.save("rows.npy", np.eye(3))
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    words = [model if word == "MODEL" else word.strip("'") for word in arguments.split()]
    result = command(*words, code=2)
    assert message in result.stderr and not result.stdout
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


@pytest.mark.processes
def test_help_imports_nothing_heavy():
    code = (
        "import sys; from dkalign.cli.main import cli; cli(['--help'], standalone_mode=False); "
        "assert not {'sklearn', 'pandas', 'dask', 'pyarrow'} & set(sys.modules)"
    )
    assert b"predict" in subprocess.check_output([sys.executable, "-c", code])


@pytest.mark.processes
def test_a_terminated_command_leaves_no_temporary_data(model):
    code = (
        "import time; from dkalign.storage import workspace; workspace.SMALL_BYTES = 0; "
        "from dkalign.jobs import predict; "
        "predict.write_predictions = lambda *_, **__: (print(flush=True), time.sleep(500)); "
        "from dkalign.cli.main import main; main()"
    )
    arguments = ["predict", model, "target.csv", "-o", "out.csv", "--scratch", "scratch"]
    with subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        stored = list(Path("scratch").glob("*/*"))
        run.terminate()
    assert stored and run.returncode == 128 + signal.SIGTERM
    assert not list(Path("scratch").iterdir())


@pytest.mark.processes
def test_the_demo_shows_a_gain():
    output = subprocess.check_output([sys.executable, "-m", "dkalign", "demo"], text=True)
    without, *aligned = map(float, re.findall(r"([\d.]+)%", output))
    assert len(aligned) == 3 and min(aligned) > without + 20


@pytest.mark.parametrize("arguments", [FIT, ("convert", "source.csv")])
def test_a_store_is_not_named_as_another_format(arguments):
    assert "out.zarr" in command(*arguments, "-o", "out.parquet", code=2).stderr
    assert not Path("out.parquet").exists()


def test_swapped_domains_are_pointed_out():
    TARGET.drop(columns="label").to_csv("bare.csv", index=False)
    result = command("fit", "bare.csv", "source.csv", "-o", "m.zarr", code=2)
    assert "the labelled input comes first" in result.stderr


@pytest.mark.parametrize("orient", ["columns", "index", "table"])
def test_a_table_in_one_json_object_gets_the_remedy(model, orient):
    SOURCE.to_json("t.json", orient=orient)
    for arguments in (("fit", "t.json", "target.csv"), ("predict", model, "t.json")):
        assert "orient='records'" in command(*arguments, "-o", "out.zarr", code=2).stderr


def test_a_dash_is_standard_input_or_output(model):
    arguments = ["predict", str(model), "-", "-o", "-"]
    expected = predicted(model).to_csv(index=False)
    for data in (TARGET.to_csv(), TARGET.to_json(orient="records"), TARGET.to_parquet()):
        assert CliRunner().invoke(cli, arguments, input=data).stdout == expected
    refusal = CliRunner().invoke(cli, arguments, input="a,b\n1,2\n")
    assert refusal.exit_code == 2 and "Error: standard input has no column" in refusal.stderr


def test_weights_reach_the_model():
    wrong = SOURCE.assign(label=np.roll(SOURCE.label, 1), w=0)
    pd.concat([SOURCE.assign(w=1), wrong, wrong]).to_csv("source.csv", index=False)
    command("convert", "source.csv", "--weight", "w", "-o", "s.zarr")
    options = ("--weight", "w", "--class-weight", "balanced", "--method", "coral", "--overwrite")
    for source in ("source.csv", "s.zarr"):
        command("fit", source, "target.csv", "-o", "m.zarr", *options)
        assert predicted("m.zarr", "target.csv", "--proba").iloc[:, 2:].max(axis=1).mean() > 0.8
    assert dkalign.load("m.zarr").class_weight == "balanced"


@pytest.mark.slow
def test_a_frame_in_python_and_its_file_give_the_same_default_model():
    columns = ["leaf length", "mass"]
    command(*FIT, "--ignore", "site", "-o", "m.zarr")
    model = dkalign.AlignedClassifier().fit(SOURCE[columns], SOURCE.label, TARGET[columns])
    found = dkalign.load("m.zarr").predict_proba(TARGET)
    np.testing.assert_allclose(found, model.predict_proba(TARGET[columns]), atol=1e-9)


def test_messages_speak_of_flags_and_escape_control_characters(model):
    said = command(*FIT, "-o", "m.zarr", "--method", "kot", "--components", 500).stderr
    assert "--components 500" in said
    assert "Python" not in command(*FIT, "-o", "m.zarr", code=2).stderr
    assert "'sample_weight'" in command(*FIT, "-o", "n", "--weight", "sample_weight", code=2).stderr
    assert r"\x1b]0;x" in command("predict", model, "\x1b]0;x.csv", "-o", "p.csv", code=2).stderr


def test_a_full_disk_exits_1_and_names_the_output(model, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(predictions, "chain", fail)
    message = command("predict", model, "target.csv", "-o", "out.parquet", code=1).stderr
    assert "disk is full" in message and "/out.parquet was not" in message and ".tmp" not in message


def test_a_caller_of_predict_still_has_its_garbage_collected(model):
    """A failed h5py.File that is never collected crashes the interpreter as it exits."""
    cycle = CliRunner()
    cycle.itself, watched = cycle, weakref.ref(cycle)
    command("predict", model, "target.csv", "-o", "out.csv")
    del cycle
    gc.collect()
    assert watched() is None


@pytest.mark.processes
def test_predicting_a_small_file_imports_only_what_it_needs(model):
    code = (
        "import sys; from dkalign.cli.main import cli; cli(sys.argv[1:], standalone_mode=False); "
        "print(*sys.modules)"
    )
    arguments = ["predict", model, "target.csv", "-o", "out.csv"]
    modules = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).split()
    assert not {"dask.array", "pyarrow.parquet", "h5py", "matplotlib"} & set(modules)


@pytest.mark.slow
def test_landmarks_with_the_default_method_are_its_budget():
    command(*FIT, "-o", "m.zarr", "--method", "auto", "--landmarks", 50)
    summary = dkalign.load("m.zarr").summary()
    assert summary["method"] == "auto" and summary["n_landmarks"] <= 50
