"""`dkalign submit`, `status`, `wait` and `cancel`: jobs that outlive their client."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dkalign.cli.options import fit_options, predict_options, quiet_option, restart_option
from dkalign.errors import InputError

if TYPE_CHECKING:
    from dkalign.jobs.detached.ledger import Status
    from dkalign.jobs.runs import Job

_LOG_SECONDS = 10
_STILL_RUNNING = 124  # As timeout(1) exits.

_scheduler_option = click.option(
    "--scheduler", metavar="ADDR", help="The Dask scheduler (address or JSON file)."
)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print the status as JSON.")


@click.group()
def submit() -> None:
    """Start a job on a cluster, print its id and return."""


@submit.command("fit")
@fit_options
@restart_option
@_scheduler_option
def submit_fit(scheduler: str | None, restart: bool, **fields: Any) -> None:
    """Run `dkalign fit` on the cluster."""
    from dkalign.jobs.fit import FitJob

    _submit(FitJob(**fields), scheduler, restart)


@submit.command("predict")
@predict_options
@_scheduler_option
def submit_predict(scheduler: str | None, **fields: Any) -> None:
    """Run `dkalign predict` on the cluster."""
    from dkalign.jobs.predict import PredictJob

    _submit(PredictJob(**fields), scheduler, restart=False)


@click.command()
@click.argument("job", required=False)
@_scheduler_option
@_json_option
def status(job: str | None, scheduler: str | None, as_json: bool) -> None:
    """Show a submitted job's progress or error, or list all jobs."""
    from dkalign.jobs.detached.control import all_statuses, status_of

    with _attached(scheduler, job) as client:
        found = [status_of(client, job)] if job else all_statuses(client)
    if as_json:
        entries = [asdict(each) for each in found]
        click.echo(json.dumps(entries[0] if job else entries, indent=2))
    else:
        click.echo("\n".join(map(_line, found)) or "No jobs.")


@click.command()
@click.argument("job")
@_scheduler_option
@click.option(
    "--timeout", type=click.FloatRange(min=0), metavar="SECONDS", help="Stop waiting after this."
)
@_json_option
@quiet_option
def wait(
    job: str, scheduler: str | None, timeout: float | None, as_json: bool, quiet: bool
) -> None:
    """Wait for a submitted job to end.

    Exits 0 if it is done, 2 after bad input, 124 if it is still running, and otherwise 1.
    """
    from dkalign.jobs.detached.control import follow

    shown, shown_at = None, 0.0
    with _attached(scheduler, job) as client:
        for latest in follow(client, job, timeout):
            step, now = (latest.state, latest.stage), time.monotonic()
            if not (quiet or latest.has_ended) and (step != shown or now - shown_at > _LOG_SECONDS):
                click.echo(_line(latest), err=True)
                shown, shown_at = step, now
    for warning in dict.fromkeys(latest.warnings):
        click.echo(f"Warning: {warning}", err=True)
    if as_json:
        click.echo(json.dumps(asdict(latest), indent=2))
    else:
        click.echo(_line(latest), err=latest.state != "done")
    raise SystemExit(_exit_code(latest))


@click.command()
@click.argument("job")
@_scheduler_option
def cancel(job: str, scheduler: str | None) -> None:
    """Stop a submitted job, leaving its output path as it was."""
    from dkalign.jobs.cluster.preflight import time_limit
    from dkalign.jobs.detached import control

    with _attached(scheduler, job) as client:
        click.echo(_line(control.cancel(client, job, time_limit())))


def _submit(job: Job, scheduler: str | None, restart: bool) -> None:
    from dkalign.jobs.detached import control

    job.check()
    with _attached(scheduler, None) as client:
        job_id = control.submit(client, job.absolute(), restart=restart)
        click.echo(job_id)
        with suppress(OSError):
            _note_of(job_id).parent.mkdir(parents=True, exist_ok=True)
            _note_of(job_id).write_text(client.scheduler.address)


@contextmanager
def _attached(scheduler: str | None, job_id: str | None) -> Iterator[Any]:
    from dkalign.jobs.cluster.connect import attach

    if job_id == "":
        raise InputError("The job id is empty. Give the id that `dkalign submit` printed.")
    if job_id and not scheduler:
        with suppress(OSError):
            scheduler = _note_of(job_id).read_text()
    with attach(scheduler) as client:
        yield client


def _note_of(job_id: str) -> Path:
    """Where the submitting machine notes a job's scheduler, so that the id alone will do."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "dkalign", "jobs", Path(job_id).name)


def _line(status: Status) -> str:
    if status.result:
        detail = status.result["message"]
    elif status.error:
        detail = status.error
    elif status.state == "running" and status.stage:
        detail = f"{status.stage}, {status.tasks_done}/{status.tasks} tasks, on {status.worker}"
    else:
        detail = "waiting for a worker" if status.state == "queued" else status.output
    return f"{status.id} {status.state}: {detail}"


def _exit_code(status: Status) -> int:
    if not status.has_ended:
        return _STILL_RUNNING
    if status.state == "failed" and not status.traceback:
        return 2
    return 0 if status.state == "done" else 1
