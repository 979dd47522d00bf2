"""`dkalign stream`."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import click

from dkalign.cli import options
from dkalign.cli.messages import in_flags
from dkalign.errors import printable


@click.command()
@click.argument("model")
@click.argument("inbox")
@options.output_option("OUTDIR", "Folder for the predictions, the log and the checkpoint.")
@click.option("--adapt", is_flag=True, help="Fold new rows and labels into their domains' maps.")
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
@click.option("--once", is_flag=True, help="Take the files that are waiting, then stop.")
@click.option(
    "--settle",
    type=click.FloatRange(min=0),
    default=2.0,
    metavar="SECONDS",
    help="Take a file once it has not changed for this long.  [default: 2]",
)
@options.proba_option
@options.reading_options()
@options.cluster_options
@options.quiet_option
def stream(
    model: str,
    inbox: str,
    output: str,
    once: bool,
    settle: float,
    labels: str | None,
    scheduler: str | None,
    workers: int | None,
    memory_limit: str | None,
    quiet: bool,
    **batch_options: Any,
) -> None:
    """Predict each file that arrives in a folder, and watch for drift.

    Files in INBOX are taken in name order. Predictions go to OUTDIR/<file name>.csv, and a line
    for each file to OUTDIR/log.jsonl. The same command resumes after a stop or a crash. MODEL and
    INBOX are never changed. Each folder may be a URL such as s3://bucket/inbox.
    """
    with _stopping_on_signal() as stopping:
        from dkalign.jobs.stream.job import StreamJob
        from dkalign.jobs.stream.options import BatchOptions

        job = StreamJob(model, inbox, output, BatchOptions(**batch_options), once, settle, labels)
        cluster = {"scheduler": scheduler, "workers": workers, "memory_limit": memory_limit}
        counts = {"done": 0, "skipped": 0}
        if not (once or quiet):
            click.echo(f"Watching {printable(inbox)}. Ctrl-C stops.", err=True)
        if (labels or job.options.target_label) and not (job.options.adapt or quiet):
            click.echo("Labels only score the model. Pass --adapt to learn from them.", err=True)
        overall = ""
        with closing(job.run(stopping, **cluster)) as entries:
            for entry in entries:
                counts[entry["status"]] += 1
                _show(entry, quiet)
                if scores := _scores(entry, "overall_"):
                    overall = f" So far: {scores}."
        if not quiet:
            click.echo(
                f"{counts['done']:,} done, {counts['skipped']:,} skipped.{overall}", err=True
            )


def _show(entry: dict[str, Any], quiet: bool) -> None:
    name = printable(entry["file"])
    for warning in entry["warnings"]:
        click.echo(f"Warning: {name}: {in_flags(warning)}", err=True)
    if entry["status"] == "skipped":
        click.echo(f"Skipped {name}: {in_flags(entry['error'])}", err=True)
    elif not quiet:
        facts = _of_labels(entry) if entry["kind"] == "labels" else _of_batch(entry)
        click.echo(f"{name}: {', '.join(filter(None, [*facts, _scores(entry)]))}")


def _of_batch(entry: dict[str, Any]) -> list[str]:
    from dkalign.io.formats.column_names import listed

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
        _counted(entry["rows"], "row"),
        f"{entry['n_domains']:,} domains" if len(domains) > 1 else "",
        f"new: {new}" * any(each["new"] for each in domains),
        drift + flag,
        f"drift in {moved}" * any(each["flagged"] for each in domains),
        expected,
    ]


def _of_labels(entry: dict[str, Any]) -> list[str]:
    early = f"{entry['unmatched']:,} with no row yet" if entry["unmatched"] else ""
    return [_counted(entry["labels"], "label"), early]


def _scores(entry: dict[str, Any], prefix: str = "") -> str:
    for key, title in {"accuracy": "accuracy", "r2": "R2"}.items():
        if (score := entry.get(prefix + key)) is not None:
            frozen, rows = entry[f"{prefix}frozen_{key}"], entry[f"{prefix}labelled"]
            return f"{title} {score:.3f} (frozen {frozen:.3f}) on {_counted(rows, 'row')}"
    return ""


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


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
