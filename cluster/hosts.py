#!/usr/bin/env python3
"""Start or stop a Dask cluster on hosts that you reach by ssh.

    cluster/hosts.py start                                  # this machine, on loopback
    cluster/hosts.py start head node1 node2 --workers 8 --memory-limit 4GB
    cluster/hosts.py stop head node1 node2

The first host runs the scheduler and the others run workers; a lone host runs both. Each process
listens on the address of its host's name and no other. Whoever reaches the scheduler can run code
as you, so use a private network, or --tls.
"""

import argparse
import shlex
import subprocess
import sys
import time

LOOPBACK = "127.0.0.1"
START_SECONDS = 60
MALLOC = "glibc.malloc.mmap_threshold=33554432:glibc.malloc.trim_threshold=67108864"


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("hosts", nargs="*", default=[LOOPBACK], metavar="HOST")
    parser.add_argument("--port", type=int, default=8786)
    parser.add_argument("--workers", type=int, default=2, help="processes a host (default: 2)")
    parser.add_argument("--memory-limit", default="2GB", help="of each worker (default: 2GB)")
    parser.add_argument("--tls", action="store_true", help="use each host's Dask certificates")
    parser.add_argument("--python", default=sys.executable, help="has dkalign, on every host")
    parser.add_argument("--ssh", default="ssh -o BatchMode=yes -o ConnectTimeout=10")
    parser.add_argument(
        "--state", default=".local/state/dkalign", help="folder for logs, under each host's home"
    )
    return parser.parse_intermixed_args()


class Process:
    """A scheduler, or the workers of one host."""

    def __init__(self, options, host, role):
        self.options, self.host, self.role = options, host, role
        self.name = host.rpartition("@")[2]
        self.stem = f"{options.state}/{self.name}-{options.port}-{role}"
        self.log, self.pid = shlex.quote(f"{self.stem}.log"), shlex.quote(f"{self.stem}.pid")
        # After a reboot the recorded id may belong to another program.
        self.is_running = (
            f'ps -ww -o args= -p "$(cat {self.pid} 2>&-)" 2>&- | grep -q "dask {role}"'
        )

    def shell(self, script):
        script = f"cd && {script}"
        local = self.host in (LOOPBACK, "localhost")
        command = ["sh", "-c"] if local else [*shlex.split(self.options.ssh), self.host]
        done = subprocess.run([*command, script], stdin=subprocess.DEVNULL)
        if done.returncode == 255:
            sys.exit(f"Cannot reach {self.host} by ssh.")
        return done.returncode == 0

    def start(self, *arguments):
        if self.shell(self.is_running):
            sys.exit(f"A {self.role} is already running on {self.host}. Stop it first.")
        command = [self.options.python, "-m", "dask", self.role, "--host", self.name]
        command += ["--dashboard-address", f"{LOOPBACK}:0", *map(str, arguments)]
        launch = f"GLIBC_TUNABLES={MALLOC} nohup {shlex.join(command)}"
        self.shell(
            f"mkdir -p {shlex.quote(self.options.state)} && "
            f"{{ {launch} >{self.log} 2>&1 & echo $! >{self.pid}; }}"
        )

    def wait_for(self, line):
        deadline = time.monotonic() + START_SECONDS
        while not self.shell(f"grep -qs {shlex.quote(line)} {self.log}"):
            time.sleep(0.5)
            if time.monotonic() > deadline or not self.shell(self.is_running):
                self.shell(f"tail {self.log} >&2")
                sys.exit(f"The {self.role} on {self.host} did not start. Run `stop` to clean up.")

    def stop(self):
        self.shell(
            f'if {self.is_running}; then kill "$(cat {self.pid})"; fi; '
            f"while {self.is_running}; do sleep 0.2; done; rm -f {self.pid}"
        )


def main():
    options = parse_arguments()
    scheduler = Process(options, options.hosts[0], "scheduler")
    workers = [Process(options, host, "worker") for host in options.hosts[1:] or options.hosts]
    if options.action == "stop":
        for process in [*workers, scheduler]:
            process.stop()
        return
    protocol = "tls" if options.tls else "tcp"
    address = f"{protocol}://{scheduler.name}:{options.port}"
    scheduler.start("--protocol", protocol, "--port", options.port)
    scheduler.wait_for("Scheduler at")
    sizes = ["--nworkers", options.workers, "--nthreads", 1, "--memory-limit", options.memory_limit]
    for worker in workers:
        worker.start(address, "--no-dashboard", *sizes)
    for worker in workers:
        worker.wait_for("Registered to")
    print(address)


if __name__ == "__main__":
    main()
