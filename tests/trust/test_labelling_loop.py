"""Suggest, label, fit again, evaluate."""

import json
import re
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from armbands import people, person
from sample_files import command, in_pieces, plants

import dkalign
from dkalign.cli.main import cli


def answered(truth, path="ask.csv"):
    asked = pd.read_csv(path)
    asked.assign(label=truth.label[asked.row - 1].tolist()).to_csv(path, index=False)
    return set(asked.row - 1)


@pytest.mark.parametrize("flags", [(), ("--random",)])
def test_no_label_is_asked_for_twice_and_the_end_is_told(lab, flags):
    (truth := plants(30, shift=2, seed=1)).drop(columns="label").to_csv("t.csv", index=False)
    fit = ("fit", lab, "t.csv", "--method", "coral", "-o", "m.zarr", "--overwrite")
    suggest = ("suggest", "m.zarr", "t.csv", "-n", 20, *flags, "-o")
    command(*fit)
    command(*suggest, "ask.csv")
    first = answered(truth)
    command(*fit, "--labels", "ask.csv")
    said = command(*suggest, "rest.csv").output
    assert "Wrote 10 " in said and "No others are left" in said and "Warning" not in said
    assert answered(truth, "rest.csv") == set(range(30)) - first
    pd.concat(map(pd.read_csv, ["ask.csv", "rest.csv"])).to_csv("both.csv", index=False)
    command(*fit, "--labels", "both.csv")
    assert "is left to label" in command(*suggest, "none.csv", code=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("way", [nullcontext, lambda: in_pieces(4096)], ids=["", "pieces"])
def test_after_a_fit_on_one_file_only_its_target_is_asked_about_and_scored(way):
    truth = people({"ann": 90, "bob": 90, "dee": 90})
    in_target = truth.person == "dee"
    truth.assign(label=truth.label.mask(in_target, "?")).to_csv("all.csv", index=False)
    roles = ("--by", "person", "--unlabelled", "?", "--method", "coral")
    with way():
        command("fit", "all.csv", *roles, "-o", "m.zarr")
        command("suggest", "m.zarr", "all.csv", "-n", 100, "-o", "hard.csv")
        command("suggest", "m.zarr", "all.csv", "-n", 30, "--random", "-o", "ask.csv")
        assert answered(truth, "hard.csv") == set(truth.index[in_target])
        assert in_target[list(answered(truth))].sum() == 30
        scores = command("evaluate", "m.zarr", "all.csv", "--labels", "ask.csv", "--json").stdout
        command("fit", "all.csv", *roles, "--labels", "ask.csv", "-o", "n.zarr")
        command("suggest", "n.zarr", "all.csv", "-n", 100, "-o", "rest.csv")
    found = json.loads(scores)
    assert (found["rows"], found["labelled_rows"], found["warnings"]) == (90, 30, [])
    assert [each["name"] for each in found["groups"]] == ["dee"]
    assert answered(truth, "rest.csv") == set(truth.index[in_target]) - answered(truth)


def test_labels_that_cannot_be_read_do_not_stop_a_suggestion():
    people({"ann": 60}, regression=True).to_csv("s.csv", index=False)
    people({"dee": 60}).to_csv("t.csv", index=False)
    roles = ("--regression", "--ignore", "person", "--method", "coral")
    command("fit", "s.csv", "t.csv", *roles, "-o", "m.zarr")
    command("suggest", "m.zarr", "t.csv", "-n", 60, "-o", "ask.csv")
    assert sorted(pd.read_csv("ask.csv").row) == list(range(1, 61))


@pytest.mark.parametrize(
    "names", [["fist", "open", "wave", "point"], [1, 2, 3, 7], ["a", "b", "c", 7]], ids=str
)
def test_a_label_may_name_a_new_class(names):
    spelling = dict(zip(["fist", "open", "wave", "point"], names, strict=True))
    source, truth = (
        person("ann", 120, seed, gestures)
        .drop(columns=["person", "force"])
        .assign(label=lambda table: table.label.map(spelling))
        for seed, gestures in ((0, 3), (1, 4))
    )
    source.to_csv("s.csv", index=False)
    truth.to_csv("t.csv", index=False)
    is_new = truth.label == names[-1]
    truth[is_new][:12][["id", "label"]].to_csv("labels.csv", index=False)
    said = command("fit", "s.csv", "t.csv", "--labels", "labels.csv", "-o", "m.zarr").stderr
    assert "classes that the source lacks" in said
    predicted = dkalign.load("m.zarr").predict(truth).astype(str)
    assert np.mean(predicted[is_new][12:] == str(names[-1])) > 0.8
    assert np.mean((predicted == truth.label.astype(str))[~is_new]) > 0.9


@pytest.mark.parametrize(
    "words",
    [
        "suggest MODEL bad.csv -o ask.csv",
        "evaluate MODEL bad.csv",
        "evaluate MODEL t.csv --labels nameless.csv",
        "evaluate MODEL t.csv --by nowhere",
        "transform MODEL bad.csv -o z.zarr",
        "predict MODEL t.csv -o p.csv --interval 0.9",
    ],
)
def test_advice_names_only_flags_of_the_command_at_hand(plant_model, field, words):
    field.drop(columns="id").to_csv("t.csv", index=False)
    field.assign(mass=["heavy", *field.mass[1:]]).to_csv("bad.csv", index=False)
    field[["label", "mass"]][:5].to_csv("nameless.csv", index=False)
    arguments = [plant_model if word == "MODEL" else word for word in words.split()]
    said = command(*arguments, code=2).stderr
    own = {flag for each in cli.get_command(None, arguments[0]).params for flag in each.opts}
    assert set(re.findall(r"--[a-z-]+", said)) <= own
    assert not re.search(r"`\w+=", said)
