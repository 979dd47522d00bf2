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
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from dkalign.linalg.arrays import Array, row_sums, with_values

_BITS = 20
HASHED_COLUMNS = 2**_BITS

# A run of documents is hashed within the processor's cache, and its keys fit 32 bits.
_RUN_BYTES = 2**16
_RUN_ROWS = 2 ** (32 - _BITS) - 1
_HASHED_BYTES = 64
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)

_NOTHING, _SPACE = pa.array(["", " "], pa.string())
_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode()
FOLD_ASCII = bytes(
    byte if byte >= 128 else ord(chr(byte).lower()) if byte in _WORD_BYTES else ord(" ")
    for byte in range(256)
)
# Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]+)"
)


def count_words(documents: pa.StringArray) -> sp.csr_array:
    """One row of counts for each document, with no Python object made for a word."""
    spaced = pc.binary_join_element_wise(_NOTHING, unicode_folded(documents), _SPACE)
    ends = np.cumsum(pc.binary_length(spaced).to_numpy(), dtype=np.int64)
    offsets, text = np.concatenate([[0], ends]), memoryview(spaced.buffers()[2] or b"")
    cuts = np.searchsorted(offsets, np.arange(0, offsets[-1], _RUN_BYTES))
    bounds = np.union1d(cuts, [*range(0, len(ends), _RUN_ROWS), len(ends)]).astype(int)
    runs = [
        _count_run(bytes(text[offsets[first] : offsets[last]]), offsets[first : last + 1])
        for first, last in pairwise(bounds if len(ends) else (0, 0))
    ]
    counts, columns, lengths = map(np.concatenate, zip(*runs, strict=True))
    indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return sp.csr_array((counts, columns, indptr), shape=(len(ends), HASHED_COLUMNS))


def count_ascii_words(document: str) -> sp.csr_array:
    """`count_words` of one ASCII document, without the fixed cost of Arrow's calls."""
    counts, columns, _ = _count_run(f" {document}".encode(), np.array([0, len(document) + 1]))
    indptr = np.array([0, len(counts)], np.int32)
    return sp.csr_array((counts, columns, indptr), shape=(1, HASHED_COLUMNS))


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


def inverse_frequencies(documents_with_word: Array, n_documents: int) -> Array:
    """ln((1 + n) / (1 + df)) + 1, as in scikit-learn."""
    return (np.log((1 + n_documents) / (1.0 + documents_with_word)) + 1).astype(np.float32)


def tf_idf(idf: Array, counts: sp.csr_array) -> sp.csr_array:
    weights = idf.take(counts.indices)
    weights *= counts.data
    norms = np.sqrt(row_sums(counts, np.square(weights, dtype=np.float64)))
    weights *= np.repeat((1 / np.where(norms > 0, norms, 1)).astype("f4"), np.diff(counts.indptr))
    return with_values(counts, weights)


def unicode_folded(documents: pa.StringArray) -> pa.StringArray:
    """Rewrite documents that are not ASCII as their words. Python sees each distinct token once."""
    foreign = pc.invert(pc.string_is_ascii(documents))
    if not foreign.true_count:
        return documents
    tokens = pc.ascii_split_whitespace(documents.filter(foreign))
    coded = pc.dictionary_encode(tokens.values)
    chosen = pc.invert(pc.string_is_ascii(coded.dictionary))
    words = [" ".join(words_of(token)) for token in coded.dictionary.filter(chosen).to_pylist()]
    folded = pc.replace_with_mask(coded.dictionary, chosen, pa.array(words, pa.string()))
    rewritten = pa.ListArray.from_arrays(tokens.offsets, folded.take(coded.indices))
    return pc.replace_with_mask(documents, foreign, pc.binary_join(rewritten, " "))


def _count_run(text: bytes, offsets: Array) -> tuple[Array, Array, Array]:
    """Counts, columns and row lengths of documents that each begin with a space."""
    folded = text.translate(FOLD_ASCII) + b" " * 8
    in_word = np.frombuffer(folded, np.uint8) != ord(" ")
    edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
    starts, lengths = edges[0::2], edges[1::2] - edges[0::2]
    rows = np.arange(len(offsets), dtype=np.uint32) << _BITS
    keys = np.repeat(rows[:-1], np.diff(np.searchsorted(starts, offsets - offsets[0])))
    keys |= word_columns(folded, starts, lengths)
    keys, counts = np.unique(keys[lengths > 1], return_counts=True)
    columns = (keys & (HASHED_COLUMNS - 1)).view(np.int32)
    return counts.astype(np.float32), columns, np.diff(np.searchsorted(keys, rows))


def word_columns(text: bytes, starts: Array, lengths: Array) -> Array:
    """Hash each word's first `_HASHED_BYTES`, eight at a time, by multiplying and folding."""
    eights = np.ndarray(len(text) - 7, "<u8", text, strides=1)

    def mixed(hashes: Array | int, starts: Array, lengths: Array) -> Array:
        product = (eights[starts] & _FIRST_BYTES.take(lengths, mode="clip") ^ hashes) * _MULTIPLIER
        return product ^ (product >> 32)

    hashes, longer = mixed(0, starts, lengths), np.flatnonzero(lengths > 8)
    for done in range(8, _HASHED_BYTES, 8):
        if not len(longer):
            break
        hashes[longer] = mixed(hashes[longer], starts[longer] + done, lengths[longer] - done)
        longer = longer[lengths[longer] > done + 8]
    return (hashes * _MULTIPLIER >> (64 - _BITS)).astype(np.uint32)


def _is_letter(char: str) -> bool:
    return char.isalnum() or char == "_" or unicodedata.category(char)[0] == "M"
