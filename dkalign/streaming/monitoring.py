"""What the log says of a batch without labels: its drift, expected score and novel share.

Each domain is compared with its own earlier rows, so another mix of people is no drift.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from dkalign.blocks.passes import take
from dkalign.blocks.rows import Rows
from dkalign.core.domains.index import TARGET
from dkalign.data.files.datasets import Batch
from dkalign.data.matrices import BlockCheck
from dkalign.data.names import code_of
from dkalign.data.new_rows import read_like
from dkalign.diagnostics.changes import LISTED, changes_in
from dkalign.diagnostics.expected import estimate_for
from dkalign.errors import warn
from dkalign.linalg.arrays import Array, Block
from dkalign.pipeline.drift import NoReferenceError, measure_drift, tested_rows
from dkalign.selection.verdict import novelty_warning
from dkalign.streaming.gathering import POOLED
from dkalign.streaming.log import Entry

_MOST_DOMAINS = 16  # The largest of a batch are looked at.
_DRIFT_FIELDS = ("drift", "flagged", "distance", "coverage", "reference_coverage")


class Monitor:
    """Made from the model that has yet to see the batch, which is what drift is measured from."""

    def __init__(self, model: Any, batch: Batch, words: Callable[[], Sequence[str]]) -> None:
        self._names = batch.domains.distinct if len(batch) and batch.domains else [POOLED]
        self._before, self._parts = model.state_, list[tuple[Block, int | None, Entry]]()
        for name, count, rows in _largest(model, batch) if len(batch) else ():
            code = TARGET if name == POOLED else code_of(model.state_.domain_index, name)
            found = {"name": name, "rows": count, "new": code is None}
            found |= dict.fromkeys(_DRIFT_FIELDS) | {"columns": {}, "values": {}}
            try:
                if code is not None:
                    drift = dict(vars(measure_drift(model.state_, rows, code)))
                    found |= {"drift": drift.pop("score"), **drift}
                    found |= changes_in(model, rows, code, words)
            except NoReferenceError as error:
                if batch.domains is None:
                    warn(str(error))
            self._parts.append((rows, code, found))

    def entry(self, model: Any, codes: Any) -> Entry:
        """With what the model that predicts the batch expects of it."""
        domains = []
        for rows, known_as, found in self._parts:
            name, before = found["name"], None if known_as is None else (self._before, known_as)
            code = codes if isinstance(codes, int) else code_of(model.state_.domain_index, name)
            expected = estimate_for(model.state_, rows, TARGET if code is None else code, before)
            domains.append(found | _finite(expected or {}))
            if share := domains[-1].get("novel_share"):
                warn(f"{name!r}: " * (name != POOLED) + novelty_warning(share))
        if self._names == [POOLED]:
            return _pooled(domains)
        return _pooled(domains) | {"n_domains": len(self._names), "domains": domains}


def taken(data: Any, positions: Array) -> Block:
    """A copy in memory."""
    if isinstance(data, Rows):
        return take("keeping rows", data, positions)
    return None if data is None else data[positions]


def _largest(model: Any, batch: Batch) -> Iterator[tuple[Any, int, Block]]:
    """Each domain's name, number of rows, and a sample of them. One pass takes all the samples."""
    state, names, drawn = model.state_, batch.domains, {}
    if names is None:
        drawn[POOLED, len(batch)] = tested_rows(state, len(batch))
    for at in np.sort(np.argsort(-names.counts, stable=True)[:_MOST_DOMAINS]) if names else ():
        assert names is not None
        own = np.flatnonzero(names.in_memory == at)
        drawn[names.distinct[at], len(own)] = own[tested_rows(state, len(own))]
    every, schema = np.sort(np.concatenate(list(drawn.values()))), state.schema
    data = read_like(schema, taken(batch.X, every), "batch", type(model).__name__)
    rows = BlockCheck(data.name, schema.kind, schema.dtype, data.names)(data.X, 0)
    for (name, count), own in drawn.items():
        yield name, count, rows[np.searchsorted(every, own)]


def _finite(found: Entry) -> Entry:
    return {key: np.asarray(v, float).tolist() for key, v in found.items() if np.isfinite(v).all()}


def _pooled(domains: list[Entry]) -> Entry:
    """Means by rows. To flag a batch for any one domain's flag would multiply the false alarms."""
    pooled: Entry = dict.fromkeys(_DRIFT_FIELDS)
    for key in dict.fromkeys(key for each in domains for key in each):
        told = [each for each in domains if each.get(key) is not None]
        if told and key not in ("name", "rows", "new", "columns", "values"):
            values, weights = ([each[k] for each in told] for k in (key, "rows"))
            shares = np.divide(weights, sum(weights))
            pooled[key] = (shares @ np.array(values, float)).tolist()
    described: dict[str, Any] = {}
    effects, total = Counter[str](), sum(each["rows"] for each in domains)
    for each in sorted(domains, key=lambda each: each["rows"]):
        effects.update({name: e * (each["rows"] / total) for name, e in each["columns"].items()})
        described |= each["values"]
    pooled["columns"] = columns = dict(effects.most_common(LISTED))
    pooled["values"] = {name: described[name] for name in columns}
    return pooled | {"flagged": None if pooled["drift"] is None else pooled["drift"] > 1}
