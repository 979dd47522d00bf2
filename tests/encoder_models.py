"""Real encoders that tests download, tiny ones that they build, and a count of what is encoded."""

import json
from contextlib import contextmanager
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest

from dkalign.data.encoders import encoding

TEXT_ENCODER, PICTURE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2", "microsoft/resnet-50"
needs_encoders = pytest.mark.skipif(
    find_spec("sentence_transformers") is None, reason="needs pip install '.[encoders]'"
)


@contextmanager
def counting(fail_after=None):
    """Yield the list of the rows that are encoded in this process."""
    seen, embed = [], encoding.embed

    def counted(encoder, items):
        if fail_after is not None and len(seen) >= fail_after:
            raise KeyboardInterrupt
        seen.extend(items)
        return embed(encoder, items)

    with mock.patch.object(encoding, "embed", counted):
        yield seen


_SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_LAYERS = {**_SMALL, "intermediate_size": 16}
_VIT = {**_LAYERS, "image_size": 32, "patch_size": 8}
_DECODER = {f"decoder_{name}": value for name, value in _LAYERS.items()}
_SQUARE = {"size": {"height": 32, "width": 32}}
_CROPPED = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
_PAIRED = {"text_config": {**_LAYERS, "vocab_size": 9, "bos_token_id": 1, "eos_token_id": 2}}
# By family: the class that saves the checkpoint, its configuration, and its image processor's.
PICTURE_FAMILIES = {
    "vit": ("ViTForImageClassification", _VIT, "ViT", _SQUARE),
    "vit_mae": ("ViTMAEForPreTraining", {**_VIT, **_DECODER}, "ViT", _SQUARE),
    "ijepa": ("IJepaModel", _VIT, "ViT", _SQUARE),
    "clip": ("CLIPModel", {**_PAIRED, "vision_config": _VIT}, "CLIP", _CROPPED),
    "siglip": ("SiglipModel", {**_PAIRED, "vision_config": _VIT}, "Siglip", _SQUARE),
    "siglip2": (
        "Siglip2Model",
        {**_PAIRED, "vision_config": {**_LAYERS, "patch_size": 8, "num_patches": 16}},
        "Siglip2",
        {"patch_size": 8, "max_num_patches": 16},
    ),
    "resnet": (
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]},
        "ConvNext",
        {"size": {"shortest_edge": 32}},
    ),
    "videomae": ("VideoMAEModel", _VIT, "ViT", _SQUARE),
}


def tiny_picture_encoder(family, folder):
    """Save a model of random weights. Return it, and its image processor."""
    import torch
    import transformers
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    name, settings, processor, sizes = PICTURE_FAMILIES[family]
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    (model := kind(kind.config_class(**settings)).eval()).save_pretrained(folder)
    sizes = {"image_processor_type": f"{processor}ImageProcessor", **sizes}
    (folder / "preprocessor_config.json").write_text(json.dumps(sizes))
    return model, AutoImageProcessor.from_pretrained(folder, backend="pil")


def tiny_static_encoder(words, folder):
    """Save a table of random vectors, one a word, as a sentence-transformers model. Return it."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, words[0]))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(512)
    table = np.random.default_rng(0).normal(size=(len(words), 8)).astype(np.float32)
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, table)], device="cpu").save(str(folder))
    return table
