"""Apply a saved model to a file and write the predictions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dkalign.io.models.saving import load
from dkalign.io.predictions import check_destination, check_predicts, write_predictions
from dkalign.jobs.on_input import OnInput


@dataclass(frozen=True, kw_only=True)
class PredictJob(OnInput):
    """The arguments of `dkalign predict`."""

    proba: bool = False

    def check(self) -> None:
        super().check()
        check_destination(self.output, overwrite=self.overwrite)

    def run(self) -> dict[str, Any]:
        self.check()
        model = load(self.model)
        check_predicts(model, self.proba)
        with self._read(model) as batch:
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
