import json
from contextlib import nullcontext
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from cell_files import COUNTS, KINDS, write_cells
from click.testing import CliRunner
from sample_files import articles, in_pieces

from dkalign import CORAL, AlignedClassifier, AlignedRegressor, crossval, read_domains
from dkalign.cli.main import cli
from dkalign.jobs.crossval import cohort, folds

pytestmark = pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
NAMES = ["<script>&", "$a^{$ \x1b[2J"]
X = np.random.default_rng(0).integers(-8, 9, (100, 2)) / 4
Y, WHO = np.where(X.sum(axis=1) > 0, "up", "down"), np.repeat(NAMES, 50)
X[50:] += 4
BY_CORAL = ["all.csv", "--by", "person", "--method", "coral"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "person": WHO, "label": Y})
    frame.to_csv("all.csv", index=False)
    return frame


@pytest.fixture
def without_baseline(monkeypatch):
    monkeypatch.setattr(folds, "_unadapted", lambda *_: None)


def command(*arguments, code=0):
    result = CliRunner().invoke(cli, ["crossval", *arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stderr if code else result.stdout


def scores(*arguments):
    return json.loads(command(*arguments, "--json"))


@pytest.mark.slow
def test_the_json_is_pythons_result_and_the_plot_keeps_names_as_text():
    expected = crossval(AlignedClassifier(CORAL(), normalize="zscore"), X, Y, WHO)
    assert scores(*BY_CORAL, "--plot", "plot.svg") == expected
    assert expected["mean"]["score"] > 0.9 > 0.7 > expected["mean"]["unadapted"]
    text = "".join(ElementTree.parse("plot.svg").getroot().itertext())
    assert "<script>&" in text and "$a^{$" in text


@pytest.mark.slow
def test_the_table_and_the_page_keep_names_as_text():
    printed = command(*BY_CORAL, "--plot", "page.html")
    assert "\x1b" not in printed and r"\x1b[2J" in printed and "Adapting gains +" in printed
    page = Path("page.html").read_text()
    assert "<script" not in page and "&lt;script&gt;&amp;" in page and "image/svg+xml" in page


@pytest.mark.usefixtures("without_baseline")
@pytest.mark.parametrize("large", [False, True])
def test_weights_and_rows_without_labels(large, table, monkeypatch):
    monkeypatch.setattr(cohort, "_GATHERED_BYTES", 0)
    y = np.where(np.arange(100) % 9, (Y == "up").astype(int), None)
    weights = np.where(Y == "up", 30.0, 1)
    table.assign(label=y, w=np.where(pd.isna(y), None, weights)).to_csv("all.csv", index=False)
    model = AlignedClassifier(CORAL(), normalize="zscore")
    with in_pieces() if large else nullcontext():
        found = scores(*BY_CORAL, "--weight", "w")["domains"]
    assert found == crossval(model, X, y, WHO, sample_weight=weights)["domains"]
    assert found != crossval(model, X, y, WHO)["domains"]


@pytest.mark.usefixtures("without_baseline")
def test_pairs_join_the_left_out_instrument_to_the_others(table):
    rows, y = np.r_[X[:50], X[:50, ::-1] * [2, -1]], np.tile(X[:50, 0], 2)
    sample = [f"s{n % 50}" if n % 50 < 20 else "" for n in range(100)]
    table.assign(a=rows[:, 0], b=rows[:, 1], label=y, sample=sample).to_csv("all.csv", index=False)
    found = scores("all.csv", "--by", "person", "--regression", "--pairs", "sample")["domains"][0]
    model = AlignedRegressor().fit(rows[:50], y[:50], rows[50:], pairs=np.c_[:20, :20])
    assert found["score"] == pytest.approx(model.score(rows[50:], y[50:]), abs=1e-3)
    assert found["chosen"].startswith("paired")


@pytest.mark.usefixtures("without_baseline")
def test_a_file_of_cells():
    write_cells(Path("cells.h5ad"), batch=np.arange(300) // 150)
    found = scores("cells.h5ad", "--label", "kind", "--by", "batch", "--method", "coral")
    expected = crossval(AlignedClassifier(CORAL()), COUNTS, KINDS, ["0"] * 150 + ["1"] * 150)
    assert found["mean"]["score"] == pytest.approx(expected["mean"]["score"], abs=0.01)


def test_a_folds_text_features_are_those_of_its_own_two_files(monkeypatch):
    frame = articles(60).assign(shop=np.arange(60) % 3)
    frame.to_csv("reviews.csv", index=False)
    seen = []

    def record(_model, cohort, _folds):
        seen.append(cohort.data.X)
        raise KeyboardInterrupt

    monkeypatch.setattr("dkalign.jobs.crossval.validation.outcomes", record)
    command("reviews.csv", "--by", "shop", "--text", "text", code=130)
    out = frame["shop"].to_numpy() == 2
    with read_domains(frame[~out], frame[out], text="text", by="shop") as domains:
        assert abs(seen[0][out] - domains.Xt).max() < 1e-6


def test_refusals_come_before_any_work():
    Path("mine.html").write_text("mine")
    assert "Name it with --by" in command("all.csv", code=2)
    assert "'person'" in command("all.csv", "--by", "persn", code=2)
    assert ".svg" in command(*BY_CORAL, "--plot", "plot.png", code=2)
    assert "--overwrite" in command(*BY_CORAL, "--plot", "mine.html", code=2)
    assert "not of coral" in command(*BY_CORAL, "--components", "2", code=2)
    assert Path("mine.html").read_text() == "mine"


@pytest.mark.processes
def test_on_a_running_scheduler(cluster):
    assert scores(*BY_CORAL, "--scheduler", cluster.scheduler_address) == scores(*BY_CORAL)
