"""One input file: its bytes, decompressed, and the library that reads them."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from itertools import filterfalse
from typing import IO, Any, Literal

from fsspec.compression import compr

from dkalign.errors import InputError, install_advice, reaching
from dkalign.storage.locations import filesystem, is_url
from dkalign.storage.row_sources import refusing_damage

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zip": "zip"}
_NOT_A_MEMBER = re.compile(r"/$|__MACOSX|\.DS_Store$")  # What zipping a folder adds.


@dataclass(frozen=True)
class File:
    """`name` is for messages; `member` is the path below the folder or glob that was given."""

    url: str
    size: int
    name: str
    member: str = ""

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(posixpath.splitext(self.url)[1].lower())

    @property
    def suffix(self) -> str:
        """The suffix that names the format: `.csv` for `a.csv.gz`."""
        stem, suffix = posixpath.splitext(self.url.lower())
        return posixpath.splitext(stem)[1] if self.compression else suffix

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with reaching(self.url if is_url(self.url) else self.name), ExitStack() as stack:
            system, path = filesystem(self.url)
            stream = stack.enter_context(system.open(path, block_size=2**20))
            if self.compression:
                stack.enter_context(refusing_damage(self.name, self.compression))
                unpack = self._only_member if self.compression == "zip" else compr[self.compression]
                stream = stack.enter_context(unpack(stream, mode="r"))
            yield stream

    def read(self, count: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(count)

    def _only_member(self, stream: IO[bytes], mode: Literal["r"]) -> IO[bytes]:
        archive = zipfile.ZipFile(stream)
        names = list(filterfalse(_NOT_A_MEMBER.search, archive.namelist()))
        if len(names) != 1:
            raise InputError(f"{self.name} must hold one file. Unpack it first.")
        return archive.open(names[0], mode)


def optional(module: str, extra: str, file: File) -> Any:
    """A library that is not part of the core install."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise InputError(f"{file.name} needs {module}. {install_advice(extra)}") from None
