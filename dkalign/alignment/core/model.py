"""A fitted model as plain data: what is saved, shipped to workers and adapted."""

from __future__ import annotations

from typing import Any

from dkalign.alignment.core.problem import Alignment, Head, Method
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.tasks import Task
from dkalign.alignment.features.scaling import Scaler
from dkalign.blocks.rows import Kind
from dkalign.linalg.moments import Moments
from dkalign.records import record


@record("schema")
class Schema:
    """The rows that a model takes. `width` is None for objects; `names` come from a data frame."""

    kind: Kind
    dtype: str
    width: int | None
    names: tuple[str, ...] | None


@record("memory")
class Memory:
    """The raw rows that a model keeps so that it can adapt, each sample at most `capacity` long.

    `target` is a reservoir whose weights fade with the half-life. `target_columns` are the running
    moments behind the target's z-scores.
    """

    sources: tuple[Sample, ...]
    target: Sample
    labelled_target: Sample | None
    target_columns: Moments | None
    capacity: int


@record("model")
class Model:
    """Per-source tuples follow `source_ids`. Rows pass through a scaler, then a map.

    `aligner` is an unfitted copy of the one that a classifier or regressor was fitted with.
    """

    schema: Schema
    source_ids: tuple[int, ...]
    source_scalers: tuple[Scaler, ...]
    target_scaler: Scaler
    method: Method
    alignment: Alignment
    task: Task | None
    head: Head | None
    memory: Memory | None
    seed: int
    source_rows: tuple[int, ...]
    target_rows: int
    batches: int = 0
    aligner: Any = None
