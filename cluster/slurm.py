#!/usr/bin/env python3
"""Run a Dask scheduler here, with workers in SLURM jobs, until interrupted.

    cluster/slurm.py --jobs 4 --cores 16 --memory 64GB --interface ib0 &
    dkalign submit fit source.zarr target.zarr -o model.zarr --scheduler scheduler.json

Workers retire shortly before their walltime, and each job that ends is replaced by a new one.
Without --interface everything listens on loopback, which suits a single node only. Whoever
reaches the scheduler can run code as you, so on a shared system use --tls. Other settings come
from `jobqueue.slurm` in Dask's configuration.
"""

import argparse
import getpass
import re
import signal
import subprocess
import sys
import threading

import dask
from dask_jobqueue import SLURMCluster
from distributed import Security

LOOPBACK = "127.0.0.1"
MALLOC = "glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=67108864"
MARGIN_SECONDS = 300  # For workers to hand over their data; at most a fifth of the walltime.
FAILED_ROUNDS = 3


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--jobs", type=int, default=1, help="SLURM jobs (default: 1)")
    parser.add_argument("--cores", type=int, default=2, help="workers in a job (default: 2)")
    parser.add_argument("--memory", default="4GB", help="of a whole job (default: 4GB)")
    parser.add_argument("--walltime", default="01:00:00", help="of a job (default: 01:00:00)")
    parser.add_argument("--partition")
    parser.add_argument("--account")
    parser.add_argument("--interface", help="the network that the nodes share, such as ib0")
    parser.add_argument("--tls", action="store_true", help="use Dask's configured certificates")
    parser.add_argument("--scheduler-file", default="scheduler.json")
    parser.add_argument("--logs", default="dask-logs", help="folder for the workers' logs")
    parser.add_argument("--poll", type=float, default=10, help="seconds between calls of squeue")
    parser.add_argument("--print-script", action="store_true", help="show the job script and exit")
    return parser.parse_args()


def seconds_of(walltime):
    """SLURM's M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. Zero stands for no limit."""
    if walltime.lower() in ("infinite", "unlimited"):
        return 0
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", walltime):
        sys.exit(f"--walltime must be a time such as 04:00:00 or 2-00:00:00, not {walltime!r}.")
    days, _, clock = walltime.rpartition("-")
    parts = [int(part) for part in clock.split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    return 86400 * int(days or 0) + sum(n * unit for n, unit in zip(parts, units, strict=False))


def configured(setting, default=None):
    return dask.config.get(f"jobqueue.slurm.{setting}", None) or default


def make_cluster(options):
    pages = f"{LOOPBACK}:0"  # Dask's HTTP pages have no authentication, even with TLS.
    scheduler = {"dashboard_address": pages, **configured("scheduler-options", {})}
    scheduler["scheduler_file"] = options.scheduler_file
    interface, extra = (
        options.interface or configured("interface"),
        configured("worker-extra-args", []),
    )
    worker = ["--no-dashboard", "--dashboard-address", pages]
    if not (interface or {"host", "interface"} & scheduler.keys()):
        scheduler["host"] = LOOPBACK
        if not any(str(each).startswith(("--host", "--interface")) for each in extra):
            worker += ["--host", LOOPBACK]
    if seconds := seconds_of(options.walltime):
        worker += ["--lifetime", f"{seconds - min(MARGIN_SECONDS, seconds // 5)}s"]
    return SLURMCluster(
        job_name="dkalign",
        cores=options.cores,
        processes=options.cores,
        memory=options.memory,
        walltime=options.walltime,
        queue=options.partition,
        account=options.account,
        interface=interface,
        protocol="tls://" if options.tls else "tcp://",
        security=Security(require_encryption=True) if options.tls else None,
        job_script_prologue=[
            f"export GLIBC_TUNABLES={MALLOC}",
            *configured("job-script-prologue", []),
        ],
        log_directory=options.logs,
        scheduler_options=scheduler,
        worker_extra_args=[*worker, *extra],  # Of an option given twice, the last counts.
    )


def ended_jobs(cluster):
    """The names of our jobs that SLURM neither runs nor queues. If it does not answer, none."""
    ours = {name: job.job_id for name, job in list(cluster.workers.items())}
    command = ["squeue", "--noheader", "--all", "--format=%A", f"--user={getpass.getuser()}"]
    queue = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if queue.returncode:
        return []
    return [name for name, job_id in ours.items() if job_id not in queue.stdout.split()]


def keep_running(cluster, options, stopping):
    """Neither `scale` nor `adapt` replaces a job that has ended: both count it as still planned."""
    failures = 0
    cluster.scale(jobs=options.jobs)
    while not stopping.wait(options.poll):
        if ended := ended_jobs(cluster):
            cluster.sync(cluster.scale_down, ended)
        failures = 0 if cluster.observed else failures + len(ended)
        if failures > FAILED_ROUNDS * options.jobs:
            sys.exit(f"{failures} jobs in a row gave no worker. See the logs in {options.logs}.")
        cluster.scale(jobs=options.jobs)


def main():
    options = parse_arguments()
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with make_cluster(options) as cluster:
        if options.print_script:
            print(cluster.job_script())
            return
        print(cluster.scheduler_address, flush=True)
        keep_running(cluster, options, stopping)


if __name__ == "__main__":
    main()
