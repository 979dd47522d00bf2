"""Real encoders of text and pictures. One file, so that few processes pay for importing torch."""

import json
import os
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import dask
import numpy as np
import pandas as pd
import pytest
import zarr
from dask_processes import Processes, eventually, kill
from encoder_models import PICTURE_ENCODER, TEXT_ENCODER, counting, needs_encoders
from PIL import Image, ImageDraw
from sample_files import articles, command, held, plants

from dkalign import AlignedClassifier, InputError, load, read_batch, read_domains
from dkalign.data.encoders import encoding, networks, weights
from dkalign.data.features.terms import TERM_COLUMNS

pytestmark = [pytest.mark.slow, needs_encoders]
SOURCE, TARGET = articles(24), articles(12, filler="le la un et avec", seed=1)


@pytest.fixture(scope="module")
def encoder():
    return weights.identify(TEXT_ENCODER)


@pytest.fixture(scope="module")
def reference(encoder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(weights.locate(encoder)), device="cpu")


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SOURCE.to_csv("s.csv", index=False)
    TARGET.drop(columns="label").to_csv("t.csv", index=False)


def refusal(*arguments):
    return command(*arguments, code=2).stderr


def test_a_row_is_its_words_then_the_librarys_embedding(files, reference, either_way):
    with (
        counting() as seen,
        read_domains("s.csv", "t.csv", encoder=TEXT_ENCODER) as domains,
        read_domains("s.csv", "t.csv") as plain,
    ):
        model, rows = domains.fit(AlignedClassifier()), held(domains.X)
        assert sorted(seen) == sorted([*SOURCE.text, *TARGET.text])
        words = rows[:, :TERM_COLUMNS] / model.encoding_.words_weight
        assert abs(words - held(plain.X)).max() < 1e-6
    expected = reference.encode(list(SOURCE.text)) * model.encoding_.embedding_weight
    np.testing.assert_allclose(rows[:, TERM_COLUMNS:].toarray(), expected, atol=1e-5)
    assert list(model.predict(["a football club", "baking bread"])) == ["sport", "food"]


@pytest.mark.parametrize(("shared", "weight"), [(0, 1), (2, 1), (8, 0.5), (50, 0.2)])
def test_the_more_words_the_domains_share_the_less_the_embedding_weighs(shared, weight):
    common = " ".join(f"word{number}" for number in range(shared))
    source, target = ([f"{common} {own} {end}" for end in "!?"] for own in ("only here", "nur da"))
    with read_domains(source, target, encoder=TEXT_ENCODER) as domains:
        embeddings = held(domains.X)[:, TERM_COLUMNS:].toarray()
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), weight, rtol=1e-4)


def test_a_long_document_is_read_to_its_end(encoder, reference):
    halves = [f"the {what} " * 50 for what in ("team won again", "soup is hot")]
    whole, empty = networks.embed(encoder, ["".join(halves), ""])
    expected = reference.encode(halves).sum(axis=0)
    np.testing.assert_allclose(whole, expected / np.linalg.norm(expected), atol=1e-5)
    assert np.linalg.norm(empty) == pytest.approx(1)
    network = networks._network(networks.astuple(encoder), "text")
    for document in ("antidisestablishmentarianism " * 300, "数据。" * 400, "a " * 254, "a " * 255):
        windows = network.windows(document)
        assert "".join(windows) == document
        assert max(map(len, reference.tokenizer(windows)["input_ids"])) <= 256
        assert len(windows) > 1 or document == "a " * 254


