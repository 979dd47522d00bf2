"""`dkalign evaluate`, `suggest` and `transform`."""

from __future__ import annotations

import json
from typing import Any

import click

from dkalign.cli import options
from dkalign.cli.messages import shown

_on_input = options.combined(click.argument("model"), click.argument("input"))
_running = options.combined(
    options.reading_options(), options.cluster_options, options.quiet_option
)


@click.command()
@_on_input
@click.option("--label", metavar="COL", help="Column of true labels.  [default: the source's]")
@click.option("--labels", metavar="FILE", help="True labels in a file of their own, joined by id.")
@click.option("--by", metavar="COL", help="Also score each value of it.  [default: each domain]")
@options.adapt_option
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@_running
def evaluate(as_json: bool, **fields: Any) -> None:
    """Score MODEL on the labelled rows of INPUT, beside a model of the source alone.

    Each headline score has a 95% interval. Label a random few rows, and the others narrow it.

    \b
      dkalign evaluate model.zarr field.csv --label species
      dkalign evaluate model.zarr field.csv --labels checked.csv
      dkalign evaluate model.zarr field.csv --by site
    """
    from dkalign.jobs.evaluate import EvaluateJob

    result = _run(EvaluateJob, **fields)
    click.echo(json.dumps(result["scores"], indent=2) if as_json else shown(result["message"]))


@click.command()
@_on_input
@options.output_option("SHEET", "The rows to label: .csv or .tsv.")
@click.option(
    "-n",
    "--count",
    type=click.IntRange(1, 5000),
    default=50,
    metavar="N",
    help="How many rows.  [default: 50]",
)
@click.option("--random", is_flag=True, help="Draw the rows at random, for `dkalign evaluate`.")
@options.overwrite_option
@_running
def suggest(**fields: Any) -> None:
    """List the rows of INPUT whose labels would do most to improve MODEL.

    Fill in the sheet's column "label", and fit again with it.

    \b
      dkalign suggest model.zarr field.csv -n 50 -o ask.csv
      dkalign fit lab.csv field.csv --labels ask.csv -o better.zarr
    """
    from dkalign.jobs.suggest import SuggestJob

    click.echo(shown(_run(SuggestJob, **fields)["message"]))


@click.command()
@_on_input
@options.output_option("OUT", "A Zarr store: X, and the input's id, y and by if it has them.")
@click.option(
    "--domain",
    metavar="target|source|NAME",
    help="Where the rows come from.  [default: each row's own domain, or the target]",
)
@click.option("--label", metavar="COL", help="Column of labels to keep.  [default: the source's]")
@options.adapt_option
@options.overwrite_option
@_running
def transform(**fields: Any) -> None:
    """Write MODEL's aligned features of INPUT, for another model or a search index.

    \b
      dkalign transform model.zarr lab.csv --domain source -o lab.zarr
      dkalign transform model.zarr field.csv -o field.zarr
    """
    from dkalign.jobs.transform import TransformJob

    click.echo(shown(_run(TransformJob, **fields)["message"]))


def _run(
    job: type[Any],
    scheduler: str | None,
    workers: int | None,
    memory_limit: str | None,
    quiet: bool,
    **fields: Any,
) -> dict[str, Any]:
    from dkalign.cli.progress import showing_progress
    from dkalign.jobs.runs import run_job

    with showing_progress(quiet):
        return run_job(job(**fields), scheduler, workers, memory_limit)
