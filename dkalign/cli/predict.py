"""`dkalign predict`."""

import gc
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from dkalign.cli.messages import call_file, shown
from dkalign.cli.options import cluster_options, predict_options, quiet_option


@click.command()
@predict_options
@cluster_options
@quiet_option
def predict(
    scheduler: str | None, workers: int | None, memory_limit: str | None, quiet: bool, **fields: Any
) -> None:
    """Write MODEL's prediction for each row of INPUT, under its own domain's map.

    The model knows which columns to read and how. The output has the rows in input order, with
    their ids and a column "prediction". INPUT and OUT may be -, for standard input and output.
    An .h5ad is a copy of INPUT's cells, with the results in obs and the embedding in obsm.

    \b
      dkalign predict model.zarr field.csv -o predictions.csv
      dkalign predict model.zarr new-person.csv -o predictions.csv
      dkalign predict model.zarr query.h5ad -o annotated.h5ad
    """
    with _lasting_imports():
        import dkalign.estimators.supervised  # noqa: F401  (loading the model would)
        from dkalign.blocks.scratch import Scratch
        from dkalign.cli.progress import showing_progress
        from dkalign.jobs.predict import PredictJob
        from dkalign.jobs.runs import run_job

    piped = fields["output"] == "-"
    with Scratch(fields["scratch"]) as scratch:
        if fields["input"] == "-":  # Readers seek, which a pipe cannot.
            fields["input"] = f"{scratch.shared.url}/standard input"
            call_file(fields["input"], "standard input")
            _copy(fields["input"], "wb")
        if piped:
            fields["output"] = f"{scratch.shared.url}/predictions.csv"
        with showing_progress(quiet):
            result = run_job(PredictJob(**fields), scheduler, workers, memory_limit)
        if piped:
            _copy(fields["output"], "rb")
        else:
            click.echo(shown(result["message"]))


@contextmanager
def _lasting_imports() -> Iterator[None]:
    """Modules are never garbage, and searching them for it takes a fifth of a short run."""
    if "numpy" in sys.modules:  # Another program called us. Its objects must still be collected.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _copy(url: str, mode: str) -> None:
    """Fill a temporary file from standard input, or empty it into standard output."""
    import fsspec

    with fsspec.open(url, mode) as file:
        shutil.copyfileobj(
            *((sys.stdin.buffer, file) if mode == "wb" else (file, sys.stdout.buffer))
        )
