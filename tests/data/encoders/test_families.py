"""Each family of encoders, as a tiny model of random weights, against the library's own output."""

import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from encoder_models import needs_encoders, tiny_picture_encoder, tiny_static_encoder
from PIL import Image

from dkalign import InputError, load, read_batch
from dkalign.data.encoders.networks import embed
from dkalign.data.encoders.weights import FOLDER_VARIABLE, identify
from dkalign.formats.files import File
from dkalign.linalg.arrays import unit_rows

pytestmark = needs_encoders


def unmasked(model, inputs):
    model.config.mask_ratio = 0.0
    return model.vit(**inputs).last_hidden_state[:, 0]


def image_features(model, inputs):
    return model.get_image_features(**inputs).pooler_output


EXPECTED = {
    "vit": lambda model, inputs: model.vit(**inputs).last_hidden_state[:, 0],
    "vit_mae": unmasked,
    "ijepa": lambda model, inputs: model(**inputs).last_hidden_state.mean(dim=1),
    "clip": image_features,
    "siglip": image_features,
    "siglip2": image_features,
    "resnet": lambda model, inputs: model.resnet(**inputs).pooler_output.flatten(1),
}


def saved(pixels, path):
    Image.fromarray(pixels).save(path)
    return File(str(path), 0, path.name)


@pytest.fixture
def pictures(tmp_path):
    random, shapes = np.random.default_rng(0), [(40, 40, 3), (24, 90, 3), (70, 30, 3)]
    return [saved(random.integers(256, size=s, dtype="u1"), tmp_path / f"{s}.png") for s in shapes]


@pytest.mark.parametrize("family", EXPECTED)
def test_a_picture_in_a_batch_gets_what_the_library_gives_it_alone(family, pictures, tmp_path):
    model, processor = tiny_picture_encoder(family, tmp_path / family)
    inputs = [processor(Image.open(file.url), return_tensors="pt") for file in pictures]
    expected = np.vstack([EXPECTED[family](model, each).detach().numpy() for each in inputs])
    found = embed(identify(tmp_path / family), pictures)
    np.testing.assert_allclose(found, unit_rows(expected), atol=1e-5)


def test_twelve_bits_are_encoded_as_eight_are_whatever_lies_beside_them(tmp_path):
    tiny_picture_encoder("vit", tmp_path / "vit")
    greys = np.random.default_rng(0).integers(256, size=(32, 32), dtype="u1")
    forms = [greys, *(np.rint(greys * (white / 255)).astype("u2") for white in (4095, 65535))]
    files = [saved(form, tmp_path / f"{at}.png") for at, form in enumerate(forms)]
    found = embed(identify(tmp_path / "vit"), files)
    np.testing.assert_allclose(found[1:], found[[0, 0]], atol=1e-6)


def test_a_family_that_cannot_be_used_is_refused_by_name(pictures, tmp_path):
    import torch

    tiny_picture_encoder("videomae", tmp_path / "film")
    with pytest.raises(InputError, match="type videomae gives no vector for a picture"):
        embed(identify(tmp_path / "film"), pictures)
    tiny_picture_encoder("vit", tmp_path / "noisy")
    with (
        mock.patch.object(torch.nn.Dropout, "forward", lambda _, x: x * torch.rand_like(x)),
        pytest.raises(InputError, match="type vit gives random features"),
    ):
        embed(identify(tmp_path / "noisy"), pictures)


def test_a_static_model_gives_the_mean_of_all_of_a_documents_tokens(tmp_path):
    table = tiny_static_encoder(["unknown", "tea", "milk"], tmp_path)
    found = embed(identify(tmp_path), ["milk", "tea " * 600 + "milk " * 1200, ""])
    expected = np.array([table[2], table[1] + 2 * table[2], 0 * table[0]])
    np.testing.assert_allclose(found, unit_rows(expected), atol=1e-4)


def test_a_model_of_the_first_recipe_keeps_its_features(tmp_path, monkeypatch):
    """The archive holds an I-JEPA, dark 16-bit pictures, a released model and its results."""
    zipfile.ZipFile(Path(__file__).with_name("first-recipe.zip")).extractall(tmp_path)
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path / "encoder"))
    model, expected = load(tmp_path / "model.zarr"), np.load(tmp_path / "results.npz")
    with read_batch(tmp_path / "pictures", model) as batch:
        np.testing.assert_allclose(batch.X, expected["features"], atol=1e-5)
        assert list(model.predict(batch.X)) == list(expected["predictions"])
