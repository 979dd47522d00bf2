"""A folder of text files: one document a file, and one sub-folder a class."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from dkalign.io.formats.batches import Sheet, text_table
from dkalign.io.formats.discovery import File
from dkalign.io.formats.limits import MAX_RECORD_BYTES
from dkalign.io.formats.text.lines import detect_encoding, opened, too_long

_OPENING_BYTES = 4096  # Opening a file takes about as long as parsing this much.


@dataclass(frozen=True)
class Documents:
    """Gives the columns "id" (the path in the folder), "label" and the first `text_names`."""

    files: tuple[File, ...]
    name: str
    text_names: tuple[str, ...]
    encoding: str | None

    def sheets(self, notes: set[str]) -> Iterator[Sheet]:
        paths = [file.member or file.name for file in self.files]
        labels = [file.member.split("/")[0] if "/" in file.member else "" for file in self.files]
        texts = [self._text(file, notes) for file in self.files]
        ids = [path.encode(errors="replace").decode() for path in paths]
        table = text_table(pa.array(texts, pa.string()), self.text_names)
        yield Sheet(table.append_column("id", [ids]).append_column("label", [labels]))

    def _text(self, file: File, notes: set[str]) -> str:
        with opened(file) as stream:
            data = stream.read(MAX_RECORD_BYTES + 1 if file.compression else file.size)
        if len(data) > MAX_RECORD_BYTES:
            raise too_long(file.name)
        encoding = self.encoding or detect_encoding(data, notes)
        text = data.decode(encoding, "replace")
        if "\ufffd" in text or "\0" in text:
            notes.add(f"some files hold bytes that are not {encoding} text, which were skipped")
        return text


def runs_of(files: Sequence[File], piece_bytes: int) -> list[tuple[File, ...]]:
    runs: list[list[File]] = [[]]
    filled = 0
    for file in files:
        if file.size > MAX_RECORD_BYTES:
            raise too_long(file.name)
        if filled >= piece_bytes:
            runs.append([])
            filled = 0
        runs[-1].append(file)
        filled += file.size + _OPENING_BYTES
    return [tuple(run) for run in runs]
