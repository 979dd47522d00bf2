"""What a model was made with, for whoever must account for it later."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import dkalign
from dkalign.core.survey import Survey, Table
from dkalign.pipeline.identity import id_of

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "lightgbm", "dask", "zarr", "pyarrow")


def provenance_of(tables: Sequence[Table], surveys: Sequence[Survey]) -> dict[str, Any]:
    """Each input has a digest of the rows that were sampled from it."""
    inputs = [
        {"name": table.name, "rows": len(table.rows), "sample_digest": id_of(found.sample)}
        for table, found in zip(tables, surveys, strict=False)
    ]
    return {"versions": _versions(), "inputs": inputs}


@cache
def _versions() -> dict[str, str]:
    ours = {"dkalign": dkalign.__version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in _LIBRARIES}
