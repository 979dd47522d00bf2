"""Cells as numbers, however they are spelled: 1,234.5 and 1.234,5 and (12) and 5%."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkalign.linalg.arrays import Array

_MISSING_WORDS = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "\\n")
_MISSING = ("", "?", "-", "--", "–", "—", ".", *_MISSING_WORDS)
_OTHER_MARK = {".": ",", ",": "."}
_REWRITES = (
    (r"^['\s]+|\s*[$€£¥₹]\s*|\s*%$", ""),
    (r"[−–]", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^([\d.,]+)-$", r"-\1"),
    (r"(\d)[ '’](\d\d\d)", r"\1\2"),
    (r"(\d)[ '’](\d\d\d)", r"\1\2"),  # Twice, because neighbouring groups overlap.
)


class CellError(Exception):
    """The cell in `row` of a sheet cannot be used. The parser adds the file and the true row."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(row, reason)
        self.row, self.reason = row, reason


def to_numbers(cells: Any, decimal: str | None, column: str, remedy: str) -> Array:
    """Floats, with NaN for an empty cell."""
    if is_numeric(cells.type) or pa.types.is_boolean(cells.type):
        kind = pa.float32() if cells.type == pa.float32() else pa.float64()
        values = pc.cast(cells, kind, safe=False).to_numpy(zero_copy_only=False)
    elif (values := _plain_numbers(to_text(cells), decimal)) is None:
        values = _spelled_numbers(to_text(cells), decimal, column, remedy)
    if len(infinite := np.flatnonzero(np.isinf(values))):
        raise CellError(int(infinite[0]), f"{column!r} is infinite. Correct it or leave it empty")
    return values


def to_text(cells: Any) -> Any:
    """Strings, with "" for an empty cell."""
    try:
        text = cells.cast(pa.string())
    except pa.ArrowException:
        items = [None if item is None else str(item) for item in cells.to_pylist()]
        text = pa.array(items, pa.string())
    text = text.fill_null("") if text.null_count else text
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_missing_word(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def filled(cells: Any) -> Any:
    """The cells that are not empty, as trimmed text."""
    text = pc.utf8_trim_whitespace(to_text(cells))
    return text.filter(pc.invert(_is_missing(text)))


def reads_as_number(text: Any) -> Array:
    """Which cells do, with either decimal mark."""
    if _plain_numbers(text, ".") is not None:
        return np.ones(len(text), bool)
    bare = _bare(text)
    return _fits(bare, ".") | _fits(bare, ",")


def decimal_mark(text: Any) -> str | None:
    """The mark that more cells need. None if no cell tells: 1.234 can be read both ways."""
    bare = _bare(pc.unique(text))
    point, comma = _fits(bare, "."), _fits(bare, ",")
    points, commas = np.sum(point & ~comma), np.sum(comma & ~point)
    return None if points == commas == 0 else "." if points >= commas else ","


def _plain_numbers(text: Any, decimal: str | None) -> Array | None:
    """The quick way, for cells that hold nothing but digits, a sign and the decimal mark."""
    if decimal != ".":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".") if decimal else text
    if pc.min(lengths := pc.binary_length(text)).as_py() == 0:
        text = pc.if_else(pc.equal(lengths, 0), None, text)
    try:
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _spelled_numbers(text: Any, decimal: str | None, column: str, remedy: str) -> Array:
    text = pc.utf8_trim_whitespace(text)
    bare = _bare(text)
    missing = _is_missing(text).to_numpy(zero_copy_only=False)
    mark = decimal or decimal_mark(text)
    fits = _fits(bare, mark or ".")
    if len(wrong := np.flatnonzero(~fits & ~missing)):
        row = int(wrong[0])
        if _fits(bare, _OTHER_MARK[mark or "."])[row]:
            remedy = f"The decimal mark was taken to be {mark!r}; use one mark, or pass --decimal"
        raise CellError(row, f"{column!r} holds {text[row].as_py()[:40]!r}, not a number. {remedy}")
    if (
        mark is None
        and (row := pc.index(pc.match_substring_regex(bare, r"\d[.,]\d"), True).as_py()) >= 0
    ):
        raise CellError(
            row,
            f"{column!r} holds {text[row].as_py()!r}, which may mean a fraction or thousands. "
            "Name the decimal mark with --decimal . or --decimal ,",
        )
    digits = pc.replace_substring(
        pc.replace_substring(bare, _OTHER_MARK[mark or "."], ""), ",", "."
    )
    values = pc.if_else(fits, digits, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(pc.ends_with(text, "%").to_numpy(zero_copy_only=False), values / 100, values)


def _bare(text: Any) -> Any:
    """Without currency, percent signs and spaced groups, and with the sign in front."""
    text = pc.utf8_trim_whitespace(
        pc.replace_substring_regex(text, r"[\x{a0}\x{202f}\x{2009}]", " ")
    )
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _fits(bare: Any, mark: str) -> Array:
    point, group = f"[{mark}]", f"[{_OTHER_MARK[mark]}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    pattern = rf"^[+-]?({whole}({point}\d*)?|{point}\d+)([eE][+-]?\d+)?$"
    return pc.match_substring_regex(bare, pattern).to_numpy(zero_copy_only=False)


def _is_missing(text: Any) -> Any:
    return pc.is_in(pc.ascii_lower(text), pa.array(_MISSING))
