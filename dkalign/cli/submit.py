"""`dkalign submit`, `status`, `wait` and `cancel`: jobs that outlive their client."""

from __future__ import annotations

import json
import time
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from dkalign.blocks.progress import duration
from dkalign.cli.commands import convert, fit
from dkalign.cli.messages import in_flags, shown
from dkalign.cli.options import quiet_option
from dkalign.cli.predict import predict
from dkalign.cli.stream import stream
from dkalign.errors import InputError

if TYPE_CHECKING:
    from dkalign.cluster.detached.ledger import Status

_LOG_SECONDS = 10
_STILL_RUNNING = 124  # As timeout(1) exits.
_NOT_FOR_SUBMIT = ("scheduler", "workers", "memory_limit", "quiet")

_scheduler_option = click.option(
    "--scheduler", metavar="ADDR", help="The Dask scheduler (address or JSON file)."
)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print the status as JSON.")


@click.group()
def submit() -> None:
    """Start a job on a cluster, print its id and return."""


def _submit(command: str, scheduler: str | None, restart: bool = False, **arguments: Any) -> None:
    from dkalign.cluster.connect import attach
    from dkalign.cluster.detached import control
    from dkalign.jobs.calls import Call

    call = Call(command, arguments)
    if "-" in (*call.inputs, call.output):
        raise InputError("A submitted job has no standard input or output. Give a file or a URL.")
    call.check()
    with attach(scheduler) as client:
        click.echo(control.submit(client, call.absolute(), restart=restart))


for _command in (fit, predict, convert, stream):
    submit.command(
        _command.name,
        params=[each for each in _command.params if each.name not in _NOT_FOR_SUBMIT],
        help=f"Run `dkalign {_command.name}` on the cluster.",
    )(_scheduler_option(partial(_submit, str(_command.name))))


@click.command()
@click.argument("job", required=False)
@_scheduler_option
@_json_option
def status(job: str | None, scheduler: str | None, as_json: bool) -> None:
    """Show a submitted job's progress or error.

    Without JOB, list the jobs that this machine remembers, or all those of --scheduler.
    """
    from dkalign.cluster.detached.lookup import list_jobs, watch

    if job is not None:
        (found,) = watch(job, scheduler, timeout=0)
        click.echo(json.dumps(asdict(found), indent=2) if as_json else _line(found))
    elif as_json:
        click.echo(json.dumps([asdict(each) for each in list_jobs(scheduler)], indent=2))
    else:
        lines = [" ".join(_line(each).splitlines()) for each in list_jobs(scheduler)]
        click.echo("\n".join(lines) or "No jobs.")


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
    from dkalign.cluster.detached.lookup import watch

    told, told_at = None, 0.0
    for latest in watch(job, scheduler, timeout):
        step, now = (latest.state, latest.stage), time.monotonic()
        if not (quiet or latest.has_ended) and (step != told or now - told_at > _LOG_SECONDS):
            click.echo(_line(latest), err=True)
            told, told_at = step, now
    for warning in dict.fromkeys(latest.warnings):
        click.echo(f"Warning: {in_flags(warning, submit.commands.get(latest.command))}", err=True)
    if as_json:
        click.echo(json.dumps(asdict(latest), indent=2))
    else:
        click.echo(_line(latest), err=latest.state != "done")
    raise SystemExit(_exit_code(latest))


@click.command()
@click.argument("job")
@_scheduler_option
def cancel(job: str, scheduler: str | None) -> None:
    """Stop a submitted job, leaving its output path as it was.

    A stream finishes the batch in hand, and can be resumed.
    """
    from dkalign.cluster.detached import control
    from dkalign.cluster.detached.lookup import client_for
    from dkalign.cluster.preflight import time_limit

    with client_for(job, scheduler) as client:
        click.echo(_line(control.cancel(client, job, time_limit())))


def _line(status: Status) -> str:
    if status.result:
        took = f" Took {duration(status.elapsed_seconds)}." if status.elapsed_seconds else ""
        detail = status.result["message"] + took
    elif status.error:
        detail = in_flags(status.error, submit.commands.get(status.command))
    elif status.command == "stream" and status.activity and status.state != "queued":
        detail = status.activity
    elif status.state == "running":
        detail = status.describe()
    else:
        detail = "waiting for a worker" if status.state == "queued" else status.output
    return shown(f"{status.id} {status.state}: {detail}")


def _exit_code(status: Status) -> int:
    if not status.has_ended:
        return _STILL_RUNNING
    if status.state == "failed" and not status.traceback:
        return 2
    return 0 if status.state == "done" else 1
