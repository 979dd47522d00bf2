"""Text files as UTF-8 lines, whole or in ranges of bytes."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

import fsspec

from dkalign.blocks.scratch import TemporaryFolder
from dkalign.errors import reaching
from dkalign.formats.batches import OPENING_BYTES, Reading
from dkalign.formats.files import File
from dkalign.formats.limits import MAX_RECORD_BYTES, too_long
from dkalign.formats.text.decoding import (
    USUAL,
    Encodings,
    decoded,
    encoding_of,
    encodings_of,
    undecodable,
)
from dkalign.storage.workspace import Workspace

HEAD_BYTES = 2**20
_OLD_LINE_END = re.compile(rb"[^\r\n]*+\r(?!\n)")


@dataclass(frozen=True)
class Lines:
    """A whole `file`, or the lines that begin at bytes `start:stop` of a plain one."""

    file: File
    encodings: Encodings = USUAL
    start: int = 0
    stop: int | None = None

    @property
    def size(self) -> int:
        return OPENING_BYTES + (self.stop or self.file.size) - self.start

    def read(self, notes: set[str]) -> bytes:
        """The lines in UTF-8. `notes` receives what was assumed."""
        data = self.file.read() if self.stop is None else self.located()[1]
        data = decoded(data, self.encodings, self.file.name, notes).encode()
        return data.replace(b"\r", b"\n") if not self.stop and _OLD_LINE_END.match(data) else data

    def located(self) -> tuple[int, bytes]:
        """Where the first line begins, and the lines' bytes as stored."""
        with self.file.open() as raw, io.BufferedReader(raw) as stream:  # type: ignore[type-var]
            first, last = (self._line_start(stream, at) for at in (self.start, self.stop or 0))
            stream.seek(first)
            return first, stream.read(last - first)

    def cut(self, size: int) -> list[Lines]:
        if self.stop is None:
            return [self]
        starts = range(self.start, self.stop, size)
        return [replace(self, start=at, stop=min(at + size, self.stop)) for at in starts]

    def place(self, before: bytes) -> str:
        """Name the line that follows `before` in what was read. It counts, so it is for errors."""
        earlier = replace(self, start=0, stop=self.start).cut(8 * HEAD_BYTES)
        count = sum(lines.located()[1].count(b"\n") for lines in earlier) + before.count(b"\n")
        return f"{self.file.name}, line {count + 1:,}"

    def _line_start(self, stream: IO[bytes], offset: int) -> int:
        if offset == 0:
            return 0
        stream.seek(offset - 1)
        if len(stream.readline(MAX_RECORD_BYTES + 1)) > MAX_RECORD_BYTES:
            raise too_long(f"{self.file.name} has a line, near byte {offset:,}, that")
        return stream.tell()


def lines_of(files: tuple[File, ...], reading: Reading, space: Workspace) -> list[Lines]:
    """Each file's lines. A large file that cannot be cut as it is, is unpacked first."""
    encodings = encodings_of(reading)
    prepare = partial(_cuttable, encodings=encodings, space=space)
    if space.folder and any(file.compression or file.size > space.piece_bytes for file in files):
        return space.map("opening files", prepare, files)
    return [
        prepare(file) if file.size > space.piece_bytes else Lines(file, encodings) for file in files
    ]


def _cuttable(file: File, encodings: Encodings, space: Workspace) -> Lines:
    head = file.read(max(space.piece_bytes + 1, HEAD_BYTES) if file.compression else HEAD_BYTES)
    marked = encoding_of(head[:4], encodings)
    wide = b"\0" in "\n".encode(marked)  # In UTF-16 and UTF-32, no single byte ends a line.
    plain = not (file.compression or wide or _OLD_LINE_END.match(head))
    if max(file.size, len(head)) <= space.piece_bytes or not (plain or space.folder):
        return Lines(file, encodings)
    if plain or space.folder is None:
        return Lines(file, encodings, 0, file.size)
    copy = _unpacked(file, marked if wide else None, space.folder)
    return Lines(copy, ("utf-8",) if wide else encodings, 0, copy.size)


def _unpacked(file: File, encoding: str | None, folder: TemporaryFolder) -> File:
    """A copy with plain line ends: from `encoding` to UTF-8, or without one byte for byte."""
    url, written, run = folder.new_file(), 0, 0
    with reaching(url), fsspec.open(url, "wb") as output, file.open() as stream:
        text = io.TextIOWrapper(stream, encoding or "latin-1")
        try:
            while block := text.read(HEAD_BYTES):
                run = len(block) - block.rfind("\n") if "\n" in block else run + len(block)
                if run > MAX_RECORD_BYTES:
                    raise too_long(f"{file.name} has a line that")
                with reaching(url):
                    written += output.write(block.encode("utf-8" if encoding else "latin-1"))
        except UnicodeError:
            raise undecodable(file.name, (str(encoding),)) from None
    return File(url, written, file.name)
