"""Cells as numbers, however they are spelled: 1,234.5 and 1.234,5 and (12) and 5% and True."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.errors import option
from dkalign.linalg.arrays import Array, spans

FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_WORDS = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "\\n")
_FAILED_FORMULAS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
MISSING_WORDS = {"", "?", "-", "--", "–", "—", ".", *_WORDS, *_FAILED_FORMULAS}
_CELLS_AT_ONCE = 2**15
_FIRST_CELLS = 200
_DECIMAL = option("decimal")
_NULL = pa.scalar(None, pa.string())
_OTHER_MARK = {".": ",", ",": "."}
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~"))}
_REWRITES = (
    (re.compile(r"^['\s]+|\s*[$€£¥₹]\s*|\s*%$|(?<=\d)[\s'’](?=\d\d\d)"), ""),
    (re.compile(r"[−–]"), "-"),
    (re.compile(r"^\((.*)\)$|^([\d.,]+)-$"), r"-\1\2"),
)
_NUMBER = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}})([{mark}]\d*)?"
        rf"|[{mark}]\d+)([eE][+-]?\d+)?"
    )
    for mark, group in _OTHER_MARK.items()
}


class CellError(Exception):
    """Its arguments are a row of a batch, and why a cell there cannot be used."""


def spelled_number(cell: str, mark: str) -> float | None:
    """NaN for an empty cell, and None for one that is no number with this decimal mark."""
    text = (cell if cell.isascii() else cell.translate(_FULL_WIDTH)).strip().lower()
    if text in MISSING_WORDS or text in FLAGS:
        return FLAGS.get(text, math.nan)
    scale = 100 if text.endswith("%") else 1
    for pattern, replacement in () if _NUMBER[mark].fullmatch(text) else _REWRITES:
        text = pattern.sub(replacement, text)
    if not _NUMBER[mark].fullmatch(text):
        return None
    return float(text.replace(_OTHER_MARK[mark], "").replace(",", ".")) / scale


def is_number(cell: str) -> bool:
    """Whether it reads as one with either mark, or is empty."""
    return spelled_number(cell, ".") is not None or spelled_number(cell, ",") is not None


def is_missing_word(cell: str) -> bool:
    return cell.strip().lower() in MISSING_WORDS


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that more cells need. None if no cell tells: 1.234 can be read both ways."""
    marked = (cell for cell in set(cells) if len(cell) < 40 and ("." in cell or "," in cell))
    votes = [(spelled_number(c, ",") is None) - (spelled_number(c, ".") is None) for c in marked]
    return None if not any(votes) else "." if sum(votes) >= 0 else ","


def has_marked_number(table: pa.Table) -> bool:
    """Whether the first cells of a table of text put its decimal mark to any test."""
    pattern = r"^[^\pL\d]*\d+([ .,]\d\d\d)*[.,]\d+([eE][+-]?\d+)?[^\pL\d]*$"
    columns = islice(table.slice(0, _FIRST_CELLS).itercolumns(), _FIRST_CELLS)
    return any(pc.any(pc.match_substring_regex(cells, pattern)).as_py() for cells in columns)


def to_numbers(
    columns: Sequence[Any], names: Sequence[str], mark: str | None, remedy: str
) -> Array:
    """Floats, a row for each column, with NaN for a gap. Short columns are read together."""
    single = all(cells.type == pa.float32() for cells in columns)
    values, text = np.empty((len(columns), len(columns[0])), "f4" if single else "f8"), []
    for at, cells in enumerate(columns):
        if is_numeric(cells.type):
            values[at] = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        else:
            text.append((at, to_text(cells)))
    for group in spans(len(text), max(_CELLS_AT_ONCE // max(values.shape[1], 1), 1)):
        places, parts = zip(*text[group], strict=True)
        try:
            numbers = _from_text(pa.concat_arrays(parts), mark, remedy)
        except CellError as error:
            at, row = divmod(error.args[0], values.shape[1])
            raise CellError(row, f"{names[places[at]]!r} holds {error.args[1]}") from None
        values[list(places)] = numbers.reshape(len(places), values.shape[1])
    for at, row in np.argwhere(np.isinf(values))[:1].tolist():
        raise CellError(row, f"{names[at]!r} is infinite. Correct it or leave it empty")
    return values


def to_text(cells: Any) -> Any:
    """Strings, with "" for an empty cell. Whole floats lose their fraction and exponent."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if cells.type == _NULL.type and not cells.null_count:
        return cells
    try:
        text = cells.cast(pa.string())
    except pa.ArrowException:
        text = pa.array([item if item is None else str(item) for item in cells.to_pylist()], "utf8")
    if cells.type == pa.float64():
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
        text = pc.if_else(whole, cells.cast(pa.int64(), safe=False).cast(pa.string()), text)
    return text.fill_null("") if text.null_count else text


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def plain_numbers(text: Any, mark: str | None) -> Array | None:
    """The quick way, for cells that are empty or hold just digits, a sign and the decimal mark."""
    if mark != "." and pc.any(pc.match_substring(text, ".")).as_py():
        return None
    text = pc.replace_substring(text, ",", ".") if mark == "," else text
    filled = pc.binary_length(text).cast(pa.bool_())
    text = pc.if_else(filled, text, _NULL) if filled.false_count else text
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return None


def _from_text(text: Any, mark: str | None, remedy: str) -> Array:
    """Arrow reads plain numbers, and Python each distinct other cell."""
    if (values := plain_numbers(text, mark)) is not None:
        return values
    plain = pc.match_substring_regex(
        text, rf"^-?\d+([{mark}]\d+)?([eE][+-]?\d+)?$" if mark else r"^-?\d+$"
    )
    coded = pc.dictionary_encode(pc.if_else(plain, "0", text))
    cells, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    mark = mark or decimal_mark(cells)
    numbers = [spelled_number(cell, mark or ".") for cell in cells]
    for code, (cell, number) in enumerate(zip(cells, numbers, strict=True)):
        if number is None and is_number(cell):
            reason = f"but the decimal mark is taken to be {mark!r}. Use one, or pass {_DECIMAL}"
        elif number is None:
            reason = f"not a number. {remedy}"
        elif mark is None and re.search(r"\d[.,]\d", cell):
            reason = f"which may mean a fraction or thousands. Name the mark with {_DECIMAL}"
        else:
            continue
        raise CellError(int(np.argmax(codes == code)), f"{cell[:40]!r}, {reason}")
    values = (
        pc.replace_substring(pc.if_else(plain, text, "0"), ",", ".").cast(pa.float64()).to_numpy()
    )
    return np.array(numbers, float)[codes] + values
