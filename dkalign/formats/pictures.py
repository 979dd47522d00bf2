"""A folder of pictures: one row a file, and one sub-folder a class."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dkalign.errors import InputError
from dkalign.formats.batches import OPENING_BYTES, Cells, Piece, Reading, Request, runs
from dkalign.formats.discovery import Listing
from dkalign.formats.files import File, optional
from dkalign.formats.limits import MAX_PIXELS
from dkalign.formats.text.documents import with_ids_and_labels
from dkalign.linalg.arrays import Array
from dkalign.storage.row_sources import refusing_damage
from dkalign.storage.workspace import Workspace

PATH_COLUMN = "picture"
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
_MOST_OBLONG = 20  # Models scale the short side up, which would make a thin strip enormous.
_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))  # Of the depths that sensors have.
_BITS_PER_SAMPLE, _MAX_SAMPLE_VALUE = 258, 281  # TIFF's tags.
_DEEP_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}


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


def read_picture(file: File, finds_depth: bool = True) -> Any:
    """The picture as it is shown: upright, in RGB, and on white where it is transparent.

    Unless it `finds_depth`, a file of 16 bits is taken to use them all.
    """
    with _opened(file) as picture:
        from PIL import Image, ImageOps

        white = _declared_white(picture) if finds_depth else _WHITES[-1]
        low_tiles = _low_byte_tiles(picture) if finds_depth else []
        picture = ImageOps.exif_transpose(picture)
        if picture.mode.startswith(("I", "F")):  # Pillow would clip deep greys to white.
            picture = Image.fromarray(_eight_bits(np.asarray(picture), white))
        elif low_tiles and np.asarray(picture)[..., :3].max() <= _WHITES[-2] >> 8:
            picture = Image.fromarray(_deep_colours(file, picture, low_tiles, white))
        if picture.has_transparency_data:
            paper = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(paper, picture.convert("RGBA"))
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


def _declared_white(picture: Any) -> int | None:
    if picture.format == "PPM":  # Pillow has scaled it up to 16 bits, unless it declares 16.
        return None if picture.tile[0].codec_name == "raw" else _WHITES[-1]
    tags = getattr(picture, "tag_v2", {})
    declared = (
        *tags.get(_MAX_SAMPLE_VALUE, ()),
        *(2**n - 1 for n in tags.get(_BITS_PER_SAMPLE, ())),
    )
    return next((white for white in declared if white in _WHITES[:-1]), None)


def _eight_bits(values: Array, white: float | None) -> Array:
    """Fractions run to 1. Whole numbers run to `white`, or else use the least depth that fits."""
    brightest = np.nanmax(values)
    if values.dtype.kind == "f":
        white = 1.0
    elif white is None:
        widened = brightest > 255 and not np.any(values % 257)  # From 8 bits, to the full range.
        white = _WHITES[-1] if widened else next((w for w in _WHITES if w >= brightest), brightest)
    return np.rint(np.nan_to_num(values).clip(0) * (255 / max(white, brightest))).astype(np.uint8)


def _low_byte_tiles(picture: Any) -> list[Any]:
    """Of 16-bit colour, Pillow keeps the high bytes. In the other byte order, those are the low."""
    tiles = []
    for tile in picture.tile:
        layout, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        if not _DEEP_COLOUR.fullmatch(str(layout)):
            return []
        layout = layout[:-1] + _OTHER_ORDER[layout[-1]]
        tiles.append(tile._replace(args=(layout, *rest) if rest else layout))
    return tiles


def _deep_colours(file: File, high: Any, low_tiles: list[Any], white: int | None) -> Array:
    from PIL import ImageOps

    with _opened(file) as low:
        low.tile = low_tiles
        values = np.asarray(high, np.uint16) << 8 | np.asarray(ImageOps.exif_transpose(low))
    colours, opacity = values[..., :3], values[..., 3:]
    return np.dstack([_eight_bits(part, white) for part in (colours, opacity) if part.size])
