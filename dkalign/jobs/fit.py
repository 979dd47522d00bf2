"""Fit a model on two files and save it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class FitJob:
    """The arguments of `dkalign fit`. It runs on whatever Dask scheduler is active."""

    source: str
    target: str
    output: str
    label: str | None = None
    text: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    regression: bool = False
    id: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    target_label: str | None = None
    method: str | None = None
    components: int | None = None
    kernel: str | None = None
    solver: str | None = None
    landmarks: int | None = None
    normalize: str | None = None
    seed: int = 0
    scratch: str | None = None
    overwrite: bool = False
