"""How a stream treats its batches, and what a model must offer for that."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dkalign.data.features.featurizers import encoding_of
from dkalign.data.outputs.predictions import check_predicts
from dkalign.errors import InputError, option
from dkalign.formats.column_names import name_key
from dkalign.formats.options import InputOptions


@dataclass(frozen=True, kw_only=True)
class BatchOptions(InputOptions):
    adapt: bool | None = None
    half_life: float | None = None
    proba: bool = False
    target_label: str | None = None
    late_labels: bool = False
    format: str = "csv"

    @property
    def fixed(self) -> dict[str, Any]:
        """What a restart must repeat. It may bring labels, or change how files are spelled."""
        same = {name: getattr(self, name) for name in ("half_life", "proba", "id")}
        return {"adapt": bool(self.adapt), **same}

    def check_model(self, model: Any) -> None:
        """Refuse at once what would otherwise fail for every batch."""
        check_predicts(model, self.proba)
        if self.format not in ("csv", "parquet"):
            raise InputError(f"{option('format')} must be 'csv' or 'parquet', not {self.format!r}.")
        half_life = option("half_life")
        if self.half_life is not None and not self.adapt:
            raise InputError(
                f"{half_life} says how {option('adapt')} forgets. Pass both, or neither."
            )
        if self.half_life is not None and not 0 < self.half_life < math.inf:
            raise InputError(f"{half_life} must be a number of rows above 0, not {self.half_life}.")
        no_rows = np.empty((0, model.n_features_in_))
        if self.adapt:
            copy.copy(model).adapt(no_rows)
        if self.target_label or self.late_labels:
            self._check_labels(model, getattr(model.state_.task, "n_outputs", 1))

    def _check_labels(self, model: Any, outputs: int) -> None:
        if outputs > 1:
            raise InputError(
                f"This model predicts {outputs} numbers a row, and a stream's labels are one "
                f"column. Leave out {option('target_label')} and {option('labels')}."
            )
        features = map(name_key, encoding_of(model).columns.features)
        if self.target_label and name_key(self.target_label) in features:
            raise InputError(
                f"{self.target_label!r} is one of the model's features. Give "
                f"{option('target_label')} the column that holds the labels."
            )
