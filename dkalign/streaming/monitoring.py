"""What the log says of a batch without labels: its drift, expected score and novel share.

Each domain is compared with its own earlier rows, so another mix of people is no drift.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from dkalign.blocks.engine import locally
from dkalign.blocks.passes import take
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.core.domains.index import TARGET
from dkalign.data.files.datasets import Batch
from dkalign.data.matrices import BlockCheck
from dkalign.data.names import Names, code_of
from dkalign.data.new_rows import read_like
from dkalign.diagnostics.expected import estimate_for
from dkalign.errors import warn
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import draw_indices
from dkalign.pipeline.drift import NoReferenceError, measure_drift
from dkalign.pipeline.model import Model
from dkalign.selection.verdict import novelty_warning
from dkalign.streaming.gathering import POOLED
from dkalign.streaming.log import Entry

_MOST_DOMAINS = 16  # The largest of a batch are looked at.
_DRIFT_ROWS, _ESTIMATE_ROWS = 1024, 256
_DRIFT_FIELDS = ("drift", "flagged", "distance", "coverage", "reference_coverage")


class Monitor:
    """Made from the model that has yet to see the batch, which is what drift is measured from."""

    def __init__(self, model: Any, batch: Batch) -> None:
        self._names = names = batch.domains if len(batch) else None
        self._parts = list[tuple[Any, Entry]]()
        if names is None and len(batch):
            found = {"name": POOLED, "rows": len(batch), **_drift(model, batch.X)}
            self._parts.append((batch.X, found))
        for name, count, rows in _largest(model, batch, names) if names else ():
            code = TARGET if name == POOLED else code_of(model.state_.domain_index, name)
            with locally():
                drift = _own_drift(model.state_, rows, code)
            self._parts.append((rows, {"name": name, "rows": count, "new": code is None, **drift}))

    def entry(self, model: Any, codes: Any) -> Entry:
        """With what the model that predicts the batch expects of it."""
        domains = []
        for rows, found in self._parts:
            name = found["name"]
            code = codes if isinstance(codes, int) else code_of(model.state_.domain_index, name)
            domains.append(found | _expected(model, rows, TARGET if code is None else code))
            if share := domains[-1].get("novel_share"):
                warn(f"{name!r}: " * (name != POOLED) + novelty_warning(share))
        if self._names is None or self._names.distinct == [POOLED]:
            return _pooled(domains)
        return _pooled(domains) | {"n_domains": len(self._names.distinct), "domains": domains}


def taken(data: Any, positions: Array) -> Block:
    """A copy in memory."""
    if isinstance(data, Rows):
        return take("keeping rows", data, positions)
    return None if data is None else data[positions]


def _largest(model: Any, batch: Batch, names: Names) -> Iterator[tuple[Any, int, Block]]:
    """Each one's name, number of rows, and a sample of them. One pass takes all the samples."""
    state, positions, drawn = model.state_, names.in_memory, {}
    for at in np.sort(np.argsort(-names.counts, stable=True)[:_MOST_DOMAINS]).tolist():
        own = np.flatnonzero(positions == at)
        drawn[at] = own[draw_indices(len(own), _DRIFT_ROWS, state.seed, "domains")]
    every = np.sort(np.concatenate(list(drawn.values())))
    rows = _checked(model, taken(batch.X, every))
    for at, own in drawn.items():
        yield names.distinct[at], int(names.counts[at]), rows[np.searchsorted(every, own)]


def _drift(model: Any, rows: Any) -> Entry:
    try:
        return _drift_fields(model.drift(rows))
    except NoReferenceError as error:
        warn(str(error))
        return dict.fromkeys(_DRIFT_FIELDS)


def _own_drift(model: Model, rows: Block, code: int | None) -> Entry:
    """None for a domain of which the model knows too few rows."""
    if code is not None:
        with suppress(NoReferenceError):
            return _drift_fields(measure_drift(model, as_rows(rows), code))
    return dict.fromkeys(_DRIFT_FIELDS)


def _drift_fields(drift: Any) -> Entry:
    found = asdict(drift)
    return {"drift": found.pop("score"), **found}


def _expected(model: Any, rows: Any, code: int) -> Entry:
    """From a few of one target's rows. Only the default can tell."""
    state = model.state_
    if state.alignment.facts["method"] != "auto" or state.domain_index.is_source[code]:
        return {}
    positions = draw_indices(rows.shape[0], _ESTIMATE_ROWS, state.seed, "estimate")
    sample = _checked(model, taken(rows, positions))
    found = estimate_for(state, sample, code) or {}
    return {key: np.asarray(v, float).tolist() for key, v in found.items() if np.isfinite(v).all()}


def _checked(model: Any, rows: Block) -> Block:
    schema = model.state_.schema
    data = read_like(schema, rows, "batch", type(model).__name__)
    return BlockCheck(data.name, schema.kind, schema.dtype, data.names)(data.X, 0)


def _pooled(domains: list[Entry]) -> Entry:
    """Means by rows. To flag a batch for any one domain's flag would multiply the false alarms."""
    pooled: Entry = dict.fromkeys(_DRIFT_FIELDS)
    for key in dict.fromkeys(key for each in domains for key in each):
        told = [each for each in domains if each.get(key) is not None]
        if told and key not in ("name", "rows", "new"):
            values, weights = ([each[k] for each in told] for k in (key, "rows"))
            shares = np.divide(weights, sum(weights))
            pooled[key] = (shares @ np.array(values, float)).tolist()
    return pooled | {"flagged": None if pooled["drift"] is None else pooled["drift"] > 1}
