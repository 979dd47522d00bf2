"""Write an input's aligned features, with its ids and labels, as a Zarr store."""

from __future__ import annotations

from functools import partial
from operator import add
from typing import Any

import numpy as np

from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import as_rows
from dkalign.core.domains.index import DomainIndex
from dkalign.data.features.unlabelled import as_words
from dkalign.data.names import code_of
from dkalign.errors import InputError
from dkalign.formats.column_names import listed
from dkalign.formats.discovery import check_store_name
from dkalign.formats.options import InputOptions
from dkalign.jobs.on_input import read_for
from dkalign.linalg.arrays import Array
from dkalign.storage.atomic import atomic_output, check_output
from dkalign.storage.row_sources import RowData, mapped
from dkalign.storage.zarr_writing import create_group, write_arrays
from dkalign.store.saving import load

_BESIDE = {"id": "ids", "y": "labels", "by": "domains"}


def check(output: str, overwrite: bool = False, **_: Any) -> None:
    check_store_name(output)
    check_output(output, "store", overwrite=overwrite)


def transform(
    model: str,
    input: str,
    output: str,
    overwrite: bool = False,
    domain: str | None = None,
    adapt: bool | None = None,
    label: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    reading, fitted = InputOptions(**options), load(model).set_output(transform="default")
    known, whose = _located(domain, fitted.state_.domain_index)
    with read_for(fitted, input, reading, True if label is None else label, whose) as batch:
        if label and batch.labels is None:
            raise InputError(f"{input} has no column {label!r}. Check --label.")
        # A name that is given holds for all rows, whatever their column says.
        names = batch.sample_domain if known in (None, "target", "source") else None
        features = fitted.transform(batch.X, domain=known, sample_domain=names, adapt=adapt)
        members = {"X": as_rows(features) if isinstance(batch.X, Rows) else features}
        members |= {"id": batch.ids, "y": _storable(fitted, batch.labels)}
        members["by"] = batch.sample_domain
        members = {name: data for name, data in members.items() if data is not None}
        with atomic_output(output, "store", overwrite=overwrite) as url:
            create_group(url, {"domain": known or whose})
            write_arrays(url, members)
    rows, width = features.shape
    extras = [word for name, word in _BESIDE.items() if name in members]
    listing = " and ".join(filter(None, [", ".join(extras[:-1]), *extras[-1:]]))
    beside = f", with their {listing}," if extras else ""
    message = f"Wrote {width:,} features for {rows:,} {whose} rows{beside} to {output}."
    return {"output": output, "rows": rows, "features": width, "message": message}


def _located(domain: str | None, domain_index: DomainIndex) -> tuple[Any, str]:
    """The domain as the model knows it, and its side."""
    if domain is None or domain in ("target", "source"):
        return domain, domain or "target"
    if (code := code_of(domain_index, domain)) is not None:
        return domain_index.names[code], "source" if domain_index.is_source[code] else "target"
    if domain.isdecimal():
        return int(domain), "source"
    names = [str(name) for name in domain_index.names if name is not None]
    known = f"one of {listed(names)}" if names else "a source's id"
    raise InputError(f"--domain must be target, source or {known}, not {domain!r}.")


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