def test_converted_stores_are_never_encoded_again(files):
    for name in "st":
        command("convert", f"{name}.csv", "--encoder", TEXT_ENCODER, "-o", f"{name}.zarr")
    with counting() as seen:
        command("fit", "s.zarr", "t.zarr", "-o", "model.zarr")
        command("predict", "model.zarr", "t.zarr", "--proba", "-o", "stored.csv")
    assert not seen
    command("predict", "model.zarr", "t.csv", "--proba", "-o", "raw.csv")
    pd.testing.assert_frame_equal(pd.read_csv("stored.csv"), pd.read_csv("raw.csv"), atol=1e-4)
    assert TEXT_ENCODER in command("inspect", "model.zarr").output

    os.mkdir("inbox")
    shutil.copy("t.csv", "inbox")
    command("stream", "model.zarr", "inbox", "-o", "out", "--once")
    assert len(pd.read_csv("out/t.csv.csv")) == len(TARGET)
    TARGET[:0].to_csv("none.csv", index=False)
    assert "Wrote 0 " in command("predict", "model.zarr", "none.csv", "-o", "none-out.csv").output
    command("convert", "t.csv", "-o", "plain.zarr")
    assert "with no encoder" in refusal("predict", "model.zarr", "plain.zarr", "-o", "p.csv")
    assert "with no encoder" in refusal("fit", "s.zarr", "plain.zarr", "-o", "m.zarr")


def test_an_interrupted_pass_resumes(files):
    arguments = ["fit", "s.csv", "t.csv", "--encoder", TEXT_ENCODER, "-o", "model.zarr"]
    with mock.patch.object(encoding, "LOT_DOCUMENTS", 4), dask.config.set(scheduler="sync"):
        with counting(fail_after=12) as before:
            command(*arguments, code=130)
        with counting() as after:
            command(*arguments)
    assert len(before) == 12 and sorted(before + after) == sorted([*SOURCE.text, *TARGET.text])
    assert sorted(os.listdir()) == ["model.zarr", "s.csv", "t.csv"]


@pytest.mark.processes
@pytest.mark.long
def test_workers_are_checked_and_one_that_is_killed_costs_only_time(files, tmp_path, reference):
    articles(240).to_csv("many.csv", index=False)
    lots = tmp_path / ".many.zarr.encoded"
    with (
        Processes(tmp_path / "cluster") as processes,
        ThreadPoolExecutor(1) as pool,
        mock.patch.object(encoding, "LOT_DOCUMENTS", 2),
    ):
        arguments = ["convert", "many.csv", "--encoder", TEXT_ENCODER, "-o", "many.zarr"]
        arguments += ["--scheduler", processes.address]
        stranger = processes.add_worker(environment={weights.FOLDER_VARIABLE: "/nowhere"})
        assert f"Worker {stranger.address} cannot use the encoder" in refusal(*arguments)
        kill(stranger)

        def replace_worker(victim):
            eventually(lambda: len(list(lots.glob("[0-9a-f]*"))) > 3)
            kill(victim)
            finished = len(list(lots.glob("[0-9a-f]*")))
            processes.add_worker()
            return finished

        finished = pool.submit(replace_worker, processes.add_worker())
        command(*arguments)
    assert finished.result() < 120 and not lots.exists()
    stored = zarr.open("many.zarr")["embeddings"][...]
    np.testing.assert_allclose(stored, reference.encode(list(articles(240).text)), atol=1e-5)


