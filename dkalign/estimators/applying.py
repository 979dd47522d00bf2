"""Send new rows through a fitted model's maps, each row down its own domain's path."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from dkalign.alignment.core.model import Model
from dkalign.alignment.core.problem import Alignment, Head
from dkalign.alignment.core.projection import RowMap
from dkalign.alignment.features.scaling import Scaler
from dkalign.blocks.passes import collect, collect_in_place, to_dask
from dkalign.blocks.rows import Rows
from dkalign.errors import InputError
from dkalign.estimators.domains import read_ids
from dkalign.estimators.inputs import BlockCheck, Data, checked_rows
from dkalign.linalg.arrays import Array, Block

_DIRECT_ROWS = 2048
_TARGET = -1


@dataclass(frozen=True)
class Finish:
    """A last step from a block of features or scores to what the user asked for."""

    function: Callable[[Array], Array]
    tail: tuple[int, ...]
    dtype: Any


def evaluate(
    model: Model,
    maps: Alignment | Head,
    data: Data,
    domain: Any = None,
    sample_domain: Any = None,
    finish: Finish | None = None,
) -> Any:
    """An ndarray for rows in memory, and a lazy Dask array for lazy ones."""
    route = _route(model, maps, data, domain, sample_domain, finish)
    if not data.is_lazy and len(data) <= _DIRECT_ROWS:  # No graph, for latency's sake.
        check = BlockCheck(data.name, model.schema.kind, model.schema.dtype, data.names)
        return route(check(data.values, 0), 0)
    rows = _routed(model, data, route)
    if data.is_lazy:
        return to_dask(rows)
    return collect("apply", rows) if finish else collect_in_place("apply", rows)


def evaluate_lazily(model: Model, maps: Alignment | Head, data: Data, domain: Any = None) -> Rows:
    """The maps' results as `Rows`, for a caller that has more steps to fuse."""
    return _routed(model, data, _route(model, maps, data, domain, None, None))


@dataclass(frozen=True)
class _Route:
    """`paths` by domain id. `ids` has one for each row, unless all take the only path."""

    paths: dict[int, tuple[Scaler, RowMap]]
    ids: Array | None
    width: int
    dtype: np.dtype[Any]
    finish: Finish | None

    def __call__(self, block: Block, start: int) -> Array:
        count = block.shape[0]
        result = np.empty((count, self.width), self.dtype)
        for id, (scaler, row_map) in self.paths.items():
            if self.ids is None and count:
                result[:] = row_map(scaler(block))
            elif self.ids is not None:
                chosen = np.flatnonzero(self.ids[start : start + count] == id)
                if len(chosen):
                    result[chosen] = row_map(scaler(block[chosen]))
        return result if self.finish is None else self.finish.function(result)


def _routed(model: Model, data: Data, route: _Route) -> Rows:
    rows = checked_rows(data, model.schema)
    rows = rows.weighing(4 * route.width)
    if route.finish is None:
        return rows.map_with_start(route, tail=(route.width,), dtype=route.dtype, kind="dense")
    return rows.map_with_start(
        route, tail=route.finish.tail, dtype=route.finish.dtype, kind="dense"
    )


def _route(
    model: Model,
    maps: Alignment | Head,
    data: Data,
    domain: Any,
    sample_domain: Any,
    finish: Finish | None,
) -> _Route:
    paths = dict(
        zip(model.source_ids, zip(model.source_scalers, maps.sources, strict=True), strict=True)
    )
    paths[_TARGET] = (model.target_scaler, maps.target)
    if sample_domain is None:
        ids, used = None, [_domain_id(model, domain)]
    elif domain is None:
        ids = np.maximum(read_ids(sample_domain, len(data)).astype(np.int64), _TARGET)
        used = np.unique(ids).tolist()
    else:
        raise InputError("Pass either domain or sample_domain, not both.")
    if unknown := [id for id in used if id not in paths]:
        raise InputError(
            f"Source {unknown[0]} was not seen in fit, where the source ids were "
            f"{list(model.source_ids)}. A negative id marks the target."
        )
    precise = finish is not None and finish.dtype == np.float64
    dtype = np.dtype(np.float64) if precise else data.float_dtype
    return _Route({id: paths[id] for id in used}, ids, maps.target.width, dtype, finish)


def _domain_id(model: Model, domain: Any) -> int:
    if isinstance(domain, Integral) and not isinstance(domain, bool):
        return max(int(domain), _TARGET)
    if domain is None or (isinstance(domain, str) and domain == "target"):
        return _TARGET
    if not (isinstance(domain, str) and domain == "source"):
        raise InputError(f'domain must be "target", "source" or a source\'s id, not {domain!r}.')
    if len(model.source_ids) > 1:
        raise InputError(
            "There are several sources, so domain must be one of their ids: "
            f"{list(model.source_ids)}."
        )
    return model.source_ids[0]
