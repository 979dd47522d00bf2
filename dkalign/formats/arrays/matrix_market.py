"""Matrix Market files, through SciPy. A file is read whole."""

import codecs
import re
from typing import IO

import numpy as np
import scipy.io
import scipy.sparse as sp

from dkalign.blocks.plan import Plan
from dkalign.formats.files import File
from dkalign.linalg.arrays import Block
from dkalign.storage.row_sources import refusing_damage
from dkalign.storage.workspace import is_small

_KIND = "a Matrix Market file"
_ENTRY_BYTES = 32  # Coordinates and a double, and then the same entry by rows.
_LONGEST_BANNER = 1024
_WHOLE_IN_FLOAT32 = 2**24


def read_matrix(file: File) -> Block:
    """Whole numbers that fit come as float32. Sparse ones come as coordinates."""
    with file.open() as stream, refusing_damage(file.name, _KIND):
        height, width, entries, _, _, symmetry = scipy.io.mminfo(_Guarded(stream))
    size = _ENTRY_BYTES * entries * (1 if symmetry == "general" else 2) + 8 * max(height, width)
    if not is_small(size):
        Plan.current().require_client(size, file.name, "Use a 10x .h5, or an .h5ad")
    with file.open() as stream, refusing_damage(file.name, _KIND):
        matrix = scipy.io.mmread(guarded := _Guarded(stream), spmatrix=False)
    values = matrix.data if sp.issparse(matrix) else matrix
    if guarded.whole and max(values.max(initial=0), -values.min(initial=0)) <= _WHOLE_IN_FLOAT32:
        if not sp.issparse(matrix):
            return matrix.astype(np.float32)
        matrix.data = values.astype(np.float32)
    return matrix


class _Guarded:
    """A stream without what SciPy's parser cannot bear.

    It ends the process at a zero byte, at an unfinished last line or at a failed seek, and among
    integers it reads R's 1e+05 as 1.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        banner = stream.readline(_LONGEST_BANNER).removeprefix(codecs.BOM_UTF8)
        self.whole = bool(re.search(rb"(?i)integer|pattern", banner))
        self._head = re.sub(rb"(?i)(unsigned-)?integer", b"real", banner)
        self._stream, self._tail = stream, b"\n"

    def read(self, size: int) -> bytes:
        data, self._head = self._head[:size], self._head[size:]
        if not (data := data or self._stream.read(size)):
            data, self._tail = self._tail, b""
        if b"\0" in data:
            raise ValueError("it holds zero bytes")
        return data
