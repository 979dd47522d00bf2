"""`dkalign crossval`."""

import json
from typing import Any

import click

from dkalign.cli.fit import fit
from dkalign.cli.messages import shown

_NOT_OFFERED = ("source", "target", "output", "target_label", "labels", "restart")


@click.command(params=[each for each in fit.params if each.name not in _NOT_OFFERED])
@click.argument("file")
@click.option(
    "--folds",
    type=click.IntRange(min=2),
    metavar="N",
    help="The most folds. More domains are left out in groups.  [default: 20]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@click.option("--plot", metavar="PAGE", help="Also plot the scores, in this .html or .svg file.")
def crossval(
    file: str,
    as_json: bool,
    plot: str | None,
    scheduler: str | None,
    workers: int | None,
    memory_limit: str | None,
    quiet: bool,
    **fields: Any,
) -> None:
    """Score a new person, batch or instrument, by leaving each of FILE's out in turn.

    FILE has labels, and --by names each row's domain. The left-out domain is an unlabelled target
    for `dkalign fit`, and its score stands beside that of a model of the pooled others.

    \b
      dkalign crossval everyone.csv --label gesture --by person --workers 4
      dkalign crossval cells.h5ad --label cell_type --by batch --plot batches.html
    """
    from dkalign.cli.progress import showing_progress
    from dkalign.jobs.crossval.job import CrossvalJob
    from dkalign.report.writing import write_left_out

    job = CrossvalJob(source=file, target=None, output=plot or "", **fields)
    with showing_progress(quiet):
        result = job.run_on(scheduler, workers, memory_limit)
    click.echo(json.dumps(result, indent=2) if as_json else shown(result))
    if plot:
        write_left_out(result, file, plot, job.overwrite)
        click.echo(shown(f"Wrote {plot}."), err=as_json)
