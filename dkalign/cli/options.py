"""Arguments and options that several commands share. Their names are the jobs' field names."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

Decorator = Callable[[Any], Any]


def combined(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, outer: outer(inner), reversed(decorators), command)


def output_option(metavar: str, description: str) -> Decorator:
    return click.option("-o", "--output", required=True, metavar=metavar, help=description)


overwrite_option = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
proba_option = click.option("--proba", is_flag=True, help="Add each class's probability.")
restart_option = click.option(
    "--restart", is_flag=True, help="Discard the checkpoint of an interrupted fit."
)
scratch_option = click.option(
    "--scratch",
    metavar="DIR",
    help="Folder or URL for temporary data, seen by every worker.  [default: the system's]",
)

cluster_options = combined(
    click.option(
        "--scheduler", metavar="ADDR", help="Run on this Dask scheduler (address or JSON file)."
    ),
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="Start N worker processes on this machine.  [default: threads]",
    ),
    click.option("--memory-limit", metavar="SIZE", help="Memory of each such worker, as in 2GB."),
)

reading_options = combined(
    click.option("--id", "id", metavar="COL", help="Column that names the rows; never a feature."),
    click.option(
        "--no-header",
        "header",
        flag_value=False,
        default=True,
        help="The first line is data; the columns are 'column 1', 'column 2' ...",
    ),
    click.option("--sheet", metavar="NAME", help="Sheet of a workbook.  [default: the first]"),
    click.option(
        "--encoding", metavar="NAME", help="Text encoding.  [default: Unicode or Windows-1252]"
    ),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="Decimal mark.  [default: detected]"
    ),
)

column_options = combined(
    click.option(
        "--label",
        metavar="COL",
        help="Column of labels; for an array, a .npy file of them.  [default: label]",
    ),
    click.option("--text", metavar="COL", multiple=True, help="Learn from this column's words."),
    click.option("--numeric", metavar="COL", multiple=True, help="Read this column as numbers."),
    click.option(
        "--categorical", metavar="COL", multiple=True, help="Read this column as categories."
    ),
    click.option(
        "--date",
        metavar="COL",
        multiple=True,
        help="Learn from this column's hour, weekday and month.",
    ),
    click.option(
        "--encoder",
        metavar="NAME_OR_FOLDER",
        help="Pretrained model that embeds the text, or a folder of pictures.",
    ),
    click.option(
        "--single-words",
        is_flag=True,
        help="Leave out word pairs and character grams: far quicker, and less accurate.",
    ),
    click.option("--ignore", metavar="COL", multiple=True, help="Leave this column out."),
    click.option(
        "--weight", metavar="COL", help="Column of source rows' weights; never a feature."
    ),
    click.option("--regression", is_flag=True, help="Labels are quantities, not classes."),
    reading_options,
)

fit_options = combined(
    click.argument("source"),
    click.argument("target"),
    output_option("MODEL", "Where to save the model."),
    column_options,
    click.option(
        "--target-label", metavar="COL", help="Also learn from the target's labels in this column."
    ),
    click.option(
        "--labels", metavar="FILE", help="Also learn from target labels in this file, joined by id."
    ),
    click.option(
        "--class-weight",
        type=click.Choice(["balanced"]),
        help="Give every class the same total weight.",
    ),
    click.option(
        "--method",
        type=click.Choice(["auto", "kot", "kwc", "coral", "gmcv", "none"], case_sensitive=False),
        help="How to align the domains.  [default: auto, or the one whose option is given]",
    ),
    click.option(
        "--components", type=click.IntRange(min=1), metavar="D", help="Dimensions to keep."
    ),
    click.option(
        "--kernel",
        type=click.Choice(["rbf", "linear", "poly", "laplacian", "cosine"], case_sensitive=False),
        help="Kernel of kot and kwc.  [default: rbf]",
    ),
    click.option(
        "--solver",
        type=click.Choice(["auto", "exact", "landmarks"], case_sensitive=False),
        help="Solver of kot and kwc.  [default: auto]",
    ),
    click.option(
        "--landmarks",
        type=click.IntRange(min=1),
        metavar="M",
        help="Number of landmarks; with --method auto, the most that the model may grow to.",
    ),
    click.option(
        "--clusters", metavar="N|classes", help="Map gmcv cluster by cluster.  [default: one map]"
    ),
    click.option(
        "--rotate/--no-rotate", default=None, help="Turn the source before pairing clusters."
    ),
    click.option(
        "--normalize",
        type=click.Choice(["none", "l2", "zscore"], case_sensitive=False),
        help="Scaling of each domain.  [default: auto decides; other methods z-score tables]",
    ),
    click.option(
        "--seed",
        type=click.IntRange(0, 2**32 - 1),
        default=0,
        metavar="N",
        help="Seed of every random draw.  [default: 0]",
    ),
    scratch_option,
    overwrite_option,
)
"""Everything that makes a `FitJob`."""

predict_options = combined(
    click.argument("model"),
    click.argument("input"),
    output_option("OUT", "Predictions: .csv, .tsv, .parquet, .zarr, or - for CSV on stdout."),
    proba_option,
    reading_options,
    scratch_option,
    overwrite_option,
)
"""Everything that makes a `PredictJob`."""