def test_other_weights_code_and_pickles_are_refused(files, tmp_path, encoder):
    folder = shutil.copytree(weights.locate(encoder), tmp_path / "mini")
    command("fit", "s.csv", "t.csv", "--encoder", "mini", "--method", "none", "-o", "model.zarr")
    predict = ["predict", "model.zarr", "t.csv", "-o", "p.csv", "--overwrite"]
    with (folder / "model.safetensors").open("r+b") as file:
        file.seek(-4, os.SEEK_END)
        file.write(b"0000")
    assert "holds other weights" in refusal(*predict)
    folder = folder.rename(tmp_path / "moved")
    assert weights.FOLDER_VARIABLE in refusal(*predict)
    with mock.patch.dict(os.environ, {weights.FOLDER_VARIABLE: str(weights.locate(encoder))}):
        command(*predict)

    convert = ["convert", "s.csv", "--encoder", folder, "-o", "s.zarr"]
    (folder / "own.py").write_text("open('ran', 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(own))
    assert "no code of its own" in refusal(*convert)
    (folder / "modules.json").write_text('[{"type": "own.Module", "path": ""}]')
    assert "needs code of its own" in refusal(*convert)
    (folder / "modules.json").unlink()
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert "pickles are never loaded" in refusal(*convert)
    assert not os.path.exists("ran")


def test_what_is_missing_is_named(files, monkeypatch):
    plants().to_csv("plants.csv", index=False)
    assert "needs text" in refusal("convert", "plants.csv", "--encoder", TEXT_ENCODER, "-o", "o")
    assert "is not a folder" in refusal("convert", "s.csv", "--encoder", "./none", "-o", "o")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    message = refusal("convert", "s.csv", "--encoder", "not/cached", "-o", "o")
    assert "hf download not/cached --local-dir" in message and "folder as --encoder" in message
    monkeypatch.setattr(weights, "find_spec", lambda _: None)
    assert "'.[encoders]'" in refusal("convert", "s.csv", "--encoder", TEXT_ENCODER, "-o", "o")


def draw(folder, suffix, count, **style):
    for shape in ("ellipse", "rectangle"):
        (folder / shape).mkdir(parents=True)
        for index in range(count):
            picture = Image.new("RGB", (96, 96), "white")
            getattr(ImageDraw.Draw(picture), shape)([20 + 4 * index, 20, 76, 76], **style)
            picture.save(folder / shape / f"{index}{suffix}")


def test_folders_of_pictures_become_predictions(files, tmp_path):
    import torch
    from transformers import AutoModel
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    draw(tmp_path / "my photos", ".JPG", 3, fill="red")
    draw(tmp_path / "sketches", ".png", 2, outline="black", width=3)
    advice = refusal("fit", "my photos", "sketches", "-o", "model.zarr").splitlines()[-1]
    with counting() as seen:
        command(*shlex.split(advice.replace("facebook/dinov2-small", PICTURE_ENCODER))[1:])
    assert len(seen) == 10
    command("convert", "sketches", "--encoder", PICTURE_ENCODER, "-o", "sketches.zarr")
    command("predict", "model.zarr", "sketches.zarr", "-o", "predictions.csv")
    predictions = pd.read_csv("predictions.csv")
    assert list(predictions.id[:3]) == ["ellipse/0.png", "ellipse/1.png", "rectangle/0.png"]
    assert list(predictions.prediction) == ["ellipse"] * 2 + ["rectangle"] * 2

    model, path = load("model.zarr"), "sketches/rectangle/1.png"
    assert list(model.predict([path])) == ["rectangle"]
    folder = weights.locate(model.encoding_.columns.encoder)
    pixels = AutoImageProcessor.from_pretrained(folder, backend="pil")(
        Image.open(path), return_tensors="pt"
    )
    with torch.no_grad(), read_batch(path, model) as batch:
        expected = AutoModel.from_pretrained(folder)(**pixels).pooler_output.numpy().ravel()
    np.testing.assert_allclose(batch.X[0], expected / np.linalg.norm(expected), atol=1e-5)

    flat = ["sketches/ellipse", "--encoder", PICTURE_ENCODER, "-o", "flat.zarr"]
    assert "in a sub-folder" in refusal("fit", "sketches/rectangle", *flat)
    assert "2 unlabelled rows" in command("convert", *flat).output
    assert "holds no pictures" in refusal("predict", "model.zarr", "t.csv", "-o", "p.csv")
    wrong = refusal("convert", "sketches", "--encoder", TEXT_ENCODER, "-o", "o")
    assert "cannot be loaded as an encoder of pictures" in wrong
    wrong = refusal("convert", "s.csv", "--encoder", PICTURE_ENCODER, "-o", "o")
    assert "cannot be loaded as an encoder of text" in wrong
    (tmp_path / "sketches/ellipse/9.png").write_bytes(b"<html>")
    with (
        pytest.raises(InputError, match=r"ellipse/9\.png is damaged"),
        read_batch("sketches", model),
    ):
        pass
