"""Zarr arrays that another process can read safely.

Zarr takes a missing chunk for one of zeros, so it gives zeros, and no error, to a worker that has
another working directory or does not share our disk.
"""

from __future__ import annotations

import io
import json
import pickle
import socket
from typing import Any

import cloudpickle
import numpy as np
import zarr
from distributed import Future
from zarr.storage import LocalStore, StorePath, WrapperStore

from dkalign.errors import InputError


def guarded(array: Any) -> Any:
    """The same array under an absolute path, raising wherever it cannot be seen."""
    store = array.store
    if isinstance(store, _GuardedStore):
        return array
    if type(store) is LocalStore:
        store = LocalStore(store.root.absolute(), read_only=store.read_only)
    document = "zarr.json" if array.metadata.zarr_format == 3 else ".zarray"
    watched = _GuardedStore(store, f"{array.path}/{document}".lstrip("/"), array.shape)
    return zarr.Array(zarr.AsyncArray(array.metadata, StorePath(watched, array.path), array.config))


def with_guards(collection: Any) -> Any:
    """A Dask collection in which every Zarr array is `guarded`, however deep in a task it lies."""
    copy = io.BytesIO()
    pickler = _SettingAside(copy)
    pickler.dump(collection)
    if not any(isinstance(value, zarr.Array) for value in pickler.aside):
        return collection
    copy.seek(0)
    return _PuttingBack(copy, pickler.aside).load()


class _GuardedStore(WrapperStore[Any]):
    """Believes that a chunk is missing only where the array that it belongs to is present."""

    def __init__(self, store: Any, metadata_key: str, shape: tuple[int, ...]) -> None:
        super().__init__(store)
        self._inner, self._metadata_key, self._shape = store, metadata_key, shape

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        chunk = await self._inner.get(key, prototype, byte_range)
        if chunk is None and not self._is_ours(
            await self._inner.get(self._metadata_key, prototype)
        ):
            place = f"{self._inner}/{self._metadata_key}".rpartition("/")[0]
            raise InputError(
                f"A worker on {socket.gethostname()} cannot see the Zarr array at {place}. Keep it "
                "in a folder that every machine mounts at the same path or in an object store, or "
                "pass its contents (array[:]), which are sent to the workers."
            )
        return chunk

    def _is_ours(self, metadata: Any) -> bool:
        """Ours may have grown since it was opened. A smaller one lacks some of our chunks."""
        if metadata is None:
            return False
        shape = json.loads(metadata.to_bytes())["shape"]
        return len(shape) == len(self._shape) and bool(np.greater_equal(shape, self._shape).all())


class _SettingAside(cloudpickle.Pickler):
    """Lists the Zarr arrays that it meets, and what must not be copied."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.aside: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, zarr.Array | np.ndarray | Future):
            return None
        self.aside.append(value)
        return len(self.aside) - 1


class _PuttingBack(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, aside: list[Any]) -> None:
        super().__init__(file)
        self._aside = aside

    def persistent_load(self, index: int) -> Any:
        value = self._aside[index]
        return guarded(value) if isinstance(value, zarr.Array) else value
