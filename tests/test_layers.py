import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dkalign import AlignedClassifier, load

PACKAGE = Path(__file__).parents[1] / "dkalign"
LAYERS = [
    *("linalg", "blocks", "core", "maps", "learners", "selection", "pipeline", "storage"),
    *("formats", "data", "diagnostics", "estimators", "store", "jobs", "cli"),
]
BESIDE = dict.fromkeys(("cluster", "streaming", "report"), "jobs")  # These use each other.
ARROW_UP = ("estimators/fitted.py", "dkalign.store.saving")  # `model.save`


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield node.module


def height(module):
    """Of its layer; -1 if it is in none."""
    package, _, rest = module.partition(".")
    folder = BESIDE.get(first := rest.partition(".")[0], first)
    return LAYERS.index(folder) if package == "dkalign" and folder in LAYERS else -1


def test_imports_point_down():
    found = set()
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE)
        own = height(".".join(("dkalign", *name.with_suffix("").parts)))
        found |= {(name.as_posix(), each) for each in imports(path) if 0 <= own < height(each)}
    assert found == {ARROW_UP}


def test_linalg_knows_nothing_of_dask():
    modules = {module for path in (PACKAGE / "linalg").glob("*.py") for module in imports(path)}
    assert not {module.split(".")[0] for module in modules} & {"dask", "distributed", "zarr"}


@pytest.mark.processes
def test_workers_and_help_do_without_scikit_learn():
    modules = "dkalign.cli.main, dkalign.selection, dkalign.estimators.applying"
    code = f"import sys, {modules}; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.processes
def test_predict_and_stream_answer_as_the_estimator_does_without_its_libraries(tmp_path):
    rows = np.random.default_rng(0).normal(size=(2, 1000, 3))
    source, target = (pd.DataFrame(each, columns=list("abc")) for each in rows)
    model = AlignedClassifier(C=2.0).fit(source, source.a * source.b > 0, target)
    model.save(tmp_path / "model.zarr")
    (tmp_path / "inbox").mkdir()
    target.to_csv(tmp_path / "inbox" / "new.csv", index=False)

    def imported_by(command):
        words = [sys.executable, "-X", "importtime", "-m", "dkalign", *command.split()]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True)
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    costly = {"numpy", "sklearn", "lightgbm", "zarr", "distributed", "scipy.linalg"}
    assert imported_by("predict model.zarr inbox/new.csv -o out.csv") & costly == {"numpy"}
    assert pd.read_csv(tmp_path / "out.csv").prediction.tolist() == model.predict(target).tolist()
    assert "sklearn" not in imported_by("stream model.zarr inbox -o out --adapt --once --settle=0")
    adapted = load(tmp_path / "out" / "checkpoint" / "model.zarr")
    assert (type(adapted), adapted.get_params()) == (AlignedClassifier, model.get_params())
    assert adapted.state_.target_rows == 2000
