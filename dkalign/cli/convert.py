"""`dkalign convert`."""

from typing import Any

import click

from dkalign.cli import options
from dkalign.cli.messages import shown
from dkalign.formats.options import ColumnOptions


@click.command()
@click.argument("input")
@options.output_option("DATA.zarr", "Where to write the store.")
@options.reading_options(ColumnOptions)
@options.overwrite_option
@options.cluster_options
@options.quiet_option
def convert(
    scheduler: str | None, workers: int | None, memory_limit: str | None, quiet: bool, **fields: Any
) -> None:
    """Parse INPUT once into a Zarr store, for repeated runs.

    The store takes the place of INPUT in any command, and gives the same results. With --encoder
    it keeps the embeddings, so that no later run computes them again.

    \b
      dkalign convert 'books/*.jsonl.gz' --text review -o books.zarr
    """
    from dkalign.cli.progress import showing_progress
    from dkalign.jobs.convert import ConvertJob
    from dkalign.jobs.runs import run_job

    with showing_progress(quiet):
        result = run_job(ConvertJob(**fields), scheduler, workers, memory_limit)
    click.echo(shown(result["message"]))
