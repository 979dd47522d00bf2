"""The fitted steps from an input's rows to a model's features. A model has one as `encoding_`."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from dkalign.data.dataset import Dataset
from dkalign.data.features.arranging import as_array
from dkalign.data.features.extracted import Extracted
from dkalign.data.features.roles import Columns
from dkalign.data.matching.panel import Panel
from dkalign.errors import InputError, warn
from dkalign.linalg.arrays import Array, Block, with_width
from dkalign.records import record
from dkalign.storage.row_sources import RowData, mapped

_HOLDS = {"array": "an array", "svmlight": "sparse rows", "table": "a table"}


class Featurizer:
    """`shared` is None for text and pictures, and in the earliest models."""

    columns: Columns
    shared: Panel | None = None

    def encode(self, found: Extracted, source: bool | Array = False) -> RowData:
        """The features of extracted rows, which are the target's unless `source`."""
        raise NotImplementedError

    def shortcut(self, rows: Any, source: bool | Array = False) -> Block | None:
        """The features of a few plain rows, as a server gets them. None if they are not such."""
        return None

    def of_arrays(self, data: Dataset) -> Dataset:
        """Bare arrays are features already, unless they are windows that this takes."""
        refuse_windows(data.name, data.X.shape)
        return data

    def dataset(self, found: Extracted, name: str, source: bool | Array = False) -> Dataset:
        return Dataset(
            self.encode(found, source),
            found.ids,
            found.id_name,
            found.labels,
            found.names.get("by"),
            found.weights if np.all(source) else None,
            found.names.get("pairs"),
            name,
            self.feature_names,
            found.partitions,
        )

    def summary(self) -> dict[str, Any]:
        """What is read, and the "notes" on what reading did in the fit, if there are any."""
        return self._described() | ({"notes": list(self.notes)} if self.notes else {})

    def unshared_categories(self, found: Extracted) -> set[str]:
        """The categorical columns in which these rows have none of the source's values."""
        return set()

    @property
    def notes(self) -> tuple[str, ...]:
        return self.columns.notes

    @cached_property
    def panel(self) -> Panel:
        columns = self.columns
        names = () if columns.text else (*columns.numbers, *columns.categorical)
        layer = columns.file_options("target").get("layer")
        return replace(self.shared or Panel(names), layer=layer)

    @property
    def domain_columns(self) -> list[tuple[str, ...]]:
        """The columns that name the target's domains, then the source's if they are others."""
        return [each for each in (self.columns.by_columns, self.panel.by[-1:]) if each]

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.columns.numeric or None

    @property
    def dense_columns(self) -> range:
        """Beside a text's terms, the features of its embedding and of the other columns."""
        return range(0)

    @property
    def reads_sides_alike(self) -> bool:
        return not self.columns.date

    def _described(self) -> dict[str, Any]:
        raise NotImplementedError


@record("io.array-encoding")
class ArrayFeaturizer(Featurizer):
    """Rows as they are. svmlight files do not declare a width, so there it is `open_ended`."""

    columns: Columns
    width: int
    open_ended: bool = False
    shared: Panel | None = None

    def encode(self, found: Extracted, source: bool | Array = False) -> RowData:
        refuse_windows(found.name, found.values.shape)
        if found.kind in ("text", "pictures") or found.columns.categorical or found.columns.date:
            raise mismatch(found, "arrays of numbers")
        if found.kind == "svmlight" and (found.width <= self.width or self.open_ended):
            if found.width > self.width:
                warn(f"{found.name}: indices above {self.width - 1} are new, and were left out.")
            return mapped(found.values, partial(with_width, self.width), tail=(self.width,))
        return as_array(found, self.panel, self.width)

    def _described(self) -> dict[str, Any]:
        return {"kind": "array", "columns": self.width}


def fit_array(source: Extracted, target: Extracted | None) -> ArrayFeaturizer:
    target = source if target is None else target
    open_ended = source.kind == target.kind == "svmlight"
    width = max(source.width, target.width) if open_ended else source.width
    return ArrayFeaturizer(source.columns, width, open_ended, source.panel)


def encoding_of(model: Any) -> Featurizer:
    """Earlier releases gave none to a model of arrays or of frames, and kept at most a panel."""
    if (featurizer := getattr(model, "encoding_", None)) is not None:
        return featurizer
    schema = model.state_.schema
    panel = getattr(model, "panel_", None) or Panel(schema.names or ())
    read_as = {"target": {"layer": panel.layer}} if hasattr(model, "panel_") else {}
    columns = Columns(panel.names, by=next(iter(panel.by), None), read_as=read_as)
    return ArrayFeaturizer(columns, schema.width or 0, shared=panel)


def refuse_windows(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) == 3:
        raise InputError(
            f"Found windows of shape {shape} in {name!r}, but the source has two dimensions, rows "
            "and features. Give data of the same kind."
        )


def mismatch(found: Extracted, wanted: str) -> InputError:
    holds = _HOLDS.get(found.kind, found.kind)
    return InputError(
        f"{found.name} holds {holds}, but the source holds {wanted}. Give data of the same kind."
    )
