"""What the jobs that take a saved model and one input have in common."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

from dkalign.io.datasets import Batch, read_batch
from dkalign.io.features.featurizers import encoding_of
from dkalign.io.formats.discovery import check_apart, check_exists
from dkalign.io.label_files import Labelled
from dkalign.io.storage.locations import absolute
from dkalign.io.storage.workspace import check_scratch


@dataclass(frozen=True)
class OnInput:
    """Their shared arguments. A job runs on whatever Dask scheduler is active."""

    model: str
    input: str
    output: str
    _: KW_ONLY
    id: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    header: bool = True
    sheet: str | None = None
    scratch: str | None = None
    overwrite: bool = False

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.model, self.input)

    def absolute(self) -> Self:
        """The same job, for a process with another working directory."""
        model, input, output = map(absolute, (self.model, self.input, self.output))
        scratch = self.scratch and absolute(self.scratch)
        return replace(self, model=model, input=input, output=output, scratch=scratch)

    def check(self) -> None:
        """Refuse what can be refused without reading data."""
        for path in self.inputs:
            check_exists(path)
        check_scratch(self.scratch)
        check_apart(self.output, self.inputs)

    def _read(self, model: Any, label: str | bool | None = None) -> AbstractContextManager[Batch]:
        return read_batch(
            self.input,
            model,
            id=self.id,
            target_label=label,
            header=None if self.header else False,
            sheet=self.sheet,
            encoding=self.encoding,
            decimal=self.decimal,
            scratch=self.scratch,
        )

    def _to_label(self, model: Any, batch: Batch) -> Labelled:
        classes = model.classes_.tolist() if hasattr(model, "classes_") else None
        columns = encoding_of(model).columns
        return Labelled(self.input, batch.X, batch.ids, batch.id_name, columns, classes)
