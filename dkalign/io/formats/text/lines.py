"""Text files as UTF-8 lines, whatever their compression, encoding and line ends."""

from __future__ import annotations

import codecs
import io
import lzma
import re
import secrets
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

import charset_normalizer
import fsspec
import pyarrow as pa
from fsspec.compression import compr

from dkalign.errors import InputError
from dkalign.io.formats.discovery import File
from dkalign.io.formats.limits import MAX_RECORD_BYTES
from dkalign.io.storage.locations import filesystem, is_url, reaching
from dkalign.io.storage.workspace import Workspace

HEAD_BYTES = 2**20
_STEP_BYTES = 2**16
_OLD_LINE_END = re.compile(rb"[^\r\n]*\r(?!\n)")
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError, OSError)


@dataclass(frozen=True)
class Lines:
    """A whole `file`, or the lines that begin at bytes `start:stop` of a plain one."""

    file: File
    encoding: str | None
    start: int = 0
    stop: int | None = None

    @property
    def name(self) -> str:
        return self.file.name

    def read(self, notes: set[str]) -> bytes:
        """The lines in UTF-8. `notes` receives what was guessed."""
        if self.stop is None:
            with opened(self.file) as stream:
                data = self._in_utf8(stream.read(), notes).removeprefix(codecs.BOM_UTF8)
            return data.replace(b"\r", b"\n") if _OLD_LINE_END.match(data) else data
        return self._in_utf8(self.located()[1], notes).removeprefix(codecs.BOM_UTF8)

    def located(self) -> tuple[int, bytes]:
        """Where the first line begins, and the lines' bytes as stored."""
        assert self.stop is not None
        with opened(self.file) as stream:
            first, last = (self._line_start(stream, at) for at in (self.start, self.stop))
            stream.seek(first)
            return first, stream.read(last - first)

    def cut(self, size: int) -> list[Lines]:
        if self.stop is None:
            return [self]
        starts = range(self.start, self.stop, size)
        return [replace(self, start=at, stop=min(at + size, self.stop)) for at in starts]

    def place(self, data: bytes, offset: int) -> str:
        """Name the line at `offset` of what was read. This counts lines, so it is for errors."""
        line = data.count(b"\n", 0, offset) + 1
        if self.start:
            with opened(self.file) as stream:
                remaining = self._line_start(stream, self.start)
                stream.seek(0)
                while block := stream.read(min(remaining, HEAD_BYTES)):
                    line, remaining = line + block.count(b"\n"), remaining - len(block)
        return f"{self.file.name}, line {line:,}"

    def _line_start(self, stream: IO[bytes], offset: int) -> int:
        if offset == 0:
            return 0
        stream.seek(offset - 1)
        for _ in range(MAX_RECORD_BYTES // _STEP_BYTES):
            block = stream.read(_STEP_BYTES)
            if b"\n" in block or not block:
                return stream.tell() - len(block) + block.find(b"\n") + 1
        raise too_long(f"{self.file.name} has a line, near byte {offset:,}, that")

    def _in_utf8(self, data: bytes, notes: set[str]) -> bytes:
        if self.encoding in (None, "utf-8") and data.isascii() and b"\0" not in data:
            return data
        encoding = self.encoding or detect_encoding(data, notes)
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError as error:
            raise _undecodable(self.place(data, error.start), encoding) from None
        if "\0" * 4 in text or ("\0" in text and _has_many_zeros(text.encode())):
            raise InputError(
                f"{self.file.name} holds zero bytes, so it is damaged or is not text. Check the "
                "file and its suffix."
            )
        return (data if encoding == "utf-8" else text.encode()).replace(b"\0", b" ")


def lines_of(file: File, encoding: str | None, space: Workspace) -> tuple[Lines, set[str]]:
    """All of a file's lines, and notes. A large file that cannot be cut as it is, is unpacked."""
    if not file.compression and file.size <= space.piece_bytes:
        return Lines(file, encoding), set()
    with opened(file) as stream:
        head = stream.read(
            max(space.piece_bytes + 1, HEAD_BYTES) if file.compression else HEAD_BYTES
        )
    if file.compression and len(head) <= space.piece_bytes:
        return Lines(file, encoding), set()
    notes: set[str] = set()
    found = encoding or detect_encoding(head[: head.rfind(b"\n") + 1] or head, notes)
    if not file.compression and found in ("utf-8", "utf-8-sig") and not _OLD_LINE_END.match(head):
        return Lines(file, encoding, 0, file.size), notes
    # ASCII so far says nothing of the rest, which each piece then decides for itself.
    unknown = encoding is None and found == "utf-8"
    copy = f"{space.folder}/{secrets.token_hex(8)}.txt"
    size = _unpack(file, None if unknown else found, copy)
    return Lines(File(copy, size, file.name), None if unknown else "utf-8", 0, size), notes


def head_of(lines: Lines, notes: set[str]) -> bytes:
    return lines.cut(HEAD_BYTES)[0].read(notes)


@contextmanager
def opened(file: File) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed."""
    with reaching(file.url if is_url(file.url) else file.name), ExitStack() as stack:
        system, path = filesystem(file.url)
        stream = stack.enter_context(system.open(path, block_size=HEAD_BYTES))
        try:
            yield stack.enter_context(_decompressed(stream, file))
        except _DAMAGE as error:
            if not file.compression or getattr(error, "errno", None):
                raise
            raise InputError(
                f"{file.name} is truncated or is not {file.compression} data ({error}). Copy or "
                "export it again."
            ) from None


def detect_encoding(data: bytes, notes: set[str]) -> str:
    """A byte-order mark decides; then UTF-8; then a guess that favours Windows-1252."""
    if marked := [name for mark, name in _MARKS.items() if data.startswith(mark)]:
        return marked[0]
    if _has_many_zeros(data):
        wide = ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
        best = charset_normalizer.from_bytes(data[: len(data) & ~3], cp_isolation=wide).best()
        return best.encoding if best else "utf-8"
    text = data.decode(errors="replace")
    invalid = text.count("\ufffd")
    if 2 * invalid <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"  # Even with a few bad bytes, which are damage and not another encoding.
    sample = b"\n".join([line for line in data.splitlines() if not line.isascii()][:200])
    # Accents come singly. In such text the library confuses the Latin code pages with one another.
    runs = re.findall(rb"[\x80-\xff]+", sample)
    is_latin = sum(map(len, runs)) < 2 * len(runs)
    guesses = () if is_latin else charset_normalizer.from_bytes(sample)
    western = not guesses or any("cp1252" in guess.could_be_from_charset for guess in guesses)
    encoding = "cp1252" if western else next(iter(guesses)).encoding
    notes.add(f"text that is not UTF-8 was read as {encoding}; if that is wrong, pass --encoding")
    return encoding


def checked_encoding(name: str | None) -> str | None:
    """The canonical name of an encoding that the user gave."""
    try:
        return name and "".encode(name).decode(name) + codecs.lookup(name).name
    except LookupError:
        raise InputError(f"Unknown encoding {name!r}. Try utf-8, utf-16 or cp1252.") from None


def too_long(subject: str) -> InputError:
    return InputError(
        f"{subject} is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB. Shorten it, or check "
        "the file's format and quotes."
    )


def _has_many_zeros(data: bytes) -> bool:
    """UTF-16 and binary files are full of them, whereas an export may leave a stray one."""
    return 50 * data.count(b"\0", 0, HEAD_BYTES) > min(len(data), HEAD_BYTES)


def _decompressed(stream: Any, file: File) -> Any:
    if file.compression == "zstd":
        return io.BufferedReader(pa.CompressedInputStream(stream, "zstd"))
    if file.compression != "zip":
        return compr[file.compression](stream, mode="rb") if file.compression else stream
    archive = zipfile.ZipFile(stream)
    members = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    if len(members) != 1 or archive.getinfo(members[0]).flag_bits & 1:
        raise InputError(f"{file.name} must hold one file, with no password. Unpack it first.")
    return archive.open(members[0])


def _unpack(file: File, encoding: str | None, copy: str) -> int:
    """Write the file with plain line ends, in UTF-8 if its encoding is known. Return the size."""
    written, run = 0, 0
    with opened(file) as stream, fsspec.open(copy, "wb") as output:
        text = io.TextIOWrapper(stream, encoding or "latin-1")
        try:
            while block := text.read(HEAD_BYTES):
                run = len(block) - block.rfind("\n") if "\n" in block else run + len(block)
                if run > MAX_RECORD_BYTES:
                    raise too_long(f"{file.name} has a line that")
                written += output.write(block.encode("utf-8" if encoding else "latin-1"))
        except UnicodeDecodeError:
            raise _undecodable(f"{file.name}, after byte {written:,}", str(encoding)) from None
    return written


def _undecodable(place: str, encoding: str) -> InputError:
    return InputError(
        f"{place}: this is not valid {encoding} text. Repair the file, or name its encoding with "
        "--encoding."
    )
