"""`dkalign predict`."""

import shutil
import sys
from typing import Any

import click

from dkalign.cli import options
from dkalign.cli.commands import on_input, run, start_workers_early
from dkalign.cli.messages import call_file, shown


@click.command()
@on_input
@options.output_option("OUT", "Predictions: .csv, .tsv, .parquet, .zarr, .h5ad, or - for stdout.")
@options.proba_option
@click.option("--novelty", is_flag=True, help="Add how unlike every class a row is, 0 to 1.")
@click.option(
    "--interval",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="LEVEL",
    help="Add the ends between which this share of a regression's true values lie.",
)
@options.adapt_option
@options.reading_options()
@options.overwrite_option
@options.running_options
def predict(**arguments: Any) -> None:
    """Write MODEL's prediction for each row of INPUT, under its own domain's map.

    The model knows which columns to read and how. The output has the rows in input order, with
    their ids and a column "prediction". INPUT and OUT may be -, for standard input and output.
    An .h5ad is a copy of INPUT's cells, with the results in obs and the embedding in obsm.

    \b
      dkalign predict model.zarr field.csv -o predictions.csv
      dkalign predict model.zarr new-person.csv -o predictions.csv
      dkalign predict model.zarr query.h5ad -o annotated.h5ad
    """
    start_workers_early("predict", arguments)
    from dkalign.blocks.scratch import Scratch

    piped = arguments["output"] == "-"
    with Scratch(arguments["scratch"]) as scratch:
        if arguments["input"] == "-":  # Readers seek, which a pipe cannot.
            arguments["input"] = f"{scratch.shared.url}/standard input"
            call_file(arguments["input"], "standard input")
            _copy(arguments["input"], "wb")
        if piped:
            arguments["output"] = f"{scratch.shared.url}/predictions.csv"
        result = run("predict", **arguments)
        if piped:
            _copy(arguments["output"], "rb")
        else:
            click.echo(shown(result["message"]))


def _copy(url: str, mode: str) -> None:
    """Fill a temporary file from standard input, or empty it into standard output."""
    import fsspec

    with fsspec.open(url, mode) as file:
        shutil.copyfileobj(
            *((sys.stdin.buffer, file) if mode == "wb" else (file, sys.stdout.buffer))
        )
