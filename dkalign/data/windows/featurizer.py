"""The featurizer of windows, which a model holds as it does a table's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dkalign.blocks.passes import collect_in_place
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.data.dataset import Dataset
from dkalign.data.features.extracted import Extracted
from dkalign.data.features.featurizers import Featurizer
from dkalign.data.features.roles import Columns
from dkalign.data.selection import zipped
from dkalign.data.windows.checks import require_no_gaps, require_shape
from dkalign.data.windows.families import Covariances, Family, Tile
from dkalign.data.windows.units import Loudness, domain_levels
from dkalign.linalg.arrays import Array, spans
from dkalign.records import record
from dkalign.selection.channels import WindowLayout
from dkalign.storage.row_sources import RowData

_TILE_CELLS = 2**16
_DIRECT_CELLS = 2**22  # A graph would cost more than it spares.
_WILDEST = 1e8  # In usual deviations. Its square is still a float32.


@record("io.window-encoding")
class WindowFeaturizer(Featurizer):
    """Windows of this `shape` are put in the sources' unit, each channel is divided by its
    `scale`, and the `families` give the features.

    Labels choose the families, so reading leaves the windows as they are, and `fit` does the rest.
    `gains` are what each family added to a quick model's held-out merit; that of the first
    taken is its own.
    """

    columns: Columns
    shape: tuple[int, ...]
    loudness: Loudness | None = None
    scale: Array | float = 1.0
    families: tuple[Family, ...] = ()
    gains: tuple[float, ...] = ()

    def encode(self, found: Extracted, source: bool | Array = False) -> RowData:
        return found.values

    def dataset(self, found: Extracted, name: str, source: bool | Array = False) -> Dataset:
        """A stream sets rows aside that are not finite, so a gap spoils only its own window."""
        require_shape(name, found.values.shape, self.shape)
        return self.of_arrays(super().dataset(found, name, source), strict=False)

    def of_arrays(self, data: Dataset, strict: bool = True) -> Dataset:
        if not self.families or data.X.shape[1:] == (len(self.feature_names),):
            return data
        require_shape(data.name, data.X.shape, self.shape)
        assert self.loudness is not None
        return self.featurized(data, self.loudness.factors(domain_levels(data), data.name), strict)

    def featurized(self, data: Dataset, factors: Array, strict: bool = True) -> Dataset:
        """With a factor for each domain's unit. Lazy windows give lazy features."""
        windows, width = data.X, len(self.feature_names)
        if not data.is_lazy and np.prod(windows.shape) > _DIRECT_CELLS:
            windows = as_rows(windows)
        if np.ptp(factors) and data.domains:
            windows = zipped(in_unit, [windows, data.domains.spread(factors)], dtype="f8")
        step = _Features(
            self, 1.0 if np.ptp(factors) else factors[0], data.name if strict else None
        )
        if isinstance(windows, Rows):
            size = 4 * width + windows.dtype.itemsize * int(np.prod(self.shape))
            rows = windows.weighing(size).map_with_start(step, tail=(width,), dtype="f4")
            features = rows if data.is_lazy else collect_in_place("features", rows)
        else:
            features = step(windows, 0)
        return replace(data, X=features, names=self.feature_names)

    def tile(self, windows: Array, factor: float = 1.0) -> Tile:
        values = windows * np.divide(factor, self.scale)
        return Tile.of(values.clip(-_WILDEST, _WILDEST, out=values))

    def features(self, windows: Array, factor: float = 1.0) -> Array:
        """Those of a window that is not finite are NaN."""
        found = np.empty((len(windows), len(self.feature_names)), np.float32)
        for rows in spans(len(windows), _TILE_CELLS // int(np.prod(self.shape)) + 1):
            part = windows[rows]
            if (has_gaps := np.asarray(~np.isfinite(part).all(axis=(1, 2)))).any():
                part = np.where(has_gaps[:, None, None], 0, part)
            tile = self.tile(part, factor)
            found[rows] = np.hstack([each(tile).reshape(len(part), -1) for each in self.families])
            found[rows][has_gaps] = np.nan
        return found

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for each in self.families for name in each.names(self.shape[0]))

    @property
    def layout(self) -> WindowLayout:
        widths = tuple(len(each.names(self.shape[0])) for each in self.families)
        first = self.families[0]
        return WindowLayout(widths, first.size if isinstance(first, Covariances) else 0)

    def _described(self) -> dict[str, Any]:
        families = {e.name: round(g, 4) for e, g in zip(self.families, self.gains, strict=True)}
        channels, length = self.shape
        return {"kind": "windows", "channels": channels, "length": length, "families": families}


def in_unit(windows: Array, factors: Array) -> Array:
    return np.asarray(windows * factors[:, None, None])


@dataclass(frozen=True)
class _Features:
    """Gaps are refused if the input has a `name` to be refused by."""

    steps: WindowFeaturizer
    factor: float
    name: str | None

    def __call__(self, windows: Array, start: int) -> Array:
        if self.name is not None:
            require_no_gaps(self.name, windows, range(start, start + len(windows)))
        return self.steps.features(windows, self.factor)
