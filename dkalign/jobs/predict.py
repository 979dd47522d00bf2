"""Apply a saved model to a file and write the predictions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dkalign.data.files.datasets import Batch
from dkalign.data.outputs.annotated import check_annotatable, write_annotated
from dkalign.data.outputs.predictions import (
    check_destination,
    check_predicts,
    results_of,
    write_predictions,
)
from dkalign.errors import InputError, option
from dkalign.jobs.on_input import OnInput, whose_map
from dkalign.store.saving import load


@dataclass(frozen=True, kw_only=True)
class PredictJob(OnInput):
    """The arguments of `dkalign predict`."""

    proba: bool = False
    novelty: bool = False
    interval: float | None = None
    adapt: bool | None = None

    def check(self) -> None:
        super().check()
        if self._annotates:
            check_annotatable(self.output, self.input, overwrite=self.overwrite)
        else:
            check_destination(self.output, overwrite=self.overwrite)

    def run(self) -> dict[str, Any]:
        self.check()
        model = load(self.model)
        check_predicts(model, self.proba)
        if self.interval is not None and not hasattr(model, "predict_interval"):
            raise InputError(
                f"{option('interval')} is for a regression, but this model predicts classes. "
                f"{option('proba')} says how sure it is."
            )
        with self._read(model) as batch:
            model, batch, route = model._meeting(batch, self.adapt)
            (self._annotate if self._annotates else self._write)(model, batch)
        message = f"Wrote {len(batch):,} predictions to {self.output}.{whose_map(route, batch)}"
        return {"output": self.output, "rows": len(batch), "message": message}

    @property
    def _annotates(self) -> bool:
        return self.output.lower().endswith(".h5ad")

    def _write(self, model: Any, batch: Batch) -> None:
        results = results_of(
            model, batch, proba=self.proba, novelty=self.novelty, interval=self.interval
        )
        write_predictions(self.output, results, overwrite=self.overwrite, scratch=self.scratch)

    def _annotate(self, model: Any, batch: Batch) -> None:
        results = results_of(
            model,
            batch,
            proba=self.proba,
            confidence=hasattr(model, "classes_"),
            novelty=self.novelty or model.state_.memory is not None,
            interval=self.interval,
        )
        model.set_output(transform="default")
        write_annotated(
            self.output,
            self.input,
            results.columns,
            model.transform(batch),
            categories=None if results.classes is None else {"prediction": results.classes},
            titles={"proba": results.class_titles},
            overwrite=self.overwrite,
            scratch=self.scratch,
        )
