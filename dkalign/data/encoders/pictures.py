"""Embed pictures with a transformers model, after its own preprocessing."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from dkalign.formats.files import File
from dkalign.formats.pictures import read_picture
from dkalign.linalg.arrays import Array, spans

_BATCH = 8
_CLASS_TOKENS = ("cls_token", "class_embedding", "class_token")


class PictureNetwork:
    def __init__(self, folder: Path, device: str, recipe: int) -> None:
        safely = {"trust_remote_code": False, "local_files_only": True}
        # Pillow's resizing, so that a machine with torchvision gives the same features.
        self.processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **safely)
        model, loading = AutoModel.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **safely
        )
        # A classifier's checkpoint may have no pooler, which would be given random weights.
        self.pools = not any("pooler" in key for key in loading["missing_keys"])
        if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise ValueError(f"it has no weights for {missing[0]}")
        if hasattr(model.config, "mask_ratio"):  # ViT-MAE hides patches even in evaluation.
            model.config.mask_ratio = 0.0
        self.model, self.finds_depth = model.to(device).eval(), recipe > 1
        self.forward = getattr(model, "get_image_features", model.forward)
        self.takes = set(inspect.signature(self.forward).parameters)
        names = (name.rpartition(".")[2] for name, _ in model.named_parameters())
        self.has_class_token = recipe == 1 or any(name in _CLASS_TOKENS for name in names)
        self._try_out(model.config.model_type)

    def __call__(self, files: list[File]) -> Array:
        def batch(part: slice) -> Array:
            # One at a time, for a photograph is far larger than what the model sees of it.
            return self._batch(
                [self._inputs(read_picture(f, self.finds_depth)) for f in files[part]]
            )

        return np.concatenate(list(map(batch, spans(len(files), _BATCH))))

    def _try_out(self, family: str) -> None:
        """Refuse a family that needs more than a picture, or whose features are left to chance."""
        try:
            inputs = self._inputs(Image.radial_gradient("L").convert("RGB"))
            first, second = self._batch([inputs, inputs])
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(f"a model of type {family} gives no vector for a picture") from error
        if not np.linalg.norm(first - second) <= 1e-3 * np.linalg.norm(first):
            raise ValueError(f"a model of type {family} gives random features")

    def _inputs(self, picture: Any) -> dict[str, Any]:
        """The pixels, and whatever else the network takes: NaFlex has a mask and a shape."""
        inputs = self.processor(picture, return_tensors="pt")
        return {name: inputs[name] for name in {"pixel_values"} | (self.takes & set(inputs))}

    def _batch(self, pictures: list[dict[str, Any]]) -> Array:
        """Pictures of unequal sizes go alone. Padding would make each depend on the others."""
        if len({each["pixel_values"].shape for each in pictures}) == 1:
            pictures = [{name: torch.cat([p[name] for p in pictures]) for name in pictures[0]}]
        with torch.inference_mode():
            return torch.cat(list(map(self._pooled, pictures))).cpu().numpy()

    def _pooled(self, inputs: dict[str, Any]) -> Any:
        output = self.forward(**{name: each.to(self.model.device) for name, each in inputs.items()})
        if self.pools and (pooled := getattr(output, "pooler_output", None)) is not None:
            return pooled.flatten(1)
        if (states := output.last_hidden_state).ndim == 3:
            return states[:, 0] if self.has_class_token else states.mean(dim=1)
        return states.mean(dim=(2, 3))
