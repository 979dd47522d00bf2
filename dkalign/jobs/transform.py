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
from dkalign.core.domains.index import DomainIndex
from dkalign.data.features.unlabelled import as_words
from dkalign.data.files.datasets import Batch
from dkalign.data.names import code_of
from dkalign.errors import InputError
from dkalign.formats.column_names import listed
from dkalign.formats.discovery import check_store_name
from dkalign.jobs.on_input import OnInput
from dkalign.linalg.arrays import Array
from dkalign.storage.atomic import atomic_output, check_output
from dkalign.storage.row_sources import RowData, mapped
from dkalign.storage.zarr_writing import create_group, write_arrays
from dkalign.store.saving import load

_BESIDE = {"id": "ids", "y": "labels", "by": "domains"}


@dataclass(frozen=True, kw_only=True)
class TransformJob(OnInput):
    """The arguments of `dkalign transform`."""

    domain: str | None = None
    adapt: bool | None = None
    label: str | None = None

    def check(self) -> None:
        super().check()
        check_store_name(self.output)
        check_output(self.output, "store", overwrite=self.overwrite)

    def run(self) -> dict[str, Any]:
        self.check()
        model = load(self.model).set_output(transform="default")
        domain, whose = self._located(model.state_.domain_index)
        with self._read(model, True if self.label is None else self.label, whose) as batch:
            if self.label and batch.labels is None:
                raise InputError(f"{self.input} has no column {self.label!r}. Check --label.")
            features = self._features(model, batch, domain)
            members = {"X": as_rows(features) if isinstance(batch.X, Rows) else features}
            members |= {"id": batch.ids, "y": _storable(model, batch.labels)}
            members["by"] = batch.sample_domain
            members = {name: data for name, data in members.items() if data is not None}
            with atomic_output(self.output, "store", overwrite=self.overwrite) as url:
                create_group(url, {"domain": domain or whose})
                write_arrays(url, members)
        rows, width = features.shape
        extras = [word for name, word in _BESIDE.items() if name in members]
        listing = " and ".join(filter(None, [", ".join(extras[:-1]), *extras[-1:]]))
        beside = f", with their {listing}," if extras else ""
        message = f"Wrote {width:,} features for {rows:,} {whose} rows{beside} to {self.output}."
        return {"output": self.output, "rows": rows, "features": width, "message": message}

    def _located(self, domain_index: DomainIndex) -> tuple[Any, str]:
        """The domain as the model knows it, and its side."""
        if self.domain in (None, "target", "source"):
            return self.domain, self.domain or "target"
        if (code := code_of(domain_index, str(self.domain))) is not None:
            return domain_index.names[code], "source" if domain_index.is_source[code] else "target"
        if str(self.domain).isdecimal():
            return int(str(self.domain)), "source"
        names = [str(name) for name in domain_index.names if name is not None]
        known = f"one of {listed(names)}" if names else "a source's id"
        raise InputError(f"--domain must be target, source or {known}, not {self.domain!r}.")

    def _features(self, model: Any, batch: Batch, domain: Any) -> Any:
        """A name that is given holds for all rows, whatever their column says."""
        if domain in (None, "target", "source"):
            names = batch.sample_domain
            return model.transform(batch.X, domain=domain, sample_domain=names, adapt=self.adapt)
        return model.transform(batch.X, domain=domain)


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
