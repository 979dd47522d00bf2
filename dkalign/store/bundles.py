"""A document and its arrays as one checksummed Zarr group."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from functools import partial
from typing import Any

import google_crc32c
import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.storage.locations import filesystem, is_url
from dkalign.threads import for_each

_CHUNK_BYTES = 16 * 2**20
# Each Zarr array costs milliseconds, or several requests, so small arrays share one by dtype.
_SHARED_BYTES = 2**20
_DOCUMENT = "document"


def write_bundle(location: str, document: dict[str, Any], arrays: list[Array]) -> None:
    """Write a new group. The caller makes it visible once it is whole."""
    import zarr
    from zarr.codecs import Crc32cCodec
    from zarr.storage import FsspecStore, LocalStore

    members: dict[str, list[Array]] = defaultdict(list)
    places = []
    for number, array in enumerate(arrays):
        name = array.dtype.name if array.nbytes < _SHARED_BYTES else f"array-{number}"
        places.append([name, sum(map(len, members[name])), len(array)])
        members[name].append(array)
    text = json.dumps({**document, "arrays": places}, allow_nan=False)
    members[_DOCUMENT] = [np.frombuffer(text.encode(), np.uint8)]

    store = FsspecStore.from_url(location) if is_url(location) else LocalStore(location)
    group = zarr.create_group(store, zarr_format=3)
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
    read = partial(_read_member, *filesystem(location))
    document = json.loads(read(_DOCUMENT).tobytes())
    places = document.pop("arrays")
    names = list({place[0] for place in places})
    members = dict(zip(names, for_each(read, names), strict=True))
    arrays = []
    for name, start, length in places:
        array = members[name][start : start + length]
        if len(array) != length:
            raise ValueError(f"{name} is too short")
        arrays.append(array if length == len(members[name]) else array.copy())
    return document, arrays


def _chunk_length(values: Array) -> int:
    """Equal chunks, because Zarr pads the last one to full size."""
    count = max(-(-values.nbytes // _CHUNK_BYTES), 1)
    return max(-(-len(values) // count), 1)


def _read_member(system: Any, root: str, name: str) -> Array:
    """Not by Zarr, which reads a missing chunk as zeros and is slow to import."""

    def contents(key: str) -> bytes:
        try:
            return bytes(system.cat_file(f"{root}/{name}/{key}"))
        except FileNotFoundError:
            raise ValueError(f"{name}/{key} is missing") from None

    if not re.fullmatch(r"[\w-]+", name):
        raise ValueError(f"{name!r} is no member's name")
    about = json.loads(contents("zarr.json"))
    (length,), (size,) = about["shape"], about["chunk_grid"]["configuration"]["chunk_shape"]
    order = about["codecs"][0].get("configuration", {}).get("endian", "little")
    dtype = np.dtype(about["data_type"]).newbyteorder(order)
    if [each["name"] for each in about["codecs"]] != ["bytes", "crc32c"] or dtype.hasobject:
        raise ValueError(f"{name} is not a plain checksummed array")
    if not 0 < size * dtype.itemsize <= 2 * _CHUNK_BYTES or length > size * 2**16:
        raise ValueError(f"{name} declares an impossible size")
    values = np.empty(length, dtype.newbyteorder("="))
    for start in range(0, length, size):
        chunk = contents(f"c/{start // size}")
        if google_crc32c.value(chunk[:-4]).to_bytes(4, "little") != chunk[-4:]:
            raise ValueError(f"a chunk of {name} fails its checksum")
        values[start : start + size] = np.frombuffer(chunk, dtype, size)[: length - start]
    return values
