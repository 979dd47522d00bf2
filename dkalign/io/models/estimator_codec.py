"""The codec, extended to dkalign's own estimators and to the place of a callable kernel."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import dkalign
from dkalign.alignment.core.model import Model
from dkalign.errors import InputError
from dkalign.io.models.codec import Decoder, Encoder, Node
from dkalign.linalg.arrays import Array

FORMAT_VERSION = 2
_ESTIMATORS = ("AlignedClassifier", "AlignedRegressor", "CORAL", "GMCV", "KOT", "KWC")


class ModelEncoder(Encoder):
    def document(self, value: Any) -> dict[str, Any]:
        return {**super().document(value), "format_version": FORMAT_VERSION}

    def other(self, value: Any, name: str) -> Node:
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
    def __init__(self, arrays: Sequence[Array], kernel: Any) -> None:
        super().__init__(arrays)
        self._kernel, self.needs_kernel = kernel, False
        self._format_1: dict[str, Any] | None = None

    def document(self, document: dict[str, Any]) -> Any:
        self._format_1 = None if "format_version" in document else document
        return super().document(document)

    def record(self, tag: str, values: dict[str, Any]) -> Any:
        if self._format_1 is None:
            return super().record(tag, values)
        from dkalign.io.models import format1

        if tag == "model":
            arrays = format1.arrays_under(self._format_1, len(self._objects))
            values["origin"] = digest([self._arrays[number] for number in arrays])
        return format1.translated(tag, values) or super().record(tag, values)

    def other(self, node: Node) -> Any:
        match node:
            case {"estimator": name, "parameters": parameters} if name in _ESTIMATORS:
                return getattr(dkalign, name)(**self.named(parameters))
            case {"callable": name} if not callable(self._kernel):
                raise InputError(
                    f"it was fitted with the callable kernel `{name}`, which a file cannot hold. "
                    f"Pass it again, from Python: dkalign.load(path, kernel={name})."
                )
            case {"callable": _}:
                self.needs_kernel = True
                return self._kernel
        return super().other(node)


def digest(arrays: Sequence[Array]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(array.dtype.str.encode())
        total.update(array.data)
    return total.hexdigest()


def identity(model: Model) -> str:
    """The same for a model in memory, for one fitted again alike, and for its saved copy."""
    encoder = _NumbersOnly()
    encoder.document(model)
    return model.origin or digest(encoder.arrays)


class _NumbersOnly(ModelEncoder):
    """Without the bookkeeping of domains, which models of format 1 lacked."""

    def named(self, values: dict[str, Any]) -> dict[str, Node]:
        return super().named({k: v for k, v in values.items() if k not in ("roster", "domains")})


def _is_ours(value: Any) -> bool:
    name = type(value).__name__
    return name in _ESTIMATORS and type(value) is getattr(dkalign, name)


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
