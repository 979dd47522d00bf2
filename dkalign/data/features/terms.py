"""Documents as hashed counts of words, word pairs and character grams, and counts as features.

Words are those of `words.py`, and a pair is two of them in a row. A gram is three to five
characters of a run between spaces, with its punctuation and one space on either side, as in
scikit-learn's "char_wb". Saved models depend on these rules and on the hashes: changing either
needs a new featurizer record.
"""

from __future__ import annotations

import unicodedata
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from dkalign.data.features.words import (
    FOLD_ASCII,
    HASHED_COLUMNS,
    unicode_folded,
    word_columns,
)
from dkalign.linalg.arrays import Array, row_sums, with_values

_BITS, _PAIR_BITS, _GRAM_BITS = 22, 20, 19
FIRST_GRAM = HASHED_COLUMNS + 2**_PAIR_BITS
TERM_COLUMNS = FIRST_GRAM + 2**_GRAM_BITS
"""Words, pairs and grams each have their own columns, so that rare pairs do not blur the words."""
WIDTHS = {"words": HASHED_COLUMNS, "pairs": FIRST_GRAM, "grams": TERM_COLUMNS}
"""Of rows that hold the terms of this kind and of those before it."""

# A run of documents is hashed within the processor's cache, and its keys fit 32 bits.
_RUN_BYTES = (2**17, 2**15)  # Without grams, and with them.
_RUN_ROWS = 2 ** (32 - _BITS) - 1
_MULTIPLIER = np.uint32(0x9E3779B1)
_MOST = np.iinfo(np.uint16).max
_LOGARITHMS = np.append(0, 1 + np.log(np.arange(1, _MOST + 1))).astype(np.float32)
_NOTHING, _SPACE = pa.array(["", " "], pa.string())
_TYPESET = {"'": "[\u2018\u2019]", '"': "[\u201c-\u201e]", "-": "[\u2010-\u2015]"}
_Run = tuple[bytes, Array]  # Some documents, each after a space, and the offsets between them.
_LOWER_ASCII = bytes(
    byte if byte >= 128 else ord(" ") if chr(byte).isspace() else ord(chr(byte).lower())
    for byte in range(256)
)


def count_terms(documents: pa.StringArray, width: int = TERM_COLUMNS) -> sp.csr_array:
    """One row of counts for each document, with no Python object made for a term."""
    words, word_ends = _spaced(unicode_folded(documents))
    text, ends = _spaced(_case_folded(documents)) if width > FIRST_GRAM else (words, word_ends)
    cuts = np.searchsorted(ends, np.arange(0, ends[-1], _RUN_BYTES[width > FIRST_GRAM]))
    bounds = np.union1d(cuts, [*range(0, len(documents), _RUN_ROWS), len(documents)]).astype(int)
    runs = [
        _counted(_run(words, word_ends[a : b + 1]), _run(text, ends[a : b + 1]), width)
        for a, b in pairwise(bounds if len(documents) else (0, 0))
    ]
    counts, columns, lengths = map(np.concatenate, zip(*runs, strict=True))
    indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return sp.csr_array((counts, columns, indptr), shape=(len(documents), width))


def count_ascii_terms(document: str, width: int = TERM_COLUMNS) -> sp.csr_array:
    """`count_terms` of one ASCII document, without the fixed cost of Arrow's calls."""
    run = f" {document}".encode(), np.array([0, len(document) + 1])
    counts, columns, _ = _counted(run, run, width)
    indptr = np.array([0, len(counts)], np.int32)
    return sp.csr_array((counts, columns, indptr), shape=(1, width))


def documents_with_terms(counts: sp.csr_array) -> Array:
    """How many rows have each column. `bincount` would copy the indices at twice their size."""
    totals = np.zeros(counts.shape[1], np.uint32)
    np.add.at(totals, counts.indices, np.uint32(1))
    return totals


def inverse_frequencies(documents_with_word: Array, n_documents: int) -> Array:
    """ln((1 + n) / (1 + df)) + 1, as in scikit-learn."""
    return (np.log((1 + n_documents) / (1.0 + documents_with_word)) + 1).astype(np.float32)


def tf_idf(idf: Array, counts: sp.csr_array) -> sp.csr_array:
    """count x weight, in rows of length one."""
    return _of_length_one(counts, idf.take(counts.indices) * counts.data)


def term_weights(documents_with_term: Array, n_documents: int) -> Array:
    """Inverse document frequencies, the same for every term of up to two documents.

    A rare term then weighs as much in a new document as in one that was counted. To drop it would
    make new documents differ from the fitted ones, which looks like drift.
    """
    weights = np.full(len(documents_with_term), inverse_frequencies(np.array(2), n_documents))
    common = np.flatnonzero(documents_with_term > 2)
    weights[common] = inverse_frequencies(documents_with_term[common], n_documents)
    return weights


