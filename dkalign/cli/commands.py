"""The flags and the help of the commands that only run their function in `jobs/`."""

from __future__ import annotations

import json
from typing import Any

import click

from dkalign.cli import options
from dkalign.cli.messages import in_flags, shown
from dkalign.formats.options import ColumnOptions, DomainOptions

on_input = options.combined(click.argument("model"), click.argument("input"))
_running = options.combined(options.reading_options(), options.running_options)


def start_workers_early(command: str, arguments: dict[str, Any]) -> None:
    if arguments.get("workers") or arguments.get("memory_limit"):
        from dkalign.cluster.forking import start_importing

        start_importing(command)


def run(command: str, quiet: bool, **arguments: Any) -> Any:
    start_workers_early(command, arguments)
    from dkalign.cli.progress import showing_progress
    from dkalign.jobs.calls import Call
    from dkalign.jobs.runs import run_call

    how = [arguments.pop(key, None) for key in ("scheduler", "workers", "memory_limit", "restart")]
    with showing_progress(quiet):
        return run_call(Call(command, arguments), *how)


@click.command()
@click.argument("source")
@click.argument("target", required=False)
@options.output_option("MODEL", "Where to save the model.")
@options.reading_options(DomainOptions)
@options.estimator_options
@options.overwrite_option
@click.option("--restart", is_flag=True, help="Discard the checkpoint of an interrupted fit.")
@options.running_options
def fit(**arguments: Any) -> None:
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
    click.echo(in_flags(run("fit", **arguments)["message"]))


@click.command()
@click.argument("file")
@options.reading_options(ColumnOptions)
@options.estimator_options
@click.option(
    "--folds",
    type=click.IntRange(min=2),
    metavar="N",
    help="The most folds. More domains are left out in groups.  [default: 20]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@click.option("--plot", metavar="PAGE", help="Also plot the scores, in this .html or .svg file.")
@options.overwrite_option
@options.running_options
def crossval(as_json: bool, **arguments: Any) -> None:
    """Score a new person, batch or instrument, by leaving each of FILE's out in turn.

    FILE has labels, and --by names each row's domain. The left-out domain is an unlabelled target
    for `dkalign fit`, and its score stands beside that of a model of the pooled others.

    \b
      dkalign crossval everyone.csv --label gesture --by person --workers 4
      dkalign crossval cells.h5ad --label cell_type --by batch --plot batches.html
    """
    from dkalign.report.writing import write_left_out

    result = run("crossval", **arguments)
    click.echo(json.dumps(result, indent=2) if as_json else shown(result))
    if plot := arguments["plot"]:
        write_left_out(result, arguments["file"], plot, arguments["overwrite"])
        click.echo(shown(f"Wrote {plot}."), err=as_json)


@click.command()
@click.argument("input")
@options.output_option("DATA.zarr", "Where to write the store.")
@options.reading_options(ColumnOptions)
@options.overwrite_option
@options.running_options
def convert(**arguments: Any) -> None:
    """Parse INPUT once into a Zarr store, for repeated runs.

    The store takes the place of INPUT in any command, and gives the same results. With --encoder
    it keeps the embeddings, so that no later run computes them again.

    \b
      dkalign convert 'books/*.jsonl.gz' --text review -o books.zarr
    """
    click.echo(shown(run("convert", **arguments)["message"]))


@click.command()
@on_input
@click.option("--label", metavar="COL", help="Column of true labels.  [default: the source's]")
@click.option("--labels", metavar="FILE", help="True labels in a file of their own, joined by id.")
@click.option("--by", metavar="COL", help="Also score each value of it.  [default: each domain]")
@options.adapt_option
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@_running
def evaluate(as_json: bool, **arguments: Any) -> None:
    """Score MODEL on the labelled rows of INPUT, beside a model of the source alone.

    Each headline score has a 95% interval. Label a random few rows, and the others narrow it.

    \b
      dkalign evaluate model.zarr field.csv --label species
      dkalign evaluate model.zarr field.csv --labels checked.csv
      dkalign evaluate model.zarr field.csv --by site
    """
    from dkalign.diagnostics.scoring.table import scores_text

    scores = run("evaluate", **arguments)
    click.echo(json.dumps(scores, indent=2) if as_json else shown(scores_text(scores)))


@click.command()
@on_input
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
def suggest(**arguments: Any) -> None:
    """List the rows of INPUT whose labels would do most to improve MODEL.

    Fill in the sheet's column "label", and fit again with it.

    \b
      dkalign suggest model.zarr field.csv -n 50 -o ask.csv
      dkalign fit lab.csv field.csv --labels ask.csv -o better.zarr
    """
    click.echo(shown(run("suggest", **arguments)["message"]))


@click.command()
@on_input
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
def transform(**arguments: Any) -> None:
    """Write MODEL's aligned features of INPUT, for another model or a search index.

    \b
      dkalign transform model.zarr lab.csv --domain source -o lab.zarr
      dkalign transform model.zarr field.csv -o field.zarr
    """
    click.echo(shown(run("transform", **arguments)["message"]))
