"""Records and other plain data as a JSON document and a list of numeric arrays, without pickle."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence
from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.errors import InputError
from dkalign.linalg.arrays import Array
from dkalign.records import RECORDS, field_values
from dkalign.store.tags import MODULES

Node = Any
_NUMERIC = "biuf"
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


class UnstorableError(InputError):
    """A value is not plain data."""


class Encoder:
    """Turns a value into a document, gathering its numeric arrays in `arrays`.

    Arrays and records go into the document's table of objects, once each however often they
    are referred to.
    """

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._objects: list[Node] = []
        self._seen: dict[int, tuple[int, Any]] = {}  # The value is held so that its id is its own.

    def document(self, value: Any) -> dict[str, Any]:
        return {"root": self.node(value, "value"), "objects": self._objects}

    def node(self, value: Any, name: str) -> Node:
        """Encode a value. `name` is the field that holds it."""
        if isinstance(value, np.generic):
            item = value.astype(np.int64) if value.dtype.kind in "mM" else value
            return {"scalar": self.node(item.item(), name), "dtype": value.dtype.str}
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, bytes):
            return {"bytes": base64.b64encode(value).decode()}
        if isinstance(value, np.dtype):
            return {"type": _dtype_name(value)}
        if isinstance(value, list):
            return [self.node(item, name) for item in value]
        if isinstance(value, dict):
            return {"dict": [[self.node(part, name) for part in pair] for pair in value.items()]}
        for kind, collection in _COLLECTIONS.items():
            if type(value) is collection:
                return {kind: [self.node(item, name) for item in value]}
        if isinstance(value, np.ndarray) or sp.issparse(value) or hasattr(value, "record_tag"):
            return {"object": self._object_number(value, name)}
        return self.other(value, name)

    def other(self, value: Any, name: str) -> Node:
        raise UnstorableError(f"`{name}` holds a {type(value).__name__}, which is not plain data.")

    def named(self, values: dict[str, Any]) -> dict[str, Node]:
        return {name: self.node(value, name) for name, value in values.items()}

    def _object_number(self, value: Any, name: str) -> int:
        if id(value) not in self._seen:
            self._objects.append(self._object(value, name))
            self._seen[id(value)] = (len(self._objects) - 1, value)
        return self._seen[id(value)][0]

    def _object(self, value: Any, name: str) -> Node:
        if sp.issparse(value):
            rows = sp.csr_array(value)
            parts = [self.node(part, name) for part in (rows.data, rows.indices, rows.indptr)]
            return {"csr": parts, "shape": [int(size) for size in rows.shape]}
        if not isinstance(value, np.ndarray):
            return {"record": value.record_tag, "fields": self.named(field_values(value))}
        layout = {"shape": list(value.shape), "dtype": _dtype_name(value.dtype)}
        if value.dtype.kind not in _NUMERIC:
            items = value.astype(np.int64) if value.dtype.kind in "mM" else value
            return {"items": self.node(items.ravel().tolist(), name), **layout}
        # The order in memory is kept, because it decides the last bits of a product.
        order: Any = "F" if value.flags.fnc else "C"
        self.arrays.append(np.asarray(value).ravel(order))
        return {"array": len(self.arrays) - 1, "order": order, **layout}


class Decoder:
    """The inverse of `Encoder`. It builds nothing but plain data and declared records."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self._arrays = arrays
        self._objects: list[Any] = []

    def document(self, document: dict[str, Any]) -> Any:
        for node in document["objects"]:  # An object refers only to earlier ones.
            self._objects.append(self._object(node))
        return self.value(document["root"])

    def value(self, node: Node) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [self.value(item) for item in node]
            case {"object": number}:
                return self._objects[number]
            case {"float": text}:
                return float(text)
            case {"scalar": item, "dtype": dtype}:
                return np.array(self.value(item)).astype(dtype)[()]
            case {"bytes": text}:
                return base64.b64decode(text)
            case {"type": dtype}:
                return np.dtype(dtype)
            case {"dict": pairs}:
                return dict(self.value(pairs))
        for kind, collection in _COLLECTIONS.items():
            if kind in node:
                return collection(self.value(node[kind]))
        return self.other(node)

    def other(self, node: Node) -> Any:
        raise ValueError(f"unknown entry {sorted(node)}")

    def record(self, tag: str, values: dict[str, Any]) -> Any:
        return _record(tag, values)

    def named(self, nodes: dict[str, Node]) -> dict[str, Any]:
        return {name: self.value(node) for name, node in nodes.items()}

    def _object(self, node: Node) -> Any:
        match node:
            case {"array": number, "shape": shape, "dtype": dtype, "order": order}:
                return self._arrays[number].astype(dtype, copy=False).reshape(shape, order=order)
            case {"items": items, "shape": shape, "dtype": dtype}:
                flat = np.fromiter(self.value(items), object, len(items))
                return flat.astype(dtype).reshape(shape)
            case {"csr": parts, "shape": shape}:
                return _csr(self.value(parts), tuple(shape))
        return self.record(node["record"], self.named(node["fields"]))


def _record(tag: str, values: dict[str, Any]) -> Any:
    if tag in MODULES:
        import_module(f"dkalign.{MODULES[tag]}")
    cls = RECORDS.get(tag)
    unknown = set(values) - {field.name for field in fields(cls)} if cls else set()
    if cls is None or unknown:
        part = ".".join([tag, *sorted(unknown)[:1]])
        raise InputError(
            f"The file holds `{part}`, which this version of dkalign does not know. "
            "Upgrade dkalign."
        )
    return cls(**values)


def _csr(parts: list[Array], shape: tuple[int, ...]) -> sp.csr_array:
    rows = sp.csr_array(tuple(parts), shape=shape)
    rows.check_format(full_check=True)  # SciPy's products trust the indices.
    return rows


def _dtype_name(dtype: np.dtype[Any]) -> str:
    return "T" if dtype.kind == "T" else dtype.str
