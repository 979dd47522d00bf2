"""The code of the manual and of the docstrings runs, and the manual's links lead somewhere."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dkalign

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def run(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    result = subprocess.run(
        command, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


@pytest.mark.processes
def test_python_blocks_run(tmp_path):
    """Each page has a folder and names of its own. One process spares the imports."""
    names = [page.stem for page in PAGES if blocks(page, "python")]
    for page in PAGES:
        (tmp_path / page.stem).mkdir()
        (tmp_path / page.stem / f"{page.stem}.py").write_text("\n".join(blocks(page, "python")))
    each = "os.chdir(name); runpy.run_path(name + '.py', run_name='__main__'); os.chdir('..')"
    printed = run(
        [sys.executable, "-c", f"import os, runpy\nfor name in {names}: {each}"], tmp_path
    )
    assert names[0] == "README" and float(printed.splitlines()[0]) > 0.9


@pytest.mark.processes
def test_the_readmes_two_commands_turn_two_files_into_predictions(tmp_path):
    random = np.random.default_rng(0)
    labels = random.choice(["oak", "ash"], 200)
    lab, field = random.normal(size=(2, 200, 3)) + 4 * (labels == "oak")[:, None]
    columns = ["length", "width", "weight"]
    pd.DataFrame(lab, columns=columns).assign(species=labels).to_csv(
        tmp_path / "lab.csv", index=False
    )
    pd.DataFrame(2 * field + 9, columns=columns).to_csv(tmp_path / "field.csv", index=False)
    (commands,) = (block for block in blocks(README, "sh") if block.startswith("dkalign fit"))
    run(["sh", "-ec", commands], tmp_path)
    assert np.mean(pd.read_csv(tmp_path / "predictions.csv")["prediction"] == labels) > 0.95


def test_ci_runs_the_readmes_test_command():
    (command,) = (block for block in blocks(README, "sh") if "pytest" in block)
    assert command in (ROOT / ".ci" / "run").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\(([\w/.-]*)#([^)]+)\)", page.read_text()):
        titles = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", e.lower()).replace(" ", "-") for e in titles]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dkalign.AlignmentWarning")
@pytest.mark.parametrize("name", dkalign.__all__)
def test_every_public_name_has_an_example_that_prints_what_it_says(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {each: getattr(dkalign, each) for each in dkalign.__all__}
    test = doctest.DocTestParser().get_doctest(names[name].__doc__, names, name, None, None)
    assert any(example.want for example in test.examples)
    assert doctest.DocTestRunner().run(test) == (0, len(test.examples))  # None fails or is skipped.
