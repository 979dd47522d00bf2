"""svmlight and LIBSVM files. Index i is column i, so files counted from 1 leave column 0 empty."""

import io
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from dkalign.errors import InputError
from dkalign.formats.batches import Cells, Piece, Reading, Request
from dkalign.formats.discovery import Listing
from dkalign.formats.limits import MAX_SPARSE_COLUMNS
from dkalign.formats.text.lines import Lines, lines_of
from dkalign.storage.workspace import Workspace


def pieces(listing: Listing, reading: Reading, space: Workspace) -> list[Piece]:
    files = lines_of(listing.files, reading, space)
    cuts = (cut for lines in files for cut in lines.cut(space.piece_bytes))
    return [Piece(cut.size, partial(_read, cut)) for cut in cuts]


def _read(lines: Lines, request: Request) -> Iterator[Cells]:
    data = lines.read(request.notes)
    if isinstance(result := _load(data, lines.file.name), str):
        ends = [0, *(match.end() for match in re.finditer(rb"\n|\Z", data))]
        faulty = bisect_left(ends, True, key=lambda end: isinstance(_load(data[:end], ""), str))
        raise InputError(
            f"{lines.place(data[: ends[faulty - 1]])}: {result}. Each line must read 'label "
            "index:value index:value ...', with rising indices; the file may be truncated."
        )
    yield result


def _load(data: bytes, name: str) -> Cells | str:
    """The rows and labels, or what is wrong with them."""
    try:
        rows, labels = load_svmlight_file(io.BytesIO(data), zero_based=True)
    except (ValueError, OverflowError) as error:
        return str(error).rstrip(".")[:100]
    if rows.shape[1] > MAX_SPARSE_COLUMNS:
        return f"an index is past the limit of {MAX_SPARSE_COLUMNS:,} columns"
    arrays = (rows.data, rows.indices.astype(np.int32), rows.indptr.astype(np.int32))
    return Cells(pa.table({"label": labels}), name, matrix=sp.csr_array(arrays, shape=rows.shape))
