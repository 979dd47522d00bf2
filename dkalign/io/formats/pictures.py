"""A folder of pictures: one row a file, and one sub-folder a class."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dkalign.errors import InputError
from dkalign.io.formats.batches import OPENING_BYTES, Cells, Piece, Reading, Request, runs
from dkalign.io.formats.discovery import Listing
from dkalign.io.formats.files import File, optional
from dkalign.io.formats.limits import MAX_PIXELS
from dkalign.io.formats.text.documents import with_ids_and_labels
from dkalign.io.storage.row_sources import refusing_damage
from dkalign.io.storage.workspace import Workspace

PATH_COLUMN = "picture"
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
_MOST_OBLONG = 20  # Models scale the short side up, which would make a thin strip enormous.


def pieces(listing: Listing, reading: Reading, space: Workspace) -> list[Piece]:
    groups = runs(listing.files, lambda _: OPENING_BYTES, space.piece_bytes)
    return [Piece(space.piece_bytes, partial(_read, run, listing.name)) for run in groups]


def _read(files: list[File], name: str, request: Request) -> Iterator[Cells]:
    """Where each picture is, "id" (its path in the folder) and "label"."""
    for file in files:
        if file.url.encode(errors="replace").decode() != file.url:
            raise InputError(f"The name of {file.name!a} is not UTF-8. Rename the file.")
        if PATH_COLUMN in request.wanted:  # Most faults show here, long before the costly pass.
            with _opened(file):
                pass
    yield Cells(with_ids_and_labels(pa.table({PATH_COLUMN: [f.url for f in files]}), files), name)


def read_picture(file: File) -> Any:
    """The picture as it is shown: upright, in RGB, and on white where it is transparent."""
    with _opened(file) as picture:
        from PIL import Image, ImageOps

        picture = ImageOps.exif_transpose(picture)
        if picture.mode.startswith(("I", "F")):  # Pillow would clip deep greys to white.
            picture = Image.fromarray(_eight_bits(np.asarray(picture)))
        if picture.has_transparency_data:
            white = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white, picture.convert("RGBA"))
        longest = _MOST_OBLONG * min(picture.size)
        return picture.convert("RGB").resize([min(side, longest) for side in picture.size])


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    """The picture with only its header read."""
    pillow = optional("PIL.Image", "encoders", file)
    huge = InputError(f"{file.name} has more than {MAX_PIXELS:,} pixels. Scale it down.")
    with file.open() as stream, refusing_damage(file.name, "a picture"):
        try:
            with warnings.catch_warnings(action="ignore", category=pillow.DecompressionBombWarning):
                picture = pillow.open(stream, formats=_FORMATS)
        except pillow.DecompressionBombError:
            raise huge from None
        except pillow.UnidentifiedImageError:
            raise ValueError("its format is not known") from None
        if picture.width * picture.height > MAX_PIXELS:
            raise huge
        yield picture


def _eight_bits(greys: Any) -> Any:
    """Whole numbers have 16 bits, and fractions run from 0 to 1, unless some are larger."""
    white = max(1.0 if greys.dtype.kind == "f" else 65535.0, np.nanmax(greys))
    return np.rint(np.nan_to_num(greys).clip(0) * (255 / white)).astype(np.uint8)