def weigh_terms(weights: Array, counts: sp.csr_array) -> sp.csr_array:
    """(1 + ln count) x weight, in rows of length one, of which the grams make up half."""
    values = weights.take(counts.indices)
    whole = counts.data if counts.dtype.kind == "u" else counts.data.astype(np.intp)
    values *= _LOGARITHMS.take(whole, mode="clip")
    if counts.shape[1] <= FIRST_GRAM or not counts.nnz:
        return _of_length_one(counts, values)
    features = with_values(counts, values)
    # Columns are sorted, so a row is a stretch of words and pairs, then a stretch of grams.
    is_gram = features.indices >= FIRST_GRAM
    begins = np.append(False, is_gram[1:] != is_gram[:-1])
    begins[features.indptr[features.indptr < features.nnz]] = True
    starts = np.flatnonzero(begins)
    rows = np.searchsorted(features.indptr, starts, side="right")
    squares = np.add.reduceat(np.square(features.data), starts) * np.bincount(rows)[rows]
    features.data /= np.repeat(np.sqrt(squares), np.diff(starts, append=features.nnz))
    return features


def _of_length_one(counts: sp.csr_array, values: Array) -> sp.csr_array:
    norms = np.sqrt(row_sums(counts, np.square(values, dtype=np.float64)))
    values *= np.repeat((1 / np.where(norms > 0, norms, 1)).astype("f4"), np.diff(counts.indptr))
    return with_values(counts, values)


def _case_folded(documents: pa.StringArray) -> pa.StringArray:
    """Documents that are not ASCII, with one form of each letter, space, quote and dash."""
    foreign = pc.invert(pc.string_is_ascii(documents))
    if not foreign.true_count:
        return documents
    folded = [
        " ".join(unicodedata.normalize("NFKC", document).casefold().split())
        for document in documents.filter(foreign).to_pylist()
    ]
    plain = pa.array(folded, pa.string())
    for typed, typeset in _TYPESET.items():
        plain = pc.replace_substring_regex(plain, typeset, typed)
    return pc.replace_with_mask(documents, foreign, plain)


def _spaced(documents: pa.StringArray) -> tuple[memoryview, Array]:
    """The bytes of all documents, each after a space, and the offsets between them."""
    spaced = pc.binary_join_element_wise(_NOTHING, documents, _SPACE)
    ends = np.cumsum(pc.binary_length(spaced).to_numpy(), dtype=np.int64)
    return memoryview(spaced.buffers()[2] or b""), np.concatenate([[0], ends])


def _run(text: memoryview, offsets: Array) -> _Run:
    return bytes(text[offsets[0] : offsets[-1]]), offsets - offsets[0]


def _row_keys(count: int) -> Array:
    """A key is a row's number above a column's."""
    return np.arange(count, dtype=np.uint32) << _BITS


def _word_keys(text: bytes, offsets: Array, with_pairs: bool) -> list[Array]:
    folded = text.translate(FOLD_ASCII) + b" " * 8
    in_word = np.frombuffer(folded, np.uint8) != ord(" ")
    edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
    starts, lengths = edges[0::2], edges[1::2] - edges[0::2]
    starts, lengths = starts[lengths > 1], lengths[lengths > 1]
    rows = np.repeat(_row_keys(len(offsets) - 1), np.diff(np.searchsorted(starts, offsets)))
    words = word_columns(folded, starts, lengths)
    if not with_pairs:
        return [rows | words]
    pairs = (
        (words[:-1] * _MULTIPLIER ^ words[1:]) * _MULTIPLIER >> 32 - _PAIR_BITS
    ) + HASHED_COLUMNS
    return [rows | words, (rows[1:] | pairs)[rows[1:] == rows[:-1]]]


def _gram_keys(text: bytes, offsets: Array) -> list[Array]:
    folded = text.translate(_LOWER_ASCII) + b" "
    points = np.frombuffer(folded, np.uint8)
    rows = np.repeat(_row_keys(len(offsets) - 1) | FIRST_GRAM, np.diff(offsets))
    if not folded.isascii():
        rows = rows[points[:-1] & 0xC0 != 0x80]  # The first byte of each character.
        points = np.frombuffer(folded.decode().encode("utf-32-le"), "<u4")
    points = points.astype(np.uint32)
    solid, keys = points != ord(" "), []
    hashes = (points[:-1] * _MULTIPLIER ^ points[1:]) * _MULTIPLIER
    unbroken = np.ones(len(hashes), bool)
    for last in (2, 3, 4):  # Each gram is the one before it and a further character.
        hashes = (hashes[:-1] ^ points[last:]) * _MULTIPLIER
        unbroken = unbroken[:-1] & solid[last - 1 : -1]
        keys.append((hashes >> 32 - _GRAM_BITS | rows[: len(hashes)]).compress(unbroken))
    return keys


def _counted(words: _Run, text: _Run, width: int) -> tuple[Array, Array, Array]:
    """Counts, columns and row lengths."""
    found = _word_keys(*words, width > HASHED_COLUMNS)
    found += _gram_keys(*text) if width > FIRST_GRAM else []
    keys, counts = np.unique(np.concatenate(found), return_counts=True)
    lengths = np.diff(np.searchsorted(keys, _row_keys(len(words[1]))))
    columns = (keys & (2**_BITS - 1)).view(np.int32)
    if width == HASHED_COLUMNS:  # These are weighed without a logarithm, so no count is capped.
        return counts.astype(np.float32), columns, lengths
    return np.minimum(counts, _MOST).astype(np.uint16), columns, lengths
