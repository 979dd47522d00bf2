"""Weka's ARFF, dense or sparse, through liac-arff. A file is read whole."""

import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from dkalign.blocks.plan import Plan
from dkalign.errors import InputError
from dkalign.io.formats.batches import OPENING_BYTES, Cells, Piece, Reading, Request
from dkalign.io.formats.discovery import Listing
from dkalign.io.formats.files import File, optional
from dkalign.io.formats.limits import check_width
from dkalign.io.formats.text.lines import Lines
from dkalign.io.storage.workspace import Workspace

# The library knows no dates, and cuts the fractions that files hold in their integer columns.
_DATE = re.compile(r"(?im)^([ \t]*@attribute\s+('.*?'|\".*?\"|\S+)\s+)date\b.*")
_INTEGER = re.compile(r"(?im)^([ \t]*@attribute\s.*\s)(integer|real|numeric)\s*?(\[.*\])?\s*?$")
_EXPANSION = 20  # Python's objects, against the text that they came from.


def pieces(listing: Listing, reading: Reading, space: Workspace) -> list[Piece]:
    if space.folder:
        largest = max(listing.files, key=lambda file: file.size)
        Plan.current().require_task(_EXPANSION * largest.size, largest.name, "Export it as CSV")
    return [Piece(f.size + OPENING_BYTES, partial(_read, f, reading)) for f in listing.files]


def _read(file: File, reading: Reading, request: Request) -> Iterator[Cells]:
    arff = optional("arff", "arff", file)
    text = Lines(file, reading.encoding).read(request.notes).decode()
    check_width(text.lower().count("@attribute"), file.name)
    try:
        content = arff.loads(_INTEGER.sub(r"\1numeric", _DATE.sub(r"\1string", text)))
    except (arff.ArffException, ValueError) as error:
        raise InputError(
            f"{file.name} is truncated or is not ARFF: {str(error)[:200].rstrip('.')}."
        ) from None
    columns = []
    for at, (_, kind) in enumerate(content["attributes"]):
        cells = pa.array(
            [row[at] for row in content["data"]], "f8" if kind == "NUMERIC" else "utf8"
        )
        columns.append(cells.dictionary_encode() if isinstance(kind, list) else cells)
    yield Cells(pa.table(columns, names=[name for name, _ in content["attributes"]]), file.name)
