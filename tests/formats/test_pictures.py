"""Pictures as cameras and editors save them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from dkalign import AlignmentWarning, InputError
from dkalign.formats.discovery import find_files
from dkalign.formats.files import File
from dkalign.formats.pictures import read_picture

GREYS = np.full((16, 32), 255, np.uint8)
GREYS[:8, :8], GREYS[8:, 8:16] = 0, 128
PLAIN = Image.fromarray(GREYS)


def read(path):
    return np.asarray(read_picture(File(str(path), 0, path.name)))


def turned():
    picture = PLAIN.rotate(90, expand=True)
    picture.getexif()[ExifTags.Base.Orientation] = 6
    return picture


def ink_on_nothing():
    return Image.fromarray(np.dstack([np.zeros((16, 32, 3), np.uint8), 255 - GREYS]))


@pytest.mark.parametrize(
    ("suffix", "picture"),
    [
        *((suffix, PLAIN) for suffix in ("png", "gif", "bmp", "tif", "pgm", "jpg")),
        ("webp", PLAIN.convert("RGB")),
        ("jpg", PLAIN.convert("CMYK")),
        ("jpg", turned()),
        ("png", ink_on_nothing()),
        ("png", ink_on_nothing().convert("LA")),
        ("png", ink_on_nothing().quantize()),
        ("png", Image.fromarray(GREYS.astype(np.uint16) * 257)),
        ("tif", Image.fromarray(GREYS.astype(np.float32) / 255)),
    ],
)
def test_every_form_is_the_same_picture(suffix, picture, tmp_path):
    options = {"exif": picture.getexif()} if suffix == "jpg" else {"lossless": True}
    picture.save(tmp_path / f"a.{suffix}", **options)
    np.testing.assert_allclose(read(tmp_path / f"a.{suffix}"), np.dstack([GREYS] * 3), atol=3)


def deep(values, bits):
    return np.rint(values * ((2**bits - 1) / 255)).astype(np.uint16)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_greys_may_use_only_some_of_sixteen_bits(bits, suffix, tmp_path):
    Image.fromarray(deep(GREYS, bits)).save(path := tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read(path)[..., 0], GREYS)


def deep_png(path, values):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    height, width, count = values.shape
    header = struct.pack(">IIBB3x", width, height, 16, {3: 2, 4: 6}[count])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = map(chunk, [b"IHDR" + header, b"IDAT" + rows, b"IEND"])
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))


def deep_tiff(path, values, deflated=False):
    (height, width, count), data = values.shape, values.astype("<u2").tobytes()
    data = zlib.compress(data).ljust(len(data), b"\0") if deflated else data
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflated else 1, 262: 2, 273: 8}
    tags |= {277: count, 279: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    start = b"II*\0" + struct.pack("<I", 8 + len(data))
    path.write_bytes(start + data + struct.pack("<H", len(tags)) + entries + bytes(4))


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize(
    "save",
    [
        deep_png,
        lambda path, values: deep_png(path, np.dstack([values, np.full(GREYS.shape, 65535)])),
        deep_tiff,
        lambda path, values: deep_tiff(path, values, deflated=True),
    ],
)
def test_colours_may_use_only_some_of_sixteen_bits(bits, save, tmp_path):
    colours = np.random.default_rng(0).integers(256, size=(*GREYS.shape, 3))
    save(tmp_path / "a", deep(colours, bits))
    np.testing.assert_array_equal(read(tmp_path / "a"), colours)


def test_a_dark_picture_stays_dark_if_its_file_shows_the_depth(tmp_path):
    dark = GREYS // 8
    Image.fromarray(deep(dark, 16)).save(tmp_path / "widened.png")
    Image.fromarray(deep(dark, 12)).save(tmp_path / "tagged.tif", tiffinfo={281: 4095})
    (tmp_path / "a.pgm").write_bytes(b"P5 32 16 4095 " + deep(dark, 12).astype(">u2").tobytes())
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read(path)[..., 0], dark)


def test_a_broken_or_huge_picture_is_named(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:900])
    (tmp_path / "empty.jpg").touch()
    for name in ("cut.jpg", "empty.jpg"):
        with pytest.raises(InputError, match=f"{name} is damaged"):
            read(tmp_path / name)
    for side in (9_000, 10_000, 60_000):
        (tmp_path / "huge.pgm").write_text(f"P5 {side} {side} 255 ")
        with pytest.raises(InputError, match=r"huge\.pgm has more than 80,000,000 pixels"):
            read(tmp_path / "huge.pgm")


def test_a_thin_strip_is_squeezed(tmp_path):
    Image.new("L", (9000, 1)).save(tmp_path / "rule.png")
    assert read(tmp_path / "rule.png").shape == (1, 20, 3)


@pytest.mark.parametrize(("count", "form"), [(5, "delimited"), (11, "pictures")])
def test_plots_beside_a_table_and_an_index_beside_pictures(count, form, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    for index in range(count):
        PLAIN.save(tmp_path / f"{index}.png")
    with pytest.warns(AlignmentWarning, match="left out"):
        assert find_files(tmp_path).format == form
