"""Copy a text file without the lines that break its format."""

from __future__ import annotations

import codecs
import io
import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from dkalign.blocks.scratch import Scratch
from dkalign.errors import InputError
from dkalign.formats.batches import Reading, Request, runs
from dkalign.formats.files import File
from dkalign.formats.limits import MAX_RECORD_BYTES
from dkalign.formats.opening import Tables, open_input
from dkalign.formats.text.dialects import Dialect, sniff
from dkalign.streaming.reading.rejects import Reject, failures

SUFFIXES = {"delimited": ".csv", "json": ".jsonl", "svmlight": ".svm", "arff": ".arff"}
_WIDE_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_RUN_BYTES = 2**20
_QUOTED = r'"(?:[^"]++|"")*+"'


class LineCopier:
    """Bytes stay as they are, so that the reader still finds their encoding."""

    def __init__(self, form: str, reading: Reading) -> None:
        self._form, self._reading, self._encoding = form, reading, "latin-1"
        self._rows = 0

    def copy(self, file: File, target: IO[bytes], taken_bytes: int = 0) -> Iterator[Reject]:
        """Leave out the rows within the first `taken_bytes` too. Several files count on."""
        self._encoding = _WIDE_MARKS.get(file.read(2), "latin-1")
        with file.open() as stream:
            lines = io.TextIOWrapper(stream, self._encoding, "replace", newline="")  # type: ignore[type-var]
            head, records, faults, is_row = self._opened(lines, file.name)
            end = target.write(self._bytes("".join(head)))
            for run in runs(records, len, _RUN_BYTES):
                new = []
                for record in run:
                    if end + len(self._bytes(record.rstrip("\r\n"))) > taken_bytes:
                        new.append(record)
                    end += len(self._bytes(record))
                bad = dict(faults(new))
                for at, record in enumerate(new):
                    if at in bad:
                        yield Reject(self._rows, bad[at], record=self._text(record).rstrip("\r\n"))
                    else:
                        target.write(self._bytes(record))
                    self._rows += at in bad or is_row(record)

    def _opened(
        self, lines: Iterator[str], name: str
    ) -> tuple[
        list[str],
        Iterator[str],
        Callable[[list[str]], Iterator[tuple[int, str]]],
        Callable[[str], bool],
    ]:
        """The header, the records, a search for the faulty ones, and which records are rows."""
        start = next(runs(_ahead(lines, ahead := list[str]()), len, _RUN_BYTES))
        lines = chain(ahead, lines)
        if self._form == "delimited":
            text = re.sub(r"\r\n?", "\n", self._text("".join(start)))
            dialect = sniff(text.encode(), self._reading, name)
            head, blank = list(islice(lines, dialect.header_lines)), f'{dialect.delimiter} \t\r\n"'
            return (
                head,
                _records(lines, dialect),
                partial(_ragged, dialect),
                lambda line: line not in head[-1:] and bool(line.strip(blank)),
            )
        head = []
        while self._form == "arff" and not "".join(head[-1:]).strip().lower().startswith("@data"):
            head.append(next(lines, "@data"))
        if self._form == "json":  # An array is whole, or it is unreadable.
            is_array = self._text("".join(start)).lstrip().startswith("[")
            return head, lines, (lambda _: iter(())) if is_array else self._no_objects, _is_filled
        return head, lines, partial(self._unparsed, head), lambda line: line.strip()[:1] not in "%#"

    def _no_objects(self, lines: list[str]) -> Iterator[tuple[int, str]]:
        for at, line in enumerate(lines):
            try:
                if line.strip() and not isinstance(
                    json.loads(self._text(line), strict=False), dict
                ):
                    yield at, "It is no JSON object"
            except (ValueError, RecursionError) as error:
                yield (
                    at,
                    f"It is no JSON object: {getattr(error, 'msg', error)}".removesuffix(" at"),
                )

    def _unparsed(self, head: list[str], lines: list[str]) -> Iterator[tuple[int, str]]:
        def fault(run: slice) -> str | None:
            if not "".join(lines[run]).strip():
                return None
            mark = "\ufeff" * (self._encoding != "latin-1")
            path.write_bytes(self._bytes(mark + "".join(head + lines[run]).lstrip("\ufeff")))
            try:
                tables = open_input(path, "", self._reading, scratch)
                for piece in tables.pieces if isinstance(tables, Tables) else ():
                    deque(piece.read(Request()), 0)
            except InputError as error:
                return str(error).removeprefix(str(path)).split(": ", 1)[-1].rstrip(".")
            return None

        with TemporaryDirectory() as folder, Scratch() as scratch:
            path = Path(folder, "lines" + SUFFIXES[self._form])
            yield from failures(len(lines), fault)

    def _bytes(self, text: str) -> bytes:
        return text.encode(self._encoding)

    def _text(self, text: str) -> str:
        if self._encoding == "latin-1":
            text = self._bytes(text).decode(self._reading.encoding or "utf-8", "replace")
        return text.removeprefix("\ufeff")


def _is_filled(line: str) -> bool:
    return bool(line.strip())


def _ahead(lines: Iterator[str], seen: list[str]) -> Iterator[str]:
    for line in lines:
        seen.append(line)
        yield line


def _record_pattern(dialect: Dialect) -> re.Pattern[str]:
    mark = re.escape(dialect.delimiter)
    cell = rf'(?: *+{_QUOTED} *?|(?! *+")[^{mark}\r\n]*+)'
    return re.compile(rf"{cell}(?:{mark}{cell})*+[\r\n]*")


def _records(lines: Iterator[str], dialect: Dialect) -> Iterator[str]:
    """Lines, joined where a quoted cell spans them. A quote that is not closed costs one line."""
    pattern, again = _record_pattern(dialect), deque[str]()

    def following() -> str:
        return again.popleft() if again else next(lines, "")

    while line := following():
        record = [line]
        if dialect.quoted and line.count('"') % 2 and not pattern.fullmatch(line):
            size = 0
            while size < MAX_RECORD_BYTES and (later := following()):
                record.append(later)
                size += len(later)
                if later.count('"') % 2:
                    break
            if not pattern.fullmatch("".join(record)):
                again.extendleft(reversed(record[1:]))
                record = [line]
        yield "".join(record)


def _ragged(dialect: Dialect, records: list[str]) -> Iterator[tuple[int, str]]:
    pattern, mark, width = _record_pattern(dialect), dialect.delimiter, len(dialect.names)
    quoted = re.compile(rf"(?<![^{re.escape(mark)}]) *+{_QUOTED}")
    for at, record in enumerate(records):
        if dialect.separator != mark:  # Spaces align the columns.
            record = dialect.regular(record.encode()).decode()
        if dialect.quoted and '"' in record:
            if not pattern.fullmatch(record):
                yield at, "A quoted cell is not closed where it ends"
                continue
            record = quoted.sub("cell", record)
        if (cells := record.count(mark) + 1) != width and record.strip(f"{mark} \t\r\n\x1a"):
            yield at, f"It has {cells} cells, but the header has {width}"
