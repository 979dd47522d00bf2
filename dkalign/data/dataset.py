"""The rows of one input, with whatever is known of each. Every reader gives one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dkalign.blocks.rows import Kind, Rows, kind_of
from dkalign.data.names import Names, read_names
from dkalign.data.selection import selection
from dkalign.linalg.arrays import Array
from dkalign.storage.row_sources import RowData

Codes = int | Array | Rows

_PER_ROW = ("X", "ids", "labels", "sample_domain", "weights", "samples", "units")


@dataclass(frozen=True)
class Dataset:
    """Features, and an entry for each row in the other members; None where the input has none.

    Each is in memory if it is small or came from memory, and lazy otherwise.

    Attributes
    ----------
    X : the model's features, of shape (n_rows, n_features).
    ids, id_name : the rows' ids, and the name of their column.
    labels : None or NaN for a row that has none.
    sample_domain : the name of each row's domain.
    weights : how much each row counts in learning.
    samples : equal values mark one sample, measured more than once.
    units : equal values mark rows that are held out together, in place of the ids.
    name, names : what messages call the input, and the features.
    partitions : the lengths of a Dask frame's partitions, which answers must repeat.
    gathered : answers are wanted in memory, even if the rows are lazy.
    codes : whose map each row gets, once a model has settled that.
    """

    X: RowData
    ids: RowData | None = None
    id_name: str = "id"
    labels: RowData | None = None
    sample_domain: RowData | None = None
    weights: RowData | None = None
    samples: RowData | None = None
    name: str = "input"
    names: tuple[str, ...] | None = None
    partitions: tuple[int, ...] | None = None
    gathered: bool = False
    codes: Codes | None = None
    units: RowData | None = None

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def select(self, mask: Array | Rows) -> Dataset:
        """The rows where `mask` is true, which must be some. Lazy rows stay where they are."""
        return replace(self.each(selection(mask)), partitions=None, codes=None)

    def each(self, function: Callable[[Any], Any]) -> Dataset:
        """With `function` of every member that has an entry for each row."""
        members = {name: rows for name in _PER_ROW if (rows := getattr(self, name)) is not None}
        return replace(self, **{name: function(rows) for name, rows in members.items()})

    @cached_property
    def domains(self) -> Names | None:
        """The distinct names, and each row's among them. Lazy ones take a pass."""
        if self.sample_domain is None:
            return None
        argument = "target_domain" if self.name == "target" else "sample_domain"
        return read_names(self.sample_domain, argument, len(self))

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.X, Rows)

    @property
    def kind(self) -> Kind:
        return self.X.kind if isinstance(self.X, Rows) else kind_of(self.X)

    @property
    def float_dtype(self) -> np.dtype[Any]:
        dtype = self.X.dtype
        return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)
