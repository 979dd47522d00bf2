"""An option is a keyword in Python, and on the command line a flag of the command at hand."""

import json
import pickle
import re
from pathlib import Path

import click
import pytest
from sample_files import command, in_pieces, plants

import dkalign
from dkalign import AlignmentWarning, InputError
from dkalign.cli.commands import fit
from dkalign.cli.messages import in_flags
from dkalign.cli.stream import stream
from dkalign.errors import as_known, option

TABLE = plants().drop(columns="site")
SLIP = TABLE.astype({"mass": object}).assign(mass=lambda t: t.mass.where(t.index != 70, "heavy"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("good.csv", index=False)
    SLIP.to_csv("slip.csv", index=False)


def told(message, each=fit):
    with click.Context(each):
        return in_flags(message)


@pytest.mark.parametrize(
    "arguments, keyword, flag",
    [
        (("single_words",), "`single_words=`", "--single-words"),
        (("regression", True), "`regression=True`", "--regression"),
        (("header", False), "`header=False`", "--no-header"),
        (("rotate", False), "`rotate=False`", "--no-rotate"),
        (("label", "column 5"), "`label='column 5'`", "--label 'column 5'"),
        (("n_components", 3), "`n_components=3`", "--components 3"),
        (("aligner", None), "`aligner=None`", "--method none"),
    ],
)
def test_both_spellings_survive_a_pickle_and_json(arguments, keyword, flag):
    error = pickle.loads(pickle.dumps(InputError(f"It failed. Pass {option(*arguments)}.")))
    assert str(error) == f"It failed. Pass {keyword}."
    assert told(json.loads(json.dumps(str(error)))) == f"It failed. Pass {flag}."


def test_advice_is_left_out_where_its_option_is_lacking():
    message = f"It failed. Pass {option('ignore')}. Or pass {option('sheet')}. Then try again."
    assert told(message) == "It failed. Pass --ignore. Or pass --sheet. Then try again."
    assert told(message, stream) == "It failed. Or pass --sheet. Then try again."


def test_users_text_is_left_alone():
    message = "It has no 'n_landmarks'. It has '`gamma=`', 'a `b=c` d', 'y holds' and 'yt '."
    assert told(message) == message


def test_an_error_from_a_worker_names_only_the_commands_own_flags(cluster):
    there = ("--scheduler", cluster.scheduler_address, "-q")
    command("fit", "good.csv", "good.csv", "--method", "coral", "-o", "m.zarr")
    with in_pieces(1024):
        fitting = command("fit", "good.csv", "slip.csv", "-o", "n.zarr", *there, code=2).stderr
        later = command("predict", "m.zarr", "slip.csv", "-o", "p.csv", *there, code=2).stderr
    assert re.findall(r"--[\w-]+", fitting) == ["--categorical", "--ignore"]
    assert "data row 71: 'mass' holds 'heavy'" in later and "Correct the cell" in later
    assert "--" not in later and "`" not in later


def test_a_detached_jobs_error_has_the_flags_of_its_command(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    there = ("--scheduler", cluster.scheduler_address)
    job = command("submit", "fit", "good.csv", "slip.csv", "-o", "m.zarr", *there).stdout.strip()
    assert "to --categorical or --ignore." in command("wait", job, "-q", code=2).stderr


def test_a_streams_warning_is_spelled_for_each_interface():
    command("fit", "good.csv", "good.csv", "--method", "coral", "-o", "m.zarr")
    Path("inbox").mkdir()
    TABLE.to_csv("inbox/a.csv", index=False, encoding="cp1252")
    arguments = ("stream", "m.zarr", "inbox", "-o", "out", "--once", "--settle", 0)
    assert "for another, pass --encoding." in command(*arguments).stderr
    with pytest.warns(AlignmentWarning, match="for another, pass `encoding=`"):
        dkalign.stream("m.zarr", {"a": "inbox/a.csv"}, "other")


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--kernel rbf", "--kernel is an option of --method kot and kwc, not of auto"),
        ("--components 3", "pass --method kot"),
        ("--no-rotate", "pass --method gmcv"),
        ("--label a --label b", "--label takes one value"),
        ("-o other.zarr", "--output takes one value"),
        ("--seed=1 --seed 2", "--seed takes one value"),
    ],
)
@pytest.mark.parametrize("words", ["fit", "submit fit"])
def test_no_option_chooses_the_method_or_replaces_another(words, flags, message):
    arguments = f"{words} good.csv good.csv -o m.zarr {flags}".split()
    assert message in command(*arguments, code=2).stderr


def test_columns_are_counted_from_one():
    Path("gap.csv").write_text("a,,label\n" + "1,5,x\n2,7,y\n" * 5)
    with (
        pytest.warns(AlignmentWarning, match="left out 'column 2' .no name"),
        dkalign.read_domains("gap.csv", "gap.csv"),
    ):
        pass


@pytest.mark.parametrize(
    "path, known",
    [
        ("/d/.m.zarr.0bbfd16a-14-72c5c559.tmp/X/c/0", "/d/m.zarr"),
        ("s3://b/.dkalign-scratch.0bbfd16a-14-72c5c559.tmp/ab12", "temporary data in s3://b"),
        ("/d/.hidden.tmp", "/d/.hidden.tmp"),
    ],
)
def test_temporary_names_stay_hidden(path, known):
    assert as_known(path) == known
