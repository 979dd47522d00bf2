import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml
from dask_processes import eventually, listening_hosts

from dkalign.cluster.connect import connect

pytestmark = pytest.mark.processes

RECIPES = Path(__file__).parents[2] / "cluster"


def recipe(name, *arguments, **how):
    command = [sys.executable, RECIPES / name, *map(str, arguments)]
    return subprocess.check_output(command, text=True, **how)


def test_the_hosts_script_starts_a_cluster_on_loopback_and_stops_it(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        options = ["--port", free.getsockname()[1], "--state", tmp_path]
    try:
        address = recipe("hosts.py", "start", "--workers", 1, *options).strip()
        pids = [int(file.read_text()) for file in tmp_path.glob("*.pid")]
        assert listening_hosts(*pids) == {"127.0.0.1"}
        with connect(address) as client:
            (worker,) = client.run(os.getpid).values()
        processes = [psutil.Process(pid) for pid in [*pids, worker]]
    finally:
        recipe("hosts.py", "stop", *options)
    eventually(lambda: all(map(has_ended, processes)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_kubernetes_cluster_is_not_exposed():
    cluster, policy = yaml.safe_load_all((RECIPES / "kubernetes.yaml").read_text())
    service = cluster["spec"]["scheduler"]["service"]
    ours = {"dask.org/cluster-name": cluster["metadata"]["name"]}
    assert service["type"] == "ClusterIP" and ours.items() <= service["selector"].items()
    assert policy["spec"]["podSelector"]["matchLabels"] == ours
