"""`dkalign stream`."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from dkalign.cli import options


@click.command()
@click.argument("model")
@click.argument("inbox")
@options.output_option("OUTDIR", "Folder for the predictions, the log and the checkpoint.")
@click.option("--adapt", is_flag=True, help="Fold each batch into the model before predicting it.")
@click.option(
    "--half-life",
    type=click.FloatRange(min=0, min_open=True),
    metavar="ROWS",
    help="With --adapt, halve a row's weight after this many newer rows.  [default: never]",
)
@click.option("--once", is_flag=True, help="Take the files that are waiting, then stop.")
@click.option(
    "--settle",
    type=click.FloatRange(min=0),
    default=2.0,
    metavar="SECONDS",
    help="Take a file once it has not changed for this long.  [default: 2]",
)
@options.proba_option
@options.reading_options
@options.scratch_option
@options.cluster_options
@options.quiet_option
def stream(
    model: str,
    inbox: str,
    output: str,
    once: bool,
    settle: float,
    scheduler: str | None,
    workers: int | None,
    memory_limit: str | None,
    quiet: bool,
    **batch_options: Any,
) -> None:
    """Predict each file that arrives in a folder, and watch for drift.

    Files in INBOX are taken in name order. Predictions go to OUTDIR/<file name>.csv, and a line
    for each file to OUTDIR/log.jsonl. The same command resumes after a stop or a crash. MODEL and
    INBOX are never changed.
    """
    with _stopping_on_signal() as stopping:
        from dkalign.jobs.stream.batches import BatchOptions
        from dkalign.jobs.stream.job import StreamJob

        del batch_options["header"], batch_options["sheet"]  # The model's own are used.
        job = StreamJob(model, inbox, output, BatchOptions(**batch_options), once, settle)
        cluster = {"scheduler": scheduler, "workers": workers, "memory_limit": memory_limit}
        counts = {"done": 0, "skipped": 0}
        if not (once or quiet):
            click.echo(f"Watching {inbox}. Ctrl-C stops.", err=True)
        for entry in job.run(stopping, **cluster):
            counts[entry["status"]] += 1
            _show(entry, quiet)
        if not quiet:
            click.echo(f"{counts['done']:,} done, {counts['skipped']:,} skipped.", err=True)


def _show(entry: dict[str, Any], quiet: bool) -> None:
    name = click.format_filename(entry["file"])
    for warning in entry["warnings"]:
        click.echo(f"Warning: {name}: {warning}", err=True)
    if entry["status"] == "skipped":
        click.echo(f"Skipped {name}: {entry['error']}", err=True)
    elif not quiet:
        drift = "" if entry["drift"] is None else f", drift {entry['drift']:.2f}"
        flag = " (flagged)" if entry["flagged"] else ""
        click.echo(f"{name}: {entry['rows']:,} row{'s' * (entry['rows'] != 1)}{drift}{flag}")


@contextmanager
def _stopping_on_signal() -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C or SIGTERM lets the batch in hand finish; the second acts as usual."""
    received: list[int] = []

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def request_stop(number: int, _frame: Any) -> None:
        received.append(number)
        restore()
        with suppress(OSError):  # Unbuffered, as the signal may have interrupted a write.
            os.write(2, b"Stopping after the batch in hand. Ctrl-C again abandons it.\n")

    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in earlier:
        signal.signal(number, request_stop)
    try:
        yield lambda: bool(received)
    finally:
        restore()
