"""Rows without a label: those with a gap, or with a placeholder such as "Unknown"."""

from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.data.features.extracted import Extracted
from dkalign.data.files.ids import id_texts
from dkalign.data.labels import is_missing, spelling_key
from dkalign.formats.numbers import to_text
from dkalign.linalg.arrays import Array
from dkalign.storage.row_sources import RowData, mapped, reduced


def blanked_cells(cells: Any, words: tuple[str, ...]) -> Any:
    """A table's labels, with an empty cell for each placeholder."""
    if not words:
        return cells
    coded = pc.dictionary_encode(text := to_text(cells))
    is_word = _is_placeholder(words, coded.dictionary.to_numpy(zero_copy_only=False))
    return pc.if_else(is_word[coded.indices.to_numpy()], pa.scalar("", pa.string()), text)


def blanked(found: Extracted, words: tuple[str, ...]) -> Extracted:
    """The same for labels that have a type already, as an array file's do."""
    known = tuple(dict.fromkeys((*found.columns.unlabelled, *words)))
    found = replace(found, columns=replace(found.columns, unlabelled=known))
    if not words or found.labels is None:
        return found
    dtype = np.dtype(float) if found.labels.dtype.kind in "iu" else found.labels.dtype
    labels = mapped(found.labels, partial(_blanked_block, words, dtype), dtype=dtype)
    if classes := found.classes:
        kept = ~_is_placeholder(words, np.array(classes, object))
        classes = tuple(np.array(classes, object)[kept].tolist())
    return replace(found, labels=labels, classes=classes)


def gaps_in(found: Extracted) -> Array:
    """Which rows have no label. A table has told of its gaps, and may need no pass."""
    told = found.kind != "array" and not found.columns.unlabelled and not found.unlabelled
    if told or found.labels is None:
        return np.broadcast_to(False, len(found))
    return gaps_among(found.labels)


def gaps_among(labels: RowData) -> Array:
    """If there are none, the answer takes no memory."""
    count, has_none = labels.shape[0], labels.dtype.kind in "biu"
    found = [] if has_none else reduced("finding labels", _listed_gaps, add, labels)
    gaps = np.zeros(count, bool) if found else np.broadcast_to(False, count)
    for start, own in found:
        gaps[start : start + len(own)] = own
    return gaps


def with_none(labels: RowData) -> RowData:
    """Classes as objects, with None for a gap."""
    return mapped(labels, _objects, dtype=object, kind="object")


def as_words(labels: RowData) -> RowData:
    """Objects as Zarr can store them, with "" for a gap."""
    return mapped(labels, _words) if labels.dtype.hasobject else labels


def retyped(found: Extracted, has_gaps: bool) -> Extracted:
    """Classes of the type that they would have had, had their file held no gaps."""
    labels: Any = found.labels
    if labels.dtype.kind == "f" and reduced("checking labels", _are_whole, min, labels):
        typed: Any = _as_integers
    elif found.kind != "array" and found.classes == ("false", "true"):
        typed = _as_flags
    else:
        return replace(found, labels=with_none(labels)) if has_gaps else found
    dtype = np.dtype(object) if has_gaps else typed(np.empty(0, labels.dtype)).dtype
    step = partial(_objects, typed=typed) if has_gaps else typed
    labels = mapped(labels, step, dtype=dtype, kind="object" if has_gaps else "dense")
    classes = found.classes and tuple(typed(np.array(found.classes)).tolist())
    return replace(found, labels=labels, classes=classes)


def _is_placeholder(words: tuple[str, ...], labels: Array) -> Array:
    keys = set(map(spelling_key, id_texts(np.array(words, object))))
    found = [spelling_key(text) in keys for text in id_texts(labels.ravel())]
    return np.array(found, bool).reshape(labels.shape)


def _blanked_block(words: tuple[str, ...], dtype: np.dtype[Any], labels: Array) -> Array:
    if dtype.kind == "b":
        return labels
    gap: Any = {"f": np.nan, "O": None}.get(dtype.kind, "")
    return np.where(_is_placeholder(words, labels), gap, labels).astype(dtype)


def _is_gap(labels: Array) -> Array:
    gaps = is_missing(labels)
    return gaps | (np.where(gaps, "", labels) == "") if labels.dtype.kind in "UO" else gaps


def _listed_gaps(start: int, labels: Array) -> list[tuple[int, Array]]:
    gaps = np.asarray(_is_gap(labels).all(axis=tuple(range(1, labels.ndim))))
    return [(start, gaps)] if gaps.any() else []


def _objects(labels: Array, typed: Any = np.asarray) -> Array:
    objects, given = np.full(labels.shape, None, object), ~_is_gap(labels)
    objects[given] = typed(labels[given])
    return objects


def _words(labels: Array) -> Array:
    return np.where(is_missing(labels), "", labels).astype(str).astype(object)


def _are_whole(_start: int, labels: Array) -> bool:
    given = labels[~np.isnan(labels)]
    return bool(np.all((np.abs(given) < 2**53) & (given == np.round(given))))


def _as_integers(labels: Array) -> Array:
    return labels.astype(np.int64)


def _as_flags(labels: Array) -> Array:
    return np.asarray(labels == "true")
