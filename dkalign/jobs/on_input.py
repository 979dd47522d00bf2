"""What the jobs that take a saved model and one input have in common."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal

from dkalign.io.datasets import Batch, open_batch
from dkalign.io.features.featurizers import encoding_of
from dkalign.io.label_files import Labelled
from dkalign.jobs.job import Job


@dataclass(frozen=True)
class OnInput(Job):
    model: str
    input: str
    output: str

    _INPUTS = ("model", "input")

    def _read(
        self, model: Any, label: str | Literal[True] | None = None, domain: str = "target"
    ) -> AbstractContextManager[Batch]:
        return open_batch(self.input, model, self, label, domain)

    def _to_label(self, model: Any, batch: Batch) -> Labelled:
        classes = model.classes_.tolist() if hasattr(model, "classes_") else None
        columns = encoding_of(model).columns
        return Labelled(self.input, batch.X, batch.ids, batch.id_name, columns, classes)
