"""`dkalign predict`."""

from typing import Any

import click

from dkalign.cli.options import cluster_options, predict_options, quiet_option


@click.command()
@predict_options
@cluster_options
@quiet_option
def predict(
    scheduler: str | None, workers: int | None, memory_limit: str | None, quiet: bool, **fields: Any
) -> None:
    """Write MODEL's prediction for each target row of INPUT.

    The model knows which columns to read and how. The output has the rows in input order, with
    their ids and a column "prediction".

    \b
      dkalign predict model.zarr field.csv -o predictions.csv
    """
    from dkalign.cli.progress import showing_progress
    from dkalign.jobs.predict import PredictJob
    from dkalign.jobs.runs import run_job

    with showing_progress(quiet):
        result = run_job(PredictJob(**fields), scheduler, workers, memory_limit)
    click.echo(result["message"])
