"""Apply a saved model to a file and write the predictions."""

from __future__ import annotations

from typing import Any

from dkalign.data.outputs.predictions import (
    check_destination,
    check_predicts,
    results_of,
    write_predictions,
)
from dkalign.errors import InputError, option
from dkalign.formats.options import InputOptions
from dkalign.jobs.on_input import read_for, whose_map
from dkalign.store.saving import load_stand_in


def check(input: str, output: str, overwrite: bool = False, **_: Any) -> None:
    if _is_of_cells(output):
        from dkalign.data.outputs.annotated import check_annotatable

        check_annotatable(output, input, overwrite=overwrite)
    else:
        check_destination(output, overwrite=overwrite)


def predict(
    model: str,
    input: str,
    output: str,
    overwrite: bool = False,
    proba: bool = False,
    novelty: bool = False,
    interval: float | None = None,
    adapt: bool | None = None,
    **options: Any,
) -> dict[str, Any]:
    reading, fitted, of_cells = InputOptions(**options), load_stand_in(model), _is_of_cells(output)
    check_predicts(fitted, proba)
    if interval is not None and not hasattr(fitted, "predict_interval"):
        raise InputError(
            f"{option('interval')} is for a regression, but this model predicts classes. "
            f"{option('proba')} says how sure it is."
        )
    with read_for(fitted, input, reading) as batch:
        fitted, batch, route = fitted._meeting(batch, adapt)
        novelty = novelty or (of_cells and fitted.state_.memory is not None)
        results = results_of(
            fitted, batch, proba=proba, confidence=of_cells, novelty=novelty, interval=interval
        )
        if of_cells:
            from dkalign.data.outputs.annotated import write_annotated

            write_annotated(
                output,
                input,
                results.columns,
                fitted.transform(batch),
                categories=None if results.classes is None else {"prediction": results.classes},
                titles={"proba": results.class_titles},
                overwrite=overwrite,
                scratch=reading.scratch,
            )
        else:
            write_predictions(output, results, overwrite=overwrite, scratch=reading.scratch)
    message = f"Wrote {len(batch):,} predictions to {output}.{whose_map(route, batch)}"
    return {"output": output, "rows": len(batch), "message": message}


def _is_of_cells(output: str) -> bool:
    return output.lower().endswith(".h5ad")
