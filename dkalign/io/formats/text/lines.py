"""Text files as UTF-8 lines, whole or in ranges of bytes."""

from __future__ import annotations

import codecs
import io
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

import fsspec
from charset_normalizer import CharsetMatch, from_bytes

from dkalign.blocks.scratch import TemporaryFolder
from dkalign.errors import InputError, option, reaching
from dkalign.io.formats.batches import OPENING_BYTES, AssumedEncoding
from dkalign.io.formats.files import File
from dkalign.io.formats.limits import MAX_RECORD_BYTES, too_long
from dkalign.io.storage.workspace import Workspace

HEAD_BYTES = 2**20
_OLD_LINE_END = re.compile(rb"[^\r\n]*+\r(?!\n)")
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_OPTION = option("encoding")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def _match(data: bytes) -> CharsetMatch | None:
    """Unicode if it is valid. Left to judge which reading looks natural, the library errs."""
    found = from_bytes(data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    return min(found, key=lambda match: match.encoding == "cp1252", default=None)


def _unless_refuted(encoding: str | None, data: bytes) -> str | None:
    """An assumed encoding gives way to a byte-order mark, to UTF-8, and to what it cannot read."""
    if not isinstance(encoding, AssumedEncoding):
        return encoding
    escaped = b"\0" in data or b"\x1b" in data  # UTF-16 and ISO 2022 can be valid UTF-8 too.
    is_unicode = data.startswith(_MARKS) or (not escaped and _decodes(data, "utf-8"))
    return None if is_unicode or not _decodes(data, encoding) else encoding


def _decodes(data: bytes, encoding: str) -> bool:
    try:
        codecs.getincrementaldecoder(encoding)().decode(data)  # It may end inside a character.
    except UnicodeError:
        return False
    return True


def decoded(data: bytes, encoding: str | None, name: str, notes: set[str]) -> str:
    encoding = _unless_refuted(encoding, data)
    match = None if encoding else _match(data)
    if match is not None and match.encoding == "cp1252":
        notes.add(f"text that is not UTF-8 was read as Windows-1252; for another, pass {_OPTION}")
    try:
        text = data.decode(encoding or "utf-8") if match is None else str(match)
    except UnicodeError:
        raise _undecodable(name, encoding or "UTF-8, UTF-16 or Windows-1252") from None
    if "\0" in text and ("\0" * 4 in text or 50 * text.count("\0") > len(text)):
        raise InputError(
            f"{name} holds zero bytes, so it is damaged or is not text. For UTF-16 without a "
            f"byte-order mark, pass {option('encoding', 'utf-16-le')}."
        )
    return text.removeprefix("\ufeff").replace("\0", " ")


@dataclass(frozen=True)
class Lines:
    """A whole `file`, or the lines that begin at bytes `start:stop` of a plain one."""

    file: File
    encoding: str | None
    start: int = 0
    stop: int | None = None

    @property
    def size(self) -> int:
        return OPENING_BYTES + (self.stop or self.file.size) - self.start

    def read(self, notes: set[str]) -> bytes:
        """The lines in UTF-8. `notes` receives what was assumed."""
        data = self.file.read() if self.stop is None else self.located()[1]
        data = decoded(data, self.encoding, self.file.name, notes).encode()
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


def lines_of(files: tuple[File, ...], encoding: str | None, space: Workspace) -> list[Lines]:
    """Each file's lines. A large file that cannot be cut as it is, is unpacked first."""
    prepare = partial(_cuttable, encoding=encoding, space=space)
    if space.folder and any(file.compression or file.size > space.piece_bytes for file in files):
        return space.map("opening files", prepare, files)
    return [
        prepare(file) if file.size > space.piece_bytes else Lines(file, encoding) for file in files
    ]


def _cuttable(file: File, encoding: str | None, space: Workspace) -> Lines:
    head = file.read(max(space.piece_bytes + 1, HEAD_BYTES) if file.compression else HEAD_BYTES)
    wide = b"\0" in head[:1024]
    plain = not (file.compression or wide or _OLD_LINE_END.match(head))
    if max(file.size, len(head)) <= space.piece_bytes or not (plain or space.folder):
        return Lines(file, encoding)
    if plain or space.folder is None:
        return Lines(file, encoding, 0, file.size)
    if isinstance(encoding, AssumedEncoding) and not wide:  # Each piece will show its own.
        copy = _unpacked(file, None, space.folder)
        return Lines(copy, encoding, 0, copy.size)
    if wide and not (encoding := _unless_refuted(encoding, head)):
        # Cut the head where a character ends.
        match = _match(head[: head.rfind(b"\n", 0, HEAD_BYTES) & ~3])
        encoding = match.encoding if match and match.bom else None
    copy = _unpacked(file, encoding, space.folder)
    return Lines(copy, encoding and "utf-8", 0, copy.size)


def _unpacked(file: File, encoding: str | None, folder: TemporaryFolder) -> File:
    """A copy with plain line ends: in UTF-8 if its encoding is known, else byte for byte."""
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
            raise _undecodable(file.name, str(encoding)) from None
    return File(url, written, file.name)


def _undecodable(name: str, encoding: str) -> InputError:
    return InputError(f"{name} is not {encoding} text. Repair it, or pass another {_OPTION}.")
