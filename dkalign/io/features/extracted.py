"""What is wanted from one input, and what it gave, before the steps that depend on both domains."""

from dataclasses import dataclass, field
from typing import Any, Literal

from dkalign.io.features.roles import Choices, Columns
from dkalign.io.storage.row_sources import RowData


@dataclass(frozen=True)
class Wanted:
    """Without `columns`, a table's are chosen from its first rows.

    Labels that are not `complete` are a handful, which need not look like a set of classes.
    """

    choices: Choices
    columns: Columns | None = None
    labels: bool = False
    ids: bool = False
    regression: bool = False
    complete: bool = True


@dataclass(frozen=True)
class Extracted:
    """What `values` and `totals` hold depends on `kind`.

    - "array": the rows themselves. "svmlight": likewise, as wide as the largest index.
    - "table": the numeric columns (NaN if empty), then each categorical column's positions in its
      `levels`, which `level_counts` counts. `totals` is the numbers' sums above their counts.
    - "text": hashed word counts. `totals` is the number of documents with each word.

    `unlabelled` names the first row that has no label.
    """

    name: str
    kind: Literal["array", "svmlight", "table", "text"]
    values: RowData
    labels: RowData | None = None
    ids: RowData | None = None
    weights: RowData | None = None
    columns: Columns = field(default_factory=Columns)
    levels: tuple[tuple[str, ...], ...] = ()
    level_counts: tuple[tuple[int, ...], ...] = ()
    totals: Any = None
    classes: tuple[Any, ...] | None = None
    unlabelled: str | None = None

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def width(self) -> int:
        return int(self.values.shape[1])
