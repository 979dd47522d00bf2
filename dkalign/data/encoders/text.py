"""Embed documents with a sentence-transformers model, or a plain one with mean pooling."""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding

from dkalign.linalg.arrays import Array, unit_rows

_LONGEST_WINDOW = 512  # In tokens. Attention's memory grows with the square.
_SLACK = 4  # A window that is cut inside a word may come out a few tokens longer.


class TextNetwork:
    def __init__(self, folder: Path, device: str) -> None:
        self.model = SentenceTransformer(
            str(folder),
            device=device,
            trust_remote_code=False,
            local_files_only=True,
            model_kwargs={"use_safetensors": True, "dtype": torch.float32},
        )
        if isinstance(self.model[0], StaticEmbedding):  # A mean over tokens, of any number.
            self.model.tokenizer.no_truncation()
            self.window = sys.maxsize
            return
        prompt = self.model.prompts.get(self.model.default_prompt_name or "") or ""
        longest = min(self.model.max_seq_length or _LONGEST_WINDOW, _LONGEST_WINDOW)
        self.window = longest - len(self.model.tokenizer(prompt)["input_ids"])

    def __call__(self, documents: list[str]) -> Array:
        """The mean of each document's windows. The library sorts its batches by length."""
        windows = list(map(self.windows, documents))
        vectors = self.model.encode(
            [window for each in windows for window in each], show_progress_bar=False
        )
        starts = np.cumsum([0, *map(len, windows[:-1])])
        return np.add.reduceat(unit_rows(np.asarray(vectors, np.float32)), starts)

    def windows(self, document: str) -> list[str]:
        """The fewest parts, of equal numbers of tokens, that the model reads to their end."""
        if len(document.encode()) < self.window:
            return [document]
        spans = self.model.tokenizer(
            document, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )["offset_mapping"]
        if len(spans) <= self.window:
            return [document]
        count = -(-len(spans) // (self.window - _SLACK))
        cuts = [spans[len(spans) * part // count][0] for part in range(1, count)]
        return [document[start:stop] for start, stop in pairwise([0, *cuts, len(document)])]
