"""A model's id, by which a stream knows it: the same for a copy, and for a repeated fit."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.core.repeats import row_hashes
from dkalign.core.survey import Table
from dkalign.pipeline.model import Model
from dkalign.records import field_values


def id_of(*parts: Any) -> str:
    """From the numbers, words, samples and records that determine a model."""
    total = hashlib.sha256()
    for piece in _pieces(parts):
        total.update(piece)
    return total.hexdigest()


def adapted_id(model: Model, batch: Table, states: Mapping[int, Any]) -> str:
    latest = [(each.rows and each.rows[-64:], each.labelled) for each in states.values()]
    return id_of(model.id, batch.domains, batch.counts, latest)


def _pieces(value: Any) -> Iterator[bytes]:
    if sp.issparse(value):
        yield row_hashes(value).tobytes()
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield value[:: len(value) // 1024 + 1].tobytes() if value.ndim else value.tobytes()
    elif isinstance(value, str | int | float | np.generic | None):
        yield ascii(value).encode()
    elif is_dataclass(value):
        yield from _pieces(field_values(value))
    elif isinstance(value, Iterable) and not hasattr(value, "fit"):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _pieces(each)
