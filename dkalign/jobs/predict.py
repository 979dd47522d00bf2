"""Apply a saved model to a file and write the predictions."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class PredictJob:
    """The arguments of `dkalign predict`. It runs on whatever Dask scheduler is active."""

    model: str
    input: str
    output: str
    proba: bool = False
    id: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    scratch: str | None = None
    overwrite: bool = False
