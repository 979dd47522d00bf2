"""Documents as hashed word counts, and counts as TF-IDF rows.

A word is a run of two or more letters, digits or underscores, as in scikit-learn, after Unicode
compatibility and case folding. Combining marks count as letters, and scripts that are written
without spaces give overlapping pairs of characters. Saved models depend on these rules and on the
hash: changing either needs a new encoding record.
"""

from __future__ import annotations

import re
import string
import unicodedata
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from dkalign.linalg.arrays import Array, unit_rows, with_values

_BITS = 20
HASHED_COLUMNS = 2**_BITS

_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode()
_FOLD_ASCII = bytes(
    byte if byte >= 128 else ord(chr(byte).lower()) if byte in _WORD_BYTES else ord(" ")
    for byte in range(256)
)
# Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]+)"
)


def count_words(documents: pa.StringArray) -> sp.csr_array:
    """One row of counts for each document.

    Arrow cuts the text at ASCII spaces and punctuation, so Python sees each distinct token once.
    """
    tokens = pc.ascii_split_whitespace(_ascii_folded(documents))
    coded = pc.dictionary_encode(tokens.values)
    codes = coded.indices.to_numpy()
    rows = np.repeat(np.arange(len(documents)) << _BITS, np.diff(tokens.offsets.to_numpy()))
    columns, compound = _token_columns(coded.dictionary)
    found = columns.take(codes)
    keys = (rows | found)[found >= 0]
    if compound is not None:
        other = np.flatnonzero(found < 0)
        words = compound[codes[other]]
        keys = np.concatenate([keys, np.repeat(rows[other], np.diff(words.indptr)) | words.indices])
    return _counted(keys, len(documents))


def words_of(token: str) -> list[str]:
    folded = unicodedata.normalize("NFKC", token).casefold()
    if not folded.isalnum():
        folded = "".join(char if _is_letter(char) else " " for char in folded)
    words = []
    for index, run in enumerate(_UNSPACED.split(folded)):
        if index % 2:
            words += [run[start : start + 2] for start in range(max(len(run) - 1, 1))]
        else:
            words += [word for word in run.split() if len(word) > 1]
    return words


def columns_of(words: Sequence[bytes]) -> Array:
    """CRC-32, spread by a Fibonacci multiplication because its own bits are linear."""
    hashes = np.fromiter(map(zlib.crc32, words), np.uint32, len(words))
    return (hashes * np.uint32(0x9E3779B1) >> (32 - _BITS)).astype(np.int32)


def inverse_frequencies(documents_with_word: Array, n_documents: int) -> Array:
    """ln((1 + n) / (1 + df)) + 1, as in scikit-learn."""
    return (np.log((1 + n_documents) / (1.0 + documents_with_word)) + 1).astype(np.float32)


def tf_idf(idf: Array, counts: sp.csr_array) -> sp.csr_array:
    weights = idf.take(counts.indices)
    weights *= counts.data
    return unit_rows(with_values(counts, weights))


def _ascii_folded(documents: pa.StringArray) -> pa.StringArray:
    _, offsets, data = documents.buffers()
    folded = pa.py_buffer(bytes(data or b"").translate(_FOLD_ASCII))
    return pa.StringArray.from_buffers(len(documents), offsets, folded, offset=documents.offset)


def _token_columns(tokens: pa.StringArray) -> tuple[Array, Any]:
    """Each token's column, or -1; and a CSR pattern of the words in tokens that are not ASCII."""
    columns = columns_of(tokens.cast(pa.binary()).to_pylist())
    foreign = ~pc.string_is_ascii(tokens).to_numpy(zero_copy_only=False)
    columns[foreign | (pc.binary_length(tokens).to_numpy() < 2)] = -1
    if not foreign.any():
        return columns, None
    words = [words_of(token) for token in tokens.filter(foreign).to_pylist()]
    lengths = np.zeros(len(tokens) + 1, int)
    lengths[1:][foreign] = list(map(len, words))
    indices = columns_of([word.encode() for each in words for word in each])
    pattern = (np.ones(len(indices), bool), indices, np.cumsum(lengths))
    return columns, sp.csr_array(pattern, shape=(len(tokens), HASHED_COLUMNS))


def _counted(keys: Array, n_rows: int) -> sp.csr_array:
    """Count keys of the form `row << _BITS | column`."""
    keys.sort()
    is_first = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:-1])
    starts = np.flatnonzero(is_first)
    distinct = keys.take(starts[:-1])
    indptr = np.searchsorted(distinct, np.arange(n_rows + 1) << _BITS).astype(np.int32)
    indices = distinct.astype(np.int32) & (HASHED_COLUMNS - 1)
    counts = np.diff(starts).astype(np.float32)
    return sp.csr_array((counts, indices, indptr), shape=(n_rows, HASHED_COLUMNS))


def _is_letter(char: str) -> bool:
    return char.isalnum() or char == "_" or unicodedata.category(char)[0] == "M"
