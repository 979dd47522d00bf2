import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "dkalign"
LAYERS = ["linalg", "blocks", "alignment", "estimators", "io", "jobs", "cli"]
ARROW_UP = ("estimators/base.py", "dkalign.io.models.saving")  # `model.save`


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield node.module


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    above = tuple(f"dkalign.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :])
    found = {
        (path.relative_to(PACKAGE).as_posix(), module)
        for path in (PACKAGE / layer).rglob("*.py")
        for module in imports(path)
        if module.startswith(above)
    }
    assert found <= {ARROW_UP}


def test_linalg_knows_nothing_of_dask():
    modules = {module for path in (PACKAGE / "linalg").glob("*.py") for module in imports(path)}
    assert not {module.split(".")[0] for module in modules} & {"dask", "distributed", "zarr"}


@pytest.mark.processes
def test_workers_and_help_do_without_scikit_learn():
    modules = "dkalign.cli.main, dkalign.alignment.auto, dkalign.estimators.applying"
    code = f"import sys, {modules}; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
