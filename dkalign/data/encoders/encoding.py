"""The pass that embeds every row once, in lots that survive the death of any process."""

import asyncio
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from operator import add
from typing import Any, cast

import numpy as np

from dkalign.blocks.engine import active_client
from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.rows import Rows
from dkalign.blocks.scratch import KeptArray, TemporaryFolder
from dkalign.blocks.sources import as_rows
from dkalign.data.encoders.networks import embed
from dkalign.data.encoders.weights import Pretrained, locate
from dkalign.errors import InputError, reaching
from dkalign.formats.files import File
from dkalign.linalg.arrays import Array
from dkalign.storage.atomic import write_file
from dkalign.storage.locations import absolute, filesystem
from dkalign.storage.row_sources import RowData, joined

# A lot takes some seconds on one core, and has enough documents to sort into even batches.
LOT_PICTURES, LOT_DOCUMENTS, _LOT_BYTES = 64, 2048, 2**18
_FLOAT = np.dtype("<f4")
_lasting: ContextVar[str | None] = ContextVar("lasting_lots", default=None)


@contextmanager
def lots_kept_in(folder: str) -> Iterator[None]:
    """Write each finished lot to `folder`, and take from it those that an earlier run wrote."""
    token = _lasting.set(folder)
    try:
        yield
    finally:
        _lasting.reset(token)


def check_workers(encoder: Pretrained) -> None:
    """Every worker has the packages and the very same weights, which it may now download."""
    if (client := active_client()) is None:
        locate(encoder)
        return
    for address, answer in client.run(_locate_aside, encoder, on_error="return").items():
        # A worker that has just died is no reason to stop.
        if isinstance(answer, Exception) and not isinstance(answer, OSError):
            raise InputError(f"Worker {address} cannot use the encoder. {answer}")


def embeddings_of(
    encoder: Pretrained, items: RowData, text_bytes: int | None, folder: TemporaryFolder | None
) -> RowData:
    """Of documents that have `text_bytes` in all or, without that, of the paths of pictures.

    They are lazy if there is a `folder` to keep them in.
    """
    if not len(items):
        return np.empty((0, 0), _FLOAT)
    size = LOT_PICTURES
    if text_bytes is not None:
        size = min(LOT_DOCUMENTS, max(_LOT_BYTES * len(items) // max(text_bytes, 1), 1))
    lots = _even_lots(as_rows(items), size)
    work = _LotEncoder(encoder, text_bytes is None, folder, _lasting.get())
    (parts,) = run("encoding", Reduction(work, add, lots), writes=True)
    return joined(parts, list(map(len, parts)), folder is not None, parts[0].shape[1:], _FLOAT)


def _even_lots(rows: Rows, size: int) -> Rows:
    """Lots depend on the rows alone, so that a run on other workers finds the same ones."""
    count = -(-len(rows) // size)
    return replace(rows, bounds=tuple(len(rows) * lot // count for lot in range(count + 1)))


async def _locate_aside(encoder: Pretrained) -> None:
    """A download must not stop the worker's heartbeat."""
    await asyncio.to_thread(locate, encoder)


@dataclass(frozen=True)
class _LotEncoder:
    encoder: Pretrained
    pictures: bool
    scratch: TemporaryFolder | None
    lasting: str | None

    def __call__(self, _start: int, lot: Array) -> list[Any]:
        items = [File(absolute(path), 0, path) for path in lot] if self.pictures else list(lot)
        if self.lasting is None:
            vectors = embed(self.encoder, items)
            return [self.scratch.keep(vectors) if self.scratch else vectors]
        url = f"{self.lasting}/{self._digest(items)}"
        system, path = filesystem(url)
        with reaching(url):
            finished = system.exists(path)
        if not finished:
            write_file(url, embed(self.encoder, items).astype(_FLOAT).tobytes(), overwrite=True)
        with reaching(url):
            kept = KeptArray(url, (len(lot), system.size(path) // 4 // len(lot)), _FLOAT)
        return [kept if self.scratch else kept[0 : len(lot)]]

    def _digest(self, items: list[str] | list[File]) -> str:
        """Of the encoder and of the rows' contents, so that a lot can never be stale."""
        encoder = self.encoder
        digest = hashlib.sha256(f"{encoder.name} {encoder.checksum} {encoder.recipe}".encode())
        for item in items:
            if isinstance(item, str):
                digest.update(hashlib.sha256(item.encode()).digest())
            else:
                with item.open() as stream:
                    digest.update(hashlib.file_digest(cast(Any, stream), "sha256").digest())
        return digest.hexdigest()[:32]
