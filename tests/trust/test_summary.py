"""The lines that a fit ends with, the report that repeats them, and a stream's estimates."""

import html
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sample_files import articles, command, in_pieces

import dkalign
from dkalign.diagnostics.changes import changes_of, what_changed
from dkalign.jobs.summary import plain_lines

pytestmark = pytest.mark.slow


def changed(source, target):
    with dkalign.read_domains(source.assign(label=source.index % 2), target) as domains:
        return what_changed(domains.fit(dkalign.AlignedClassifier(dkalign.CORAL())))


def noise(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(400, 20)), columns=[f"c{n}" for n in range(20)])
    return table.assign(site=np.resize(["north", "south"], 400))


def test_chance_and_a_wild_cell_are_no_change():
    target = noise(1)
    target.loc[0, "c3"] = 1e6
    assert changed(noise(0), target) == "no single column moved by more than chance."


def test_the_columns_that_matter_most_come_first():
    target = noise(1).assign(site=np.resize(["north"] * 9 + ["south"], 400))
    target["c4"] += 100
    target["c9"] *= 5
    target["c2"] += 0.5
    first, second, third, rest = changed(noise(0), target).split("; ")
    assert first == "'site' was 50% south, 50% north, and is 10% south, 90% north"  # The label.
    assert re.fullmatch(r"'c4' was -1\.\d+ to 1\.\d+, and is 98\.\d to 101", second)
    assert third.startswith("'c9'")
    assert rest == "other columns matter less."


@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
def test_a_column_that_has_emptied_or_stuck():
    target = noise(1).assign(c1=7.0)
    target.loc[40:, "c0"] = None
    emptied, stuck = sorted(changed(noise(0), target).removesuffix(".").split("; "))
    assert stuck.endswith("and is 7")
    assert emptied == "'c0' was 0% empty, and is 90% empty"


def test_what_to_expect_of_the_rarest_classes(monkeypatch):
    y = np.repeat(["a", "b", "c"], [30, 10, 20])
    model = dkalign.AlignedClassifier(dkalign.CORAL()).fit(noise(0)[:60], y, noise(1))
    assert "For the rarest classes" not in plain_lines(model)
    verdict = {"expected_recall": [0.9, 0.4, 0.7], "expected_precision": [0.8, np.nan, 0.65]}
    monkeypatch.setattr(dkalign.AlignedClassifier, "verdict_", verdict)
    said = plain_lines(model)["For the rarest classes"]
    assert said == "roughly, 'b', recall 40%; 'c', recall 70% and precision 65%."


def test_words_beside_columns_and_dates():
    def table(filler, price, month, seed):
        prices = price + np.random.default_rng(seed).normal(size=150)
        return articles(150, filler, seed).assign(price=prices, day=f"2024-{month}-01")

    tables = table("novel", 10, "01", 0), table("kettle", 12, "04", 1)
    with dkalign.read_domains(*tables, text="text", numeric="price", date="day") as domains:
        values = changes_of(domains.fit(dkalign.AlignedClassifier(None)))["values"]
    assert {"kettle", "novel", "day", "price"} <= {*values}
    assert [each.split()[0] for each in values["price"]] == ["8.75", "10.8"]


def test_words_are_named_by_the_fit_and_by_the_report():
    articles(150, "the Novel plot").to_csv("a b.csv", index=False)
    articles(150, "the kettle KÜCHE", seed=1).to_csv("c d.csv", index=False)
    with in_pieces(4096):
        lines = command("fit", "a b.csv", "c d.csv", "-o", "m.zarr").stdout.splitlines()
    said = dict(line.split(": ", 1) for line in lines[1:])
    assert [*said] == [
        "What changed",
        "What was done",
        "What to expect",
        "For the rarest classes",
        "Next",
    ]
    assert (
        len({*re.findall(r"'(\w+)'", said["What changed"])} & {"kettle", "küche", "novel", "plot"})
        == 3
    )
    low, high = dkalign.load("m.zarr").verdict_["expected_range"]
    assert f"between {low:.0%} and {high:.0%}" in said["What to expect"]

    command(*shlex.split(re.search("`dkalign (.*?)`", said["Next"])[1]))
    assert len(pd.read_csv("ask.csv")) == 50
    command("report", "m.zarr", "-o", "r.html")
    page = html.unescape(Path("r.html").read_text())
    assert all(text[1:] in page for text in [*said.values()][:3])


def test_another_method_says_that_it_has_no_estimate(lab, plant_model):
    said = command("fit", lab, lab.with_name("field.csv"), "-o", "m.zarr", "--method", "kot").stdout
    assert "with KOT. Each domain was z-scored" in said
    assert "makes no estimate" in said


def test_a_stream_logs_and_reports_each_batchs_estimate(plant_model, field):
    Path("inbox").mkdir()
    for number in range(2):
        field[number::2].to_csv(f"inbox/{number}.csv", index=False)
    result = command(
        "stream",
        plant_model,
        "inbox",
        "-o",
        "out",
        "--once",
        "--settle",
        0,
        "--target-label",
        "label",
    )
    for line in Path("out/log.jsonl").read_text().splitlines():
        entry = json.loads(line)
        low, high = entry["expected_range"]
        assert 0 <= low <= entry["expected_accuracy"] <= high <= 1
        assert f"expected accuracy {entry['expected_accuracy']:.2f}" in result.output
    command("report", "out", "-o", "r.html")
    assert 'alt="Plot: Estimate"' in Path("r.html").read_text()
