"""Turn a sparse matrix that is stored by columns into rows, never holding the whole of a large one.

Rows taken straight from such a file would cost a read of all of it for each block.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.plan import Plan
from dkalign.blocks.scratch import Scratch, TemporaryFolder
from dkalign.formats.arrays.stored import Stored
from dkalign.linalg.arrays import Block, spans, stack
from dkalign.storage.workspace import Workspace

_PIECES_A_TASK = 8  # Each band reads from every slab, so both should be few.
_COPIES = 6


def by_rows(matrix: Stored, scratch: Scratch) -> Stored:
    """Tasks keep slabs of columns as rows, and then join the slabs into bands of whole rows."""
    if not matrix.turned:
        return matrix
    (height, width), columns = matrix.shape, matrix.source
    space = Workspace.for_size(matrix.size, scratch)
    if space.folder is None or not height:
        return matrix._replace(source=sp.csr_array(columns[0:width].T), turned=False)
    share = min(_PIECES_A_TASK * space.piece_bytes, Plan.current().task_bytes // _COPIES)
    count, ends = -(-matrix.size // share), columns.indptr[0 : width + 1]
    cuts = np.searchsorted(ends, np.linspace(0, ends[-1], count, endpoint=False))
    parts = [slice(*pair) for pair in pairwise(np.unique([*cuts, width]).tolist())]
    slabs = space.map("turning columns", partial(_slab, columns, space.folder), parts)
    size = -(-height // count)
    bands = space.map("joining rows", partial(_band, slabs, space.folder), [*spans(height, size)])
    return matrix._replace(source=_Bands(tuple(bands), (size,)), turned=False)


def _slab(columns: Any, folder: TemporaryFolder, part: slice) -> Any:
    return folder.keep(sp.csr_array(columns[part].T))


def _band(slabs: list[Any], folder: TemporaryFolder, rows: slice) -> Any:
    return folder.keep(sp.hstack([slab[rows] for slab in slabs], format="csr"))


@dataclass(frozen=True)
class _Bands:
    bands: tuple[Any, ...]
    chunks: tuple[int]

    def __getitem__(self, rows: slice) -> Block:
        (size,), parts = self.chunks, []
        for first in range(rows.start - rows.start % size, rows.stop, size):
            within = slice(max(rows.start - first, 0), min(rows.stop - first, size))
            parts.append(self.bands[first // size][within])
        return stack(parts)
