"""A document and its arrays as one checksummed Zarr group."""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BytesCodec, Crc32cCodec
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from dkalign.linalg.arrays import Array
from dkalign.storage.locations import is_url

_CHUNK_BYTES = 16 * 2**20
# Each Zarr array costs milliseconds, or several requests, so small arrays share one by dtype.
_SHARED_BYTES = 2**20
_DOCUMENT = "document"


def write_bundle(location: str, document: dict[str, Any], arrays: list[Array]) -> None:
    """Write a new group. The caller makes it visible once it is whole."""
    members: dict[str, list[Array]] = defaultdict(list)
    places = []
    for number, array in enumerate(arrays):
        name = array.dtype.name if array.nbytes < _SHARED_BYTES else f"array-{number}"
        places.append([name, sum(map(len, members[name])), len(array)])
        members[name].append(array)
    text = json.dumps({**document, "arrays": places}, allow_nan=False)
    members[_DOCUMENT] = [np.frombuffer(text.encode(), np.uint8)]

    group = zarr.create_group(_store(location, read_only=False), zarr_format=3)
    for name, parts in members.items():
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        group.create_array(
            name,
            shape=values.shape,
            dtype=values.dtype,
            chunks=(_chunk_length(values),),
            compressors=Crc32cCodec(),
            config={"write_empty_chunks": True},
        )[:] = values


def read_bundle(location: str) -> tuple[dict[str, Any], list[Array]]:
    """Read a group back. A missing or damaged part raises; nothing reads as a fill value."""
    store = _NoMissingChunks(_store(location, read_only=True))
    document = json.loads(_read_member(store, _DOCUMENT).tobytes())
    places = document.pop("arrays")
    members = {name: _read_member(store, name) for name in {place[0] for place in places}}
    arrays = []
    for name, start, length in places:
        array = members[name][start : start + length]
        if len(array) != length:
            raise ValueError(f"{name} is too short")
        arrays.append(array if length == len(members[name]) else array.copy())
    return document, arrays


class _Missing(ValueError):
    pass


class _NoMissingChunks(WrapperStore[Any]):
    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await super().get(key, prototype, byte_range)
        if value is None:
            raise _Missing(f"{key} is missing")
        return value


def _store(location: str, read_only: bool) -> Any:
    if is_url(location):
        return FsspecStore.from_url(location, read_only=read_only)
    return LocalStore(location, read_only=read_only)


def _chunk_length(values: Array) -> int:
    """Equal chunks, because Zarr pads the last one to full size."""
    count = max(-(-values.nbytes // _CHUNK_BYTES), 1)
    return max(-(-len(values) // count), 1)


def _read_member(store: Any, name: str) -> Array:
    array = zarr.open_array(store, path=name, mode="r", zarr_format=3)
    codecs = [type(codec) for codec in getattr(array.metadata, "codecs", ())]
    if codecs != [BytesCodec, Crc32cCodec] or array.ndim != 1:
        raise ValueError(f"{name} is not a plain checksummed array")
    if array.chunks[0] * array.dtype.itemsize > 2 * _CHUNK_BYTES or array.nchunks > 2**16:
        raise ValueError(f"{name} declares an impossible size")
    try:
        return np.asarray(array[:])
    except _Missing:
        raise
    except ValueError as error:
        raise ValueError(f"a chunk of {name} fails its checksum") from error
