"""Write an input's aligned features, with its ids and labels, as a Zarr store."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np

from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.errors import InputError
from dkalign.io.features.unlabelled import as_words
from dkalign.io.formats.discovery import check_store_name
from dkalign.io.models.saving import load
from dkalign.io.storage.atomic import atomic_output, check_output
from dkalign.io.storage.row_sources import RowData, mapped
from dkalign.io.storage.zarr_writing import create_group, write_arrays
from dkalign.jobs.on_input import OnInput
from dkalign.linalg.arrays import Array


@dataclass(frozen=True, kw_only=True)
class TransformJob(OnInput):
    """The arguments of `dkalign transform`."""

    domain: str = "target"
    label: str | None = None

    def check(self) -> None:
        super().check()
        if self.domain not in ("target", "source") and not self.domain.isdecimal():
            raise InputError(
                f"--domain must be target, source or a source's id, not {self.domain!r}."
            )
        check_store_name(self.output)
        check_output(self.output, "store", overwrite=self.overwrite)

    def run(self) -> dict[str, Any]:
        self.check()
        model = load(self.model).set_output(transform="default")
        domain = int(self.domain) if self.domain.isdecimal() else self.domain
        whose = "target" if domain == "target" else "source"
        with self._read(model, True if self.label is None else self.label, whose) as batch:
            if self.label and batch.labels is None:
                raise InputError(f"{self.input} has no column {self.label!r}. Check --label.")
            features = model.transform(batch.X, domain=domain)
            members = {"X": as_rows(features) if isinstance(batch.X, Rows) else features}
            members |= {"id": batch.ids, "y": _storable(model, batch.labels)}
            members = {name: data for name, data in members.items() if data is not None}
            with atomic_output(self.output, "store", overwrite=self.overwrite) as url:
                create_group(url, {"domain": domain})
                write_arrays(url, members)
        rows, width = features.shape
        extras = [word for name, word in {"id": "ids", "y": "labels"}.items() if name in members]
        beside = f", with their {' and '.join(extras)}," if extras else ""
        message = f"Wrote {width:,} features for {rows:,} {whose} rows{beside} to {self.output}."
        return {"output": self.output, "rows": rows, "features": width, "message": message}


def _storable(model: Any, labels: RowData | None) -> RowData | None:
    """The classes' own type if every row has one. Else a gap is NaN, or "" among words."""
    if labels is None or not hasattr(model, "classes_"):
        return labels
    count = partial(_known_and_new, set(model.classes_.tolist()))
    ((known, new),) = run("labels", Reduction(count, add, as_rows(labels)))
    if not known + new:
        return None
    kind = model.classes_.dtype
    if new or kind.kind not in "biuf":
        return as_words(labels)
    dtype = kind if known == labels.shape[0] else np.dtype(float)
    return mapped(labels, partial(np.asarray, dtype=dtype), dtype=dtype, kind="dense")


def _known_and_new(classes: set[Any], _start: int, labels: Array) -> Array:
    known = [label in classes for label in labels.tolist() if label is not None]
    return np.array([sum(known), len(known) - sum(known)])
