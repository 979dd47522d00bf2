"""Run each side of a benchmark in a process of its own, and measure its time and peak memory.

A side is a module-level function that does its imports and set-up, times the work with `timed`,
and returns a dict of figures. `measure` adds the peak resident memory.
"""

import multiprocessing
import time
import traceback
from contextlib import contextmanager, suppress

import numpy as np
import psutil

MB = 1e6


@contextmanager
def timed(figures, name="seconds"):
    """Record how long the block takes in `figures[name]`, keeping the least of repeats."""
    start = time.perf_counter()
    yield
    figures[name] = min(time.perf_counter() - start, figures.get(name, np.inf))


def measure(side, *args, **kwargs):
    """`side(*args, **kwargs)` in a new process.

    Adds `client_mb`, that process's peak, `worker_mb`, the largest peak among its children, and
    `peak_mb`, the peak of them all together.
    """
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(sender, side, args, kwargs))
    process.start()
    sender.close()
    total = worker = 0
    while not receiver.poll(0.1):
        own, *children = _resident(process.pid)
        total, worker = max(total, own + sum(children)), max([worker, *children])
    figures = receiver.recv()
    process.join()
    if isinstance(figures, str):
        raise RuntimeError(f"{side.__name__} failed:\n{figures}")
    return {**figures, "peak_mb": max(total / MB, figures["client_mb"]), "worker_mb": worker / MB}


def _run(sender, side, args, kwargs):
    try:
        figures = side(*args, **kwargs)
        sender.send({**figures, "client_mb": _own_peak() / MB})
    except Exception:
        sender.send(traceback.format_exc())


def _own_peak():
    # getrusage would include the peak of the process that this one was forked from.
    with suppress(OSError), open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))
    return psutil.Process().memory_info().rss


def _resident(pid):
    sizes = []
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                sizes.append(process.memory_info().rss)
    return sizes or [0]


@contextmanager
def local_cluster(workers=2, memory_limit="1GB", stock=False):
    """A client of the cluster that `dkalign --workers` starts, with the package imported.

    A `stock` one has Dask's own settings.
    """
    from distributed import Client

    from dkalign.cluster.local import local_client

    sizes = {"n_workers": workers, "threads_per_worker": 1, "memory_limit": memory_limit}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(**sizes, **loopback) if stock else local_client(workers, memory_limit) as client:
        client.run(exec, "import zarr, dkalign.maps.kernel.method, dkalign.estimators.applying")
        yield client


def spilled_bytes(client):
    """Bytes that the workers have written to their spill folders since they started."""

    def written(dask_worker):
        metrics = dask_worker.data.cumulative_metrics
        return sum(value for key, value in metrics.items() if key[-2:] == ("disk-write", "bytes"))

    return int(sum(client.run(written).values()))


def shifted_classes(n_rows, n_features, domain, seed=0, n_classes=10):
    """float32 rows and labels of "source" or "target". `seed` changes the rows, not the task.

    Gaussian classes with a falling spectrum; the target is stretched, turned a little and shifted.
    """
    fixed = np.random.default_rng(0)
    scales = np.arange(1, n_features + 1) ** -0.5
    centres = fixed.standard_normal((n_classes, n_features)) * scales * 0.6
    mixing = np.linalg.qr(fixed.standard_normal((n_features, n_features)))[0]
    turn = np.eye(n_features) + 0.3 * fixed.standard_normal(mixing.shape) / np.sqrt(n_features)
    stretch, shift = fixed.uniform(0.7, 1.4, n_features), fixed.standard_normal(n_features) * scales
    if domain == "target":
        mixing = (stretch[:, None] * mixing) @ turn
    random = np.random.default_rng([seed, domain == "target"])
    y = random.integers(n_classes, size=n_rows)
    X = np.empty((n_rows, n_features), np.float32)
    for start in range(0, n_rows, 8192):  # In parts, so that making the data sets no memory peak.
        labels = y[start : start + 8192]
        latent = centres[labels] + random.standard_normal((len(labels), n_features)) * scales
        X[start : start + 8192] = (latent + 0.5 * shift * (domain == "target")) @ mixing
    return X, y


def rippled_classes(n_rows, n_features, domain, seed=0):
    """Two classes, by the sign of a sum of 100 random waves. The domains differ in their rows only.

    No row is mislabelled, but the boundary folds so often that it takes many rows to trace.
    """
    fixed = np.random.default_rng(0)
    waves = fixed.standard_normal((n_features, 100)) * 6 / np.sqrt(n_features)
    phases = fixed.uniform(0, 2 * np.pi, 100)
    random = np.random.default_rng([seed, domain == "target"])
    X = random.uniform(-1, 1, (n_rows, n_features)).astype(np.float32)
    return X, (np.cos(X @ waves + phases).sum(axis=1) > 0).astype(np.int64)


def write_domain(path, n_rows, n_features, domain, chunk_rows=50_000, task=shifted_classes):
    """The `task` as a Zarr group of `X` and `y`, written a chunk at a time."""
    import zarr

    group = zarr.open_group(path, mode="w-")
    X = group.create_array(
        "X", shape=(n_rows, n_features), chunks=(chunk_rows, n_features), dtype="f4"
    )
    y = group.create_array("y", shape=(n_rows,), chunks=(chunk_rows,), dtype="i8")
    for start in range(0, n_rows, chunk_rows):
        rows = slice(start, min(start + chunk_rows, n_rows))
        X[rows], y[rows] = task(rows.stop - start, n_features, domain, seed=start)
    return path


def show(name, figures):
    """One line of a side's scalar figures."""
    scalars = {key: value for key, value in figures.items() if np.ndim(value) == 0 and value != 0}
    text = ", ".join(
        f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in scalars.items()
    )
    print(f"{name}: {text}", flush=True)
