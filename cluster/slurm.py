#!/usr/bin/env python3
"""Run a Dask scheduler here, with workers in SLURM jobs, until interrupted.

    cluster/slurm.py --jobs 4 --cores 16 --memory 64GB --interface ib0 &
    dkalign submit fit source.zarr target.zarr -o model.zarr --scheduler scheduler.json

Without --interface everything listens on loopback, which suits a single node only. Whoever
reaches the scheduler can run code as you, so on a shared system use --tls. Other settings come
from `jobqueue.slurm` in Dask's configuration.
"""

import argparse
import signal
import threading

import dask
from dask_jobqueue import SLURMCluster
from distributed import Security

LOOPBACK = "127.0.0.1"
MALLOC = "glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=67108864"


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--jobs", type=int, default=1, help="SLURM jobs (default: 1)")
    parser.add_argument("--cores", type=int, default=2, help="workers in a job (default: 2)")
    parser.add_argument("--memory", default="4GB", help="of a whole job (default: 4GB)")
    parser.add_argument("--walltime", default="01:00:00")
    parser.add_argument("--partition")
    parser.add_argument("--account")
    parser.add_argument("--interface", help="the network that the nodes share, such as ib0")
    parser.add_argument("--tls", action="store_true", help="use Dask's configured certificates")
    parser.add_argument("--scheduler-file", default="scheduler.json")
    parser.add_argument("--logs", default="dask-logs", help="folder for the workers' logs")
    parser.add_argument("--print-script", action="store_true", help="show the job script and exit")
    return parser.parse_args()


def make_cluster(options):
    pages = f"{LOOPBACK}:0"  # Dask's HTTP pages have no authentication, even with TLS.
    scheduler = {"dashboard_address": pages, "scheduler_file": options.scheduler_file}
    worker = ["--no-dashboard", "--dashboard-address", pages]
    if not options.interface:
        scheduler["host"] = LOOPBACK
        worker += ["--host", LOOPBACK]
    prologue = dask.config.get("jobqueue.slurm.job-script-prologue", None) or []
    return SLURMCluster(
        job_name="dkalign",
        cores=options.cores,
        processes=options.cores,
        memory=options.memory,
        walltime=options.walltime,
        queue=options.partition,
        account=options.account,
        interface=options.interface,
        protocol="tls://" if options.tls else "tcp://",
        security=Security(require_encryption=True) if options.tls else None,
        job_script_prologue=[f"export GLIBC_TUNABLES={MALLOC}", *prologue],
        log_directory=options.logs,
        scheduler_options=scheduler,
        worker_extra_args=worker,
    )


def main():
    options = parse_arguments()
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    with make_cluster(options) as cluster:
        if options.print_script:
            print(cluster.job_script())
            return
        cluster.scale(jobs=options.jobs)
        print(cluster.scheduler_address, flush=True)
        stopping.wait()


if __name__ == "__main__":
    main()
