"""Send new rows through a fitted model's maps, each row down its own domain's path."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dkalign.blocks.passes import collect, collect_in_place, to_dask
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.data.dask_frames import in_partitions
from dkalign.data.dataset import Dataset
from dkalign.data.matrices import BlockCheck, checked_rows
from dkalign.linalg.arrays import Array, Block
from dkalign.pipeline.model import Model
from dkalign.pipeline.scales import in_scale

_DIRECT_ROWS = 2048


@dataclass(frozen=True)
class Response:
    """A `function` of normalised rows and their codes, with so many numbers a row, in `dtype`."""

    function: Callable[[Block, Any], Array]
    width: int
    dtype: Any

    @classmethod
    def features(cls, model: Model, data: Dataset) -> Response:
        return cls(model.features, model.alignment.target.width, data.float_dtype)


@dataclass(frozen=True)
class Finish:
    """A last step from a block of features or scores to what the user asked for."""

    function: Callable[[Array], Array]
    tail: tuple[int, ...]
    dtype: Any


def evaluate(model: Model, response: Response, data: Dataset, finish: Finish | None = None) -> Any:
    """An ndarray for rows in memory or in an AnnData, and a lazy Dask array for lazy ones."""
    if data.is_lazy and not data.gathered:
        answers = to_dask(evaluate_lazily(model, response, data, finish))
        return in_partitions(answers, data.partitions) if data.partitions else answers
    codes = data.codes
    held = not data.is_lazy and not isinstance(codes, Rows)
    if held and len(data) <= _DIRECT_ROWS:  # No graph, for latency's sake.
        check = BlockCheck(data.name, model.schema.kind, model.schema.dtype, data.names)
        block = in_scale(model.schema, check(data.X, 0), codes)
        return _responded(model.normalise, response, finish, block, codes)
    rows = evaluate_lazily(model, response, data, finish)
    return collect("apply", rows) if finish else collect_in_place("apply", rows)


def evaluate_lazily(
    model: Model, response: Response, data: Dataset, finish: Finish | None = None
) -> Rows:
    """The results as `Rows`, for a caller that has more steps to fuse."""
    each = data.codes if isinstance(data.codes, int) else as_rows(data.codes)
    rows = in_scale(model.schema, checked_rows(data, model.schema), each)
    rows = rows.weighing(4 * response.width)
    tail, dtype = (finish.tail, finish.dtype) if finish else ((response.width,), response.dtype)
    step = partial(_responded, model.normalise, response, finish)
    if isinstance(each, int):
        return rows.map(partial(step, codes=each), tail=tail, dtype=dtype, kind="dense")
    return rows.map_paired(step, each, tail=tail, dtype=dtype, kind="dense")


def _responded(
    normalise: Callable[[Block, Any], Block],
    response: Response,
    finish: Finish | None,
    block: Block,
    codes: Any,
) -> Array:
    precise = finish is not None and finish.dtype == np.float64
    result = np.empty((block.shape[0], response.width), np.float64 if precise else response.dtype)
    if len(result):
        result[:] = response.function(normalise(block, codes), codes)
    return result if finish is None else finish.function(result)
