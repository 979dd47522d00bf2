"""`dkalign convert`."""

from typing import Any

import click

from dkalign.cli import options


@click.command()
@click.argument("input")
@options.output_option("DATA.zarr", "Where to write the store.")
@options.column_options
@options.scratch_option
@options.overwrite_option
@options.cluster_options
@options.quiet_option
def convert(
    scheduler: str | None, workers: int | None, memory_limit: str | None, quiet: bool, **fields: Any
) -> None:
    """Parse INPUT once into a Zarr store, for repeated runs.

    The store takes the place of INPUT in any command, and gives the same results.

    \b
      dkalign convert 'books/*.jsonl.gz' --text review -o books.zarr
    """
    from dkalign.cli.progress import showing_progress
    from dkalign.io.storage.locations import absolute
    from dkalign.jobs.connect import connect
    from dkalign.jobs.convert import ConvertJob
    from dkalign.jobs.preflight import check_paths

    job = ConvertJob(**fields)
    job.check()
    with showing_progress(quiet), connect(scheduler, workers, memory_limit) as client:
        if client is not None and client.cluster is None:
            check_paths(client, [absolute(job.input)], [absolute(job.output)])
        result = job.run()
    click.echo(result["message"])
