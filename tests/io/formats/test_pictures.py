"""Pictures as cameras and editors save them."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from dkalign import AlignmentWarning, InputError
from dkalign.io.formats.discovery import find_files
from dkalign.io.formats.files import File
from dkalign.io.formats.pictures import read_picture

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
