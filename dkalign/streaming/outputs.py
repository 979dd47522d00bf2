"""The files that a step writes for its user."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.data.files.datasets import Batch
from dkalign.data.outputs.predictions import RowResults, predictions_file, write_predictions
from dkalign.errors import warn
from dkalign.linalg.arrays import Array
from dkalign.storage.row_sources import mapped
from dkalign.streaming.checkpoint import objects
from dkalign.streaming.deliveries import Delivery
from dkalign.streaming.options import BatchOptions
from dkalign.streaming.reading.rejects import Rejects, origins

_UNNAMED = (None, -1)  # What the estimators call a target that has no name.


def write_results(
    draft: str, results: RowResults, batch: Batch, rejects: Rejects, options: BatchOptions
) -> None:
    """Further columns come last, so that each of the others has the same place in every file."""
    more: dict[str, Any] = {}
    is_lazy = isinstance(predicted := results.columns["prediction"], Rows)
    if batch.sample_domain is not None:
        names: Any = (as_rows if is_lazy else np.asarray)(batch.sample_domain)
        more["domain"] = mapped(names, _as_text, dtype=object, kind="object")
    if rejects and results.ids is None:
        numbers = partial(_row_numbers, rejects.gaps)
        more["row"] = (
            predicted.map_with_start(numbers, tail=(), dtype=np.int64, kind="dense")
            if is_lazy
            else numbers(predicted, 0)
        )
    id_name = "id" if results.id_name in more else results.id_name
    results = replace(results, columns=results.columns | more, id_name=id_name)
    if is_lazy:
        write_predictions(draft, results, overwrite=True, scratch=options.scratch)
    else:  # A draft needs no staging of its own.
        objects.write(draft, predictions_file(results, f".{options.format}"))


def write_rejects(draft: Callable[[str], str], delivery: Delivery, rejects: Rejects) -> None:
    if rejects:
        path = f"rejected/{'labels/' * (delivery.kind == 'labels')}{delivery.name}.csv"
        objects.write(draft(path), rejects.as_csv())
        warn(f"Set aside {len(rejects):,} row(s) in {path}. {rejects.first}")


def _as_text(names: Array) -> Array:
    return np.array(["" if name in _UNNAMED else str(name) for name in names.tolist()], object)


def _row_numbers(gaps: Array, block: Array, start: int) -> Array:
    return origins(gaps, start + np.arange(len(block))) + 1
