"""Excel and OpenDocument workbooks, through python-calamine.

A sheet is spelled as CSV, so that titles, headers and totals are found by the same rules.
"""

import csv
import io
from collections.abc import Iterator
from functools import partial
from typing import Any

from dkalign.errors import InputError, option
from dkalign.formats.batches import OPENING_BYTES, Cells, Piece, Reading, Request
from dkalign.formats.column_names import Header, listed
from dkalign.formats.discovery import Listing
from dkalign.formats.files import File, optional
from dkalign.formats.numbers import decimal_mark
from dkalign.formats.text.delimited import read_records
from dkalign.formats.text.dialects import sniff
from dkalign.storage.row_sources import refusing_damage
from dkalign.storage.workspace import Workspace

_SAMPLE_ROWS = 200


def pieces(listing: Listing, reading: Reading, space: Workspace) -> list[Piece]:
    return [Piece(f.size + OPENING_BYTES, partial(_read, f, reading)) for f in listing.files]


def _read(file: File, reading: Reading, request: Request) -> Iterator[Cells]:
    calamine = optional("python_calamine", "excel", file)
    with refusing_damage(file.name, "a workbook without a password"):
        book = calamine.load_workbook(io.BytesIO(file.read()))
        rows = (sheet := _sheet(book, file.name, reading, request.notes)).to_python()
    typed = (cell for row in rows[:_SAMPLE_ROWS] for cell in row if isinstance(cell, str))
    text, mark = io.StringIO(), reading.decimal_for(decimal_mark(typed)) or "."
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerows([_spelled(cell, mark) for cell in row] for row in rows if set(row) != {""})
    data = text.getvalue().encode()
    dialect = sniff(data, reading, file.name, separators=",")
    table = read_records(
        data, dialect, dialect.header_lines, (True, True), lambda _: file.name, request.notes
    )
    yield Cells(table, file.name, mark, sheet=sheet.name)


def _sheet(book: Any, name: str, reading: Reading, notes: set[str]) -> Any:
    header, wanted = Header(book.sheet_names, name, noun="sheet"), reading.sheet
    if wanted is not None and (len(header.names) > 1 or header.find(wanted) is not None):
        return book.get_sheet_by_index(header.require(wanted))
    shown = [each.name for each in book.sheets_metadata if str(each.visible).endswith(".Visible")]
    filled = [each for each in map(book.get_sheet_by_name, shown) if each.height]
    if not filled:
        raise InputError(f"{name} holds no rows.")
    sheet = next((each for each in filled if each.width > 1), filled[0])  # Not a cover of notes.
    if wanted is not None and "sheet" not in reading.assumed:
        notes.add(f"there is no sheet {wanted!r}, so the only one, {sheet.name!r}, was read")
    elif len(filled) > 1:
        advice = f"for another, pass {option('sheet')}"
        notes.add(f"read the sheet {sheet.name!r} of {listed(shown)}; {advice}")
    return sheet


def _spelled(cell: Any, mark: str) -> str:
    """Every number is a float in a workbook, but 7 was not typed as 7.0."""
    if not isinstance(cell, float):
        return str(cell)
    return str(int(cell)) if cell.is_integer() else repr(cell).replace(".", mark)
