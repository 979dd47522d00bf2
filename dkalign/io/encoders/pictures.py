"""Embed pictures with a transformers model, after its own preprocessing."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from dkalign.io.formats.files import File
from dkalign.io.formats.pictures import read_picture
from dkalign.linalg.arrays import Array, spans

_BATCH = 8


class PictureNetwork:
    def __init__(self, folder: Path, device: str) -> None:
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
        self.model = model.to(device).eval()

    def __call__(self, files: list[File]) -> Array:
        return np.concatenate([self._batch(files[part]) for part in spans(len(files), _BATCH)])

    def _batch(self, files: list[File]) -> Array:
        # One at a time, for a photograph is far larger than what the model sees of it.
        pixels = [
            self.processor(read_picture(file), return_tensors="pt")["pixel_values"]
            for file in files
        ]
        batches = [torch.cat(pixels)] if len({each.shape for each in pixels}) == 1 else pixels
        with torch.inference_mode():
            vectors = [self._pooled(batch.to(self.model.device)) for batch in batches]
            return torch.cat(vectors).cpu().numpy()

    def _pooled(self, pixels: Any) -> Any:
        output = getattr(self.model, "get_image_features", self.model)(pixel_values=pixels)
        if self.pools and (pooled := getattr(output, "pooler_output", None)) is not None:
            return pooled.flatten(1)
        states = output.last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))
