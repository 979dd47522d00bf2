"""Open HDF5 so that damage ends in an error.

HDF5 keeps text in heaps. At an entry of no size, as a zeroed sector gives, it loops for ever, and
Python cannot even be interrupted meanwhile. So each heap is checked on its way to the library.
"""

import os
import struct
from typing import IO, Any

_HEAP = b"GCOL\x01"
_HEADER = struct.Struct("<H6xQ")  # An entry's number and size. The heap's own has the same form.


def open_hdf5(stream: IO[bytes], mode: str = "r") -> Any:
    import h5py

    return h5py.File(_CheckedStream(stream), mode)


class _CheckedStream:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer)
        if count >= _HEADER.size and bytes(buffer[: len(_HEAP)]) == _HEAP:
            end, size = self._stream.tell(), _HEADER.unpack_from(buffer)[1]
            heap = bytes(buffer[:count])
            if size > count:  # HDF5 asks for the rest once it has seen the size.
                left = self._stream.seek(0, os.SEEK_END) - end
                self._stream.seek(end)
                heap += self._stream.read(min(size - count, left))
                self._stream.seek(end)
            _check_heap(heap[:size])
        return int(count)


def _check_heap(heap: bytes) -> None:
    at = _HEADER.size
    while at + _HEADER.size <= len(heap):
        number, size = _HEADER.unpack_from(heap, at)
        step = _HEADER.size + -(-size // 8) * 8 if number else size  # Entry 0 is the free space.
        if not _HEADER.size <= step <= len(heap) - at:
            raise OSError("a heap of its text is broken")
        at += step
