"""What is wanted from one input, and what it gave, before the steps that depend on both domains."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from dkalign.data.encoders.weights import Pretrained
from dkalign.data.features.roles import Columns
from dkalign.data.matching.panel import ColumnNames, Panel
from dkalign.errors import InputError
from dkalign.formats.column_names import is_index
from dkalign.formats.options import ColumnOptions
from dkalign.storage.row_sources import RowData


@dataclass(frozen=True)
class Wanted:
    """Without `columns`, a table's are chosen from its sample.

    Labels that are not `complete` are a handful, which need not look like a set of classes.
    Unless `encoded`, the costly pass is left for `Extracted.encoded`. With `useful_terms`, a
    large corpus is counted only by the kinds of term that help to predict its labels.
    If `columns` are `genes`, a table may lack some. With `unnamed`, an array's domain may be "".
    """

    options: ColumnOptions
    columns: Columns | None = None
    labels: bool = False
    ids: bool = False
    complete: bool = True
    encoder: Pretrained | None = None
    encoded: bool = True
    useful_terms: bool = False
    genes: bool = False
    unnamed: bool = False


@dataclass(frozen=True)
class Extracted:
    """What `values` and `totals` hold depends on `kind`.

    - "array": the rows themselves, or windows. "svmlight": rows as wide as the largest index.
    - "table": the numeric columns (NaN if empty), then each categorical column's positions in its
      `levels`, which `level_counts` counts. `totals` is the numbers' sums above their counts.
    - "text": hashed counts. `totals` is the number of documents with each term. Beside them there
      may be `embeddings`, and a `table` of other columns.
    - "pictures": their embeddings.

    `unlabelled` names the first row that has no label. `names` holds the columns "by" and
    "pairs", as text; for one that was wanted and is not there, `lacks` says so. `annotations`
    name the columns of an AnnData's obs. A source's `panel` has the features that it shares.
    `partitions` are the lengths of a Dask frame's.
    """

    name: str
    kind: Literal["array", "svmlight", "table", "text", "pictures"]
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
    embeddings: RowData | None = None
    table: Extracted | None = None
    embed: Callable[[], RowData] | None = None
    names: dict[str, RowData] = field(default_factory=dict)
    lacks: dict[str, str] = field(default_factory=dict)
    genes: bool = False
    annotations: tuple[str, ...] = ()
    panel: Panel | None = None
    partitions: tuple[int, ...] | None = None

    @property
    def offer(self) -> ColumnNames:
        """The names of the columns of `values`."""
        return ColumnNames(
            (*self.columns.numbers, *self.columns.categorical), self.name, self.genes
        )

    def encoded(self) -> Extracted:
        """With the embeddings that are still to be computed."""
        if self.embed is None:
            return self
        if self.kind == "pictures":
            return replace(self, values=self.embed(), embed=None)
        return replace(self, embeddings=self.embed(), embed=None)

    def require(self, encoder: Pretrained | None) -> None:
        """A converted store holds what one encoder gave, or none."""
        ours = self.columns.encoder
        if encoder is not None and (ours is None or ours.checksum != encoder.checksum):
            how = f"other weights ({ours.name})" if ours else "no encoder"
            raise InputError(
                f"{self.name} was converted with {how}. Convert it again with "
                f"`dkalign convert --encoder {encoder.name}`."
            )

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def has_windows(self) -> bool:
        """Rows x channels x time."""
        return len(self.values.shape) == 3

    @property
    def id_name(self) -> str:
        return "id" if is_index(self.columns.id or "index") else str(self.columns.id)

    @property
    def width(self) -> int:
        """0 for objects."""
        return int(sum(self.values.shape[1:]))
