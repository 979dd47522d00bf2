"""The codec, extended to dkalign's own estimators and to the place of a kernel or wrapped model."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from dkalign.errors import InputError
from dkalign.estimators.stand_ins import STAND_INS, StandIn
from dkalign.linalg.arrays import Array
from dkalign.pipeline.model import Model
from dkalign.store.codec import Decoder, Encoder, Node
from dkalign.store.migrations.entries import Entry, digest_of_numbers, fields_of

FORMAT_VERSION = 3
_ESTIMATORS = {
    **dict.fromkeys(["AlignedClassifier", "AlignedRegressor", "CORAL", "GMCV", "KOT", "KWC"], ""),
    **dict.fromkeys(["WrappedClassifier", "WrappedRegressor"], ".estimators.wrapped"),
}
_GIVEN_AGAIN = {
    "callable": "it was fitted with the callable kernel `{0}`, which a file cannot hold. Pass it "
    "again, from Python: dkalign.load(path, kernel={0}).",
    "wrapped": "it wraps a {0}, which the file does not hold. Pass that again: dkalign.load(path, "
    "model=...), or --wrapped MODULE:NAME to stream, inspect and report.",
}


class ModelEncoder(Encoder):
    def document(self, value: Any) -> dict[str, Any]:
        return {**super().document(value), "format_version": FORMAT_VERSION}

    def other(self, value: Any, name: str) -> Node:
        if name == "wrapped":
            return {"wrapped": type(value).__name__}
        if _is_ours(value):
            parameters = self.named(value.get_params(deep=False))
            return {"estimator": type(value).__name__, "parameters": parameters}
        if callable(value) and name in ("kernel", "function"):
            return {"callable": getattr(value, "__name__", type(value).__name__)}
        if name == "landmarks":  # A frame, or a lazy array.
            return self.node(np.asarray(value), name)
        if name == "random_state":  # A generator; the seed that it gave is in the state.
            return None
        return super().other(value, name)


class ModelDecoder(Decoder):
    """The `kernel` and the `model` are put in their places. `used` says which had one.

    With `stand_ins`, those are built in place of the estimators that have one.
    """

    def __init__(
        self,
        arrays: Sequence[Array],
        kernel: Any,
        model: Any = None,
        stand_ins: bool = False,
    ) -> None:
        super().__init__(arrays)
        self._stand_ins = STAND_INS if stand_ins else {}
        self._given = {"callable": kernel if callable(kernel) else None, "wrapped": model}
        self.used = set[str]()
        self._is_earlier = False

    def document(self, document: dict[str, Any]) -> Any:
        version = document.get("format_version", 1)
        if version == FORMAT_VERSION:
            return super().document(document)
        from dkalign.store.migrations import to_format_2, to_format_3

        self._is_earlier = True
        root = super().document(document)
        if version == 1:
            to_format_2.migrate(root)
        to_format_3.migrate(root, digest_of_numbers(document, self._arrays))
        self._is_earlier = False
        return self._built(root, {})

    def record(self, tag: str, values: dict[str, Any]) -> Any:
        if self._is_earlier:
            return Entry(tag, **values)
        if tag in self._stand_ins:
            return self._stand_ins[tag](**values)
        return _class(tag)(**values) if tag in _ESTIMATORS else super().record(tag, values)

    def _built(self, value: Any, built: dict[int, Any]) -> Any:
        """Today's objects from migrated entries, each once."""
        from dkalign.pipeline.completing import completed

        if isinstance(value, Entry):
            if id(value) not in built:
                found = self.record(value._tag, self._built(fields_of(value), built))
                built[id(value)] = completed(found) if isinstance(found, Model) else found
            return built[id(value)]
        if isinstance(value, dict):
            return {key: self._built(each, built) for key, each in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._built(each, built) for each in value)
        return value

    def other(self, node: Node) -> Any:
        match node:
            case {"estimator": name, "parameters": parameters} if name in _ESTIMATORS:
                return self.record(name, self.named(parameters))
            case {"callable": name} | {"wrapped": name}:
                (kind,) = node
                if self._given[kind] is None:
                    raise InputError(_GIVEN_AGAIN[kind].format(name))
                self.used.add(kind)
                return self._given[kind]
        return super().other(node)


def digest(arrays: Sequence[Array]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(array.dtype.str.encode())
        total.update(array.data)
    return total.hexdigest()


def _is_ours(value: Any) -> bool:
    name = type(value).__name__
    return isinstance(value, StandIn) or (name in _ESTIMATORS and type(value) is _class(name))


def _class(name: str) -> Any:
    return getattr(import_module(f"dkalign{_ESTIMATORS[name]}"), name)


def description(estimator: Any) -> dict[str, Any]:
    """The class, parameters and classes as JSON for people and other programs to read."""
    classes = getattr(estimator, "classes_", None)
    return {
        **_readable(estimator),
        "classes": None if classes is None else _readable(list(classes)),
    }


def _readable(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if _is_ours(value):
        parameters = _readable(value.get_params(deep=False))
        return {"estimator": type(value).__name__, "parameters": parameters}
    if isinstance(value, dict):
        return {str(key): _readable(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and len(value) < 2**16:
        return [_readable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, bool | int | str | None) else f"<{type(value).__name__}>"
