import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "dkalign"
LAYERS = [
    *("linalg", "blocks", "core", "maps", "learners", "selection", "pipeline", "storage"),
    *("formats", "data", "diagnostics", "estimators", "store", "jobs", "cli"),
]
BESIDE = dict.fromkeys(("cluster", "streaming", "report"), "jobs")  # These use each other.
ARROW_UP = ("estimators/base.py", "dkalign.store.saving")  # `model.save`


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
