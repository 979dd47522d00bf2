"""What a word is, and which column it is hashed to.

A word is a run of two or more letters, digits or underscores, as in scikit-learn, after Unicode
compatibility and case folding. Combining marks count as letters, and scripts that are written
without spaces give overlapping pairs of characters. Saved models depend on these rules and on the
hash: changing either needs a new encoding record.
"""

from __future__ import annotations

import re
import string
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.linalg.arrays import Array

_BITS = 20
HASHED_COLUMNS = 2**_BITS

_HASHED_BYTES = 64
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)

_WORD_BYTES = (string.ascii_letters + string.digits + "_").encode()
FOLD_ASCII = bytes(
    byte if byte >= 128 else ord(chr(byte).lower()) if byte in _WORD_BYTES else ord(" ")
    for byte in range(256)
)
# Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]+)"
)


def words_of(token: str) -> list[str]:
    if token.isascii():
        return [w for w in token.encode().translate(FOLD_ASCII).decode().split() if len(w) > 1]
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
