"""One input after parsing, before the steps that depend on both domains."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from dkalign.io.features.roles import Columns
from dkalign.io.storage.row_sources import Data


@dataclass(frozen=True)
class Parsed:
    """What `values` and `totals` hold depends on `kind`.

    - "array": the rows themselves. "svmlight": likewise, as wide as the largest index.
    - "table": the numeric columns (NaN if empty), then each categorical column's positions in its
      `levels`. `totals` is the numeric columns' sums above their counts.
    - "text": hashed word counts. `totals` is the number of documents with each word.

    `unlabelled` names the first row that has no label.
    """

    name: str
    kind: Literal["array", "svmlight", "table", "text"]
    values: Data
    labels: Data = None
    ids: Data = None
    columns: Columns = field(default_factory=Columns)
    levels: tuple[tuple[str, ...], ...] = ()
    totals: Any = None
    classes: tuple[Any, ...] | None = None
    unlabelled: str | None = None

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def width(self) -> int:
        return int(self.values.shape[1])
