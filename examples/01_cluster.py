"""Fit on a Dask cluster: first from Python, then as a job that outlives its client.

The cluster here is two processes on loopback. For a real one, see docs/cluster.md.
"""

import subprocess
import sys
import tempfile

import numpy as np
import zarr
from distributed import Client, LocalCluster

from dkalign import KOT, AlignedClassifier, load


def make_domain(seed, shift):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=10_000)
    return rng.normal(size=(len(y), 8)) + np.eye(3, 8)[y] * np.arange(3, 11) + shift, y


def dkalign(*arguments):
    """Run a command, as from a shell, and return what it prints."""
    command = [sys.executable, "-m", "dkalign", *arguments]
    return subprocess.check_output(command, text=True).strip()


def main():
    (X, y), (Xt, target_labels) = make_domain(0, shift=0.0), make_domain(1, shift=0.5)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
    ):
        # The library computes on whichever client is active. Workers need no shared disk for this.
        with Client(cluster):
            aligner = KOT(solver="landmarks", n_landmarks=128)
            model = AlignedClassifier(aligner, random_state=0).fit(X, y, Xt)
        print(f"From Python: accuracy {model.score(Xt, target_labels):.3f} on the target")

        # A submitted job reads and writes paths that every worker sees.
        source, target, saved = (f"{folder}/{name}.zarr" for name in ("source", "target", "model"))
        zarr.save_group(source, X=X, y=y)
        zarr.save_group(target, X=Xt)
        there = ["--scheduler", cluster.scheduler_address]
        method = ["--method", "kot", "--solver", "landmarks", "--landmarks", "128"]
        job = dkalign("submit", "fit", source, target, "-o", saved, *method, *there)
        print(dkalign("wait", job, "--quiet", *there))
        print(f"Submitted: accuracy {load(saved).score(Xt, target_labels):.3f} on the target")


if __name__ == "__main__":  # Worker processes import this file.
    main()
