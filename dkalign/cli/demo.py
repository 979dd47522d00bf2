"""`dkalign demo`."""

import sys
import tempfile
from pathlib import Path

import click

from dkalign.cli.options import quiet_option

_WORKERS = 2
_TITLES = {"none": "without alignment", "kot": "with KOT", "kwc": "with KWC", "auto": "with auto"}


@click.command()
@quiet_option
def demo(quiet: bool) -> None:
    """Run the whole job on bundled digits, on a local cluster."""
    from dkalign.cli.progress import showing_progress
    from dkalign.cluster.connect import connect
    from dkalign.jobs.demo import accuracy_of, write_digits

    with tempfile.TemporaryDirectory(prefix="dkalign-demo-") as name:
        truth = write_digits(Path(name))
        click.echo(
            "Source: clean handwritten digits, with labels.\n"
            f"Target: {len(truth)} other digits, blurred, faded and shaded, without labels.\n"
            f"Fitting on {_WORKERS} local Dask workers.\n"
        )
        with connect(workers=_WORKERS):
            click.echo("Accuracy on the target")
            for method, title in _TITLES.items():
                with showing_progress(quiet or not sys.stderr.isatty()):
                    accuracy = accuracy_of(method, Path(name), truth)
                click.echo(f"  {title:<18} {accuracy:6.1%}")
    click.echo(
        "\nOn your own files:\n"
        "  dkalign fit source.csv target.csv --label COLUMN -o model.zarr\n"
        "  dkalign predict model.zarr target.csv -o predictions.csv"
    )
