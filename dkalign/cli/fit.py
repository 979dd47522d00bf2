"""`dkalign fit`."""

from typing import Any

import click

from dkalign.cli.messages import in_flags
from dkalign.cli.options import cluster_options, fit_options, quiet_option, restart_option


@click.command()
@fit_options
@restart_option
@cluster_options
@quiet_option
def fit(
    scheduler: str | None,
    workers: int | None,
    memory_limit: str | None,
    restart: bool,
    quiet: bool,
    **fields: Any,
) -> None:
    """Fit a model on a labelled SOURCE and an unlabelled TARGET.

    Each is a file, a folder, a glob in quotes or a URL: CSV, TSV, Excel, JSON Lines, Parquet,
    Arrow, ARFF, svmlight, .npz, .npy, .mat, .h5ad, Zarr, or a folder of text files or of pictures
    with one sub-folder a class. Without TARGET, the target is SOURCE's rows that have no label.
    If all have one, this is a model of the sources, which meets its targets later.

    \b
      dkalign fit lab.csv field.csv --label species -o model.zarr
      dkalign fit everyone.csv --label gesture --by person -o model.zarr
      dkalign fit books.jsonl kitchen.jsonl --text review -o model.zarr
      dkalign fit photos/ sketches/ --encoder facebook/dinov2-small -o model.zarr
    """
    from dkalign.cli.progress import showing_progress
    from dkalign.jobs.fit import FitJob
    from dkalign.jobs.runs import run_job

    with showing_progress(quiet):
        result = run_job(FitJob(**fields), scheduler, workers, memory_limit, restart=restart)
    click.echo(in_flags(result["message"]))
