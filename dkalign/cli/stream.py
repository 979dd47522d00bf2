"""`dkalign stream`."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import click

from dkalign.cli import options
from dkalign.cli.inspect import wrapped_option
from dkalign.cli.messages import in_flags, shown
from dkalign.errors import printable

_SHOWN_COLUMNS = 3


@click.command()
@click.argument("model")
@click.argument("inbox")
@options.output_option("OUTDIR", "Folder for the predictions, the log and the checkpoint.")
@click.option(
    "--adapt/--no-adapt",
    default=None,
    help="Fold all rows and labels into their domains' maps; or change nothing.  [default: only "
    "new domains are followed]",
)
@click.option(
    "--half-life",
    type=click.FloatRange(min=0, min_open=True),
    metavar="ROWS",
    help="With --adapt, halve a row's weight after this many newer rows.  [default: never]",
)
@click.option(
    "--target-label",
    metavar="COL",
    help="Column of labels. They score the predictions and then, with --adapt, are learnt.",
)
@click.option(
    "--labels", metavar="FOLDER", help="Watch this folder for files of ids and their labels."
)
@click.option(
    "--once",
    is_flag=True,
    help="Take the files that are waiting, then stop. Exit 2 if one is skipped.",
)
@click.option(
    "--settle",
    type=click.FloatRange(min=0),
    default=2.0,
    metavar="SECONDS",
    help="Take a file once it has not changed for this long.  [default: 2]",
)
@wrapped_option
@options.proba_option
@click.option(
    "--format",
    type=click.Choice(["csv", "parquet"]),
    default="csv",
    help="Format of the predictions.  [default: csv]",
)
@options.reading_options()
@options.cluster_options
@options.quiet_option
def stream(
    scheduler: str | None, workers: int | None, memory_limit: str | None, quiet: bool, **fields: Any
) -> None:
    """Predict each file that arrives in a folder, and watch for drift.

    Files in INBOX are taken in name order. Predictions go to OUTDIR/<file name>.csv, unreadable
    rows to OUTDIR/rejected, and a line for each file to OUTDIR/log.jsonl. The same command resumes
    after a stop or a crash. MODEL and INBOX are never changed. Each folder may be a URL such as
    s3://bucket/inbox.
    """
    with _stopping_on_signal() as stopping:
        from dkalign.jobs.calls import Call
        from dkalign.jobs.runs import connected
        from dkalign.streaming.job import StreamJob
        from dkalign.streaming.summary import Summary

        call, job = Call("stream", fields), StreamJob(**fields)
        call.check()
        if not (job.once or quiet):
            click.echo(f"Watching {printable(job.inbox)}. Ctrl-C stops.", err=True)
        if (job.labels or job.target_label) and not (job.adapt or quiet):
            click.echo("Labels only score the model. Pass --adapt to learn from them.", err=True)
        with connected(call, scheduler, workers, memory_limit) as scratch:
            job = replace(job, scratch=scratch or job.scratch)
            result = job.follow(Summary(), stopping, partial(_show, quiet))
        if not quiet:
            click.echo(shown(result["message"]), err=True)


def _show(quiet: bool, entry: dict[str, Any]) -> None:
    from dkalign.diagnostics.changes import table_lines
    from dkalign.streaming.summary import class_scores, counted, score

    name = printable(entry["file"])
    for warning in entry["warnings"]:
        click.echo(f"Warning: {name}: {in_flags(warning)}", err=True)
    if entry["status"] == "skipped":
        click.echo(f"Skipped {name}: {in_flags(entry['error'])}", err=True)
    elif not quiet:
        if entry["kind"] == "labels":
            early = f"{entry['unmatched']:,} with no row yet" * bool(entry["unmatched"])
            facts = [counted(entry["labels"], "label"), early]
        else:
            facts = [counted(entry["rows"], "row"), *_of_batch(entry)]
        so_far = score(entry, "overall_")
        measured = [score(entry) or (so_far and f"so far {so_far}")]
        measured += [class_scores(entry.get("classes", []))]
        click.echo(
            f"{name}: {'; '.join(filter(None, [*measured, ', '.join(filter(None, facts))]))}"
        )
        for line in islice(table_lines(entry), 1 + _SHOWN_COLUMNS) if "columns" in entry else ():
            click.echo(f"  {line}")


def _of_batch(entry: dict[str, Any]) -> list[str]:
    from dkalign.formats.column_names import listed

    drift = "" if entry["drift"] is None else f"drift {entry['drift']:.2f}"
    flag, expected = " (flagged)" * bool(entry["flagged"]), ""
    if "expected_accuracy" in entry:
        expected = f"expected accuracy {entry['expected_accuracy']:.2f}"
    elif "expected_error" in entry:
        expected = f"expected error {entry['expected_error']:.3g}"
    domains = entry.get("domains", [])
    new, moved = (
        listed(str(each["name"]) for each in domains if each[key]) for key in ("new", "flagged")
    )
    return [
        f"{entry['n_domains']:,} domains" if len(domains) > 1 else "",
        f"new: {new}" * any(each["new"] for each in domains),
        drift + flag,
        f"drift in {moved}" * any(each["flagged"] for each in domains),
        expected,
    ]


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
