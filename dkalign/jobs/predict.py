"""Apply a saved model to a file and write the predictions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from dkalign.io.datasets import read_batch
from dkalign.io.formats.discovery import check_apart, check_exists
from dkalign.io.models.saving import load
from dkalign.io.predictions import check_destination, check_predicts, write_predictions
from dkalign.io.storage.locations import absolute
from dkalign.io.storage.workspace import check_scratch


@dataclass(frozen=True)
class PredictJob:
    """The arguments of `dkalign predict`. It runs on whatever Dask scheduler is active."""

    model: str
    input: str
    output: str
    proba: bool = False
    id: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    scratch: str | None = None
    overwrite: bool = False
    header: bool = True
    sheet: str | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.model, self.input)

    def absolute(self) -> PredictJob:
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
        check_destination(self.output, overwrite=self.overwrite)

    def run(self) -> dict[str, Any]:
        self.check()
        model = load(self.model)
        check_predicts(model, self.proba)
        reading: dict[str, Any] = {
            "id": self.id,
            "header": None if self.header else False,
            "sheet": self.sheet,
            "encoding": self.encoding,
            "decimal": self.decimal,
        }
        with read_batch(self.input, model, **reading, scratch=self.scratch) as batch:
            write_predictions(
                self.output,
                model,
                batch,
                proba=self.proba,
                overwrite=self.overwrite,
                scratch=self.scratch,
            )
        message = f"Wrote {len(batch):,} predictions to {self.output}."
        return {"output": self.output, "rows": len(batch), "message": message}
