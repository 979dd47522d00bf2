"""svmlight and LIBSVM files. Index i is column i, so files counted from 1 leave column 0 empty."""

from __future__ import annotations

import io
import re
from bisect import bisect_left

import numpy as np
import scipy.sparse as sp

from dkalign.errors import InputError
from dkalign.io.formats.limits import MAX_SPARSE_COLUMNS
from dkalign.io.formats.text.lines import Lines
from dkalign.linalg.arrays import Array

_LINE = re.compile(rb"[-+.\de]+([ \t]+(qid|\d+):[-+.\de]+)+\s*(#.*)?", re.IGNORECASE)


def looks_like_svmlight(head: bytes) -> bool:
    lines = (line.strip() for line in head.splitlines())
    first = next((line for line in lines if b":" in line and not line.startswith(b"#")), b"")
    return _LINE.fullmatch(first) is not None


def read_svmlight(lines: Lines, notes: set[str]) -> tuple[sp.csr_array, Array]:
    data = lines.read(notes)
    if not isinstance(result := _load(data), str):
        return result
    ends = [0, *(match.end() for match in re.finditer(rb"\n|\Z", data))]
    faulty = bisect_left(ends, True, key=lambda end: isinstance(_load(data[:end]), str))
    raise InputError(
        f"{lines.place(data, ends[faulty - 1])}: {result}. Each line must read 'label index:value "
        "index:value ...', with rising indices; the file may be truncated."
    )


def _load(data: bytes) -> tuple[sp.csr_array, Array] | str:
    """The rows and labels, or what is wrong with them."""
    from sklearn.datasets import load_svmlight_file

    try:
        rows, labels = load_svmlight_file(io.BytesIO(data), zero_based=True)
    except (ValueError, OverflowError) as error:
        return str(error).rstrip(".")[:100]
    if rows.shape[1] > MAX_SPARSE_COLUMNS:
        return f"an index is past the limit of {MAX_SPARSE_COLUMNS:,} columns"
    arrays = (rows.data, rows.indices.astype(np.int32), rows.indptr.astype(np.int32))
    return sp.csr_array(arrays, shape=rows.shape), labels
