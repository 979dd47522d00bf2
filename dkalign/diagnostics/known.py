"""The rows with which a batch's columns are compared."""

from __future__ import annotations

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from dkalign.core.domains.index import TARGET
from dkalign.core.samples import Sample
from dkalign.core.summaries import Summary
from dkalign.linalg.quantiles import matched
from dkalign.pipeline.memory import Kept
from dkalign.pipeline.model import Model

_ROWS, _ENOUGH_REAL = 1024, 100

_drawn: WeakKeyDictionary[Kept, Sample] = WeakKeyDictionary()  # A stream asks at every batch.


def known_rows(model: Model, code: int) -> Sample | None:
    """Some of a domain's. The pooled target's are all targets', or else the sources'."""
    if not (memory := model.memory) or not memory.kept_sources:
        return None
    if code in memory.kept_targets:
        return _some(memory.kept_targets[code])
    return pooled(*memory.kept_targets.values() or memory.kept_sources) if code == TARGET else None


def pooled(*domains: Kept) -> Sample:
    if len(domains) == 1:
        return _some(domains[0])
    return Sample.pooled(list(map(_some, domains))).evened(_ROWS, 0, "changes")


def _some(kept: Kept) -> Sample:
    """Made-up rows blur grades and skewed columns, which would pass for a change."""
    if kept not in _drawn:
        sample = kept.sample if isinstance(kept, Summary) else kept
        real = np.flatnonzero(sample.positions >= 0)
        sample = (sample[real] if len(real) >= _ENOUGH_REAL else sample).evened(_ROWS, 0, "changes")
        rows = sample.rows
        if isinstance(kept, Summary) and kept.quantiles:
            (columns, quantiles), rows = kept.quantiles, rows.copy()
            rows[:, columns] = matched(rows[:, columns], quantiles)
        _drawn[kept] = replace(sample, rows=rows)  # A new object, which lets its key go.
    return _drawn[kept]
