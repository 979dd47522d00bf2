"""The landmark solver against the exact one and skada, and at ten million rows.

    python examples/benchmarks/landmarks.py [accuracy] [peers] [fastest] [auto] [scale] [workers]
                                            [serial] [many]

"accuracy" needs DKALIGN_DATA, "scale" 4 GB of temporary disk, and "many" 4 GB of memory.
In-process times are the best of two or three, without imports.
"""

import itertools
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import (
    local_cluster,
    measure,
    shifted_classes,
    show,
    spilled_bytes,
    timed,
    write_domain,
)

sys.path.append(str(Path(__file__).parents[1]))

LANDMARKS, COMPONENTS = 1024, 30
DOMAINS = ("source", "target")
IDLE_SECONDS = 3


def compare_accuracy():
    from real_data import tasks

    from dkalign import KOT, AlignedClassifier

    def accuracy(task, by_class, **params):
        source, target = (
            np.argsort(labels, kind="stable")
            if by_class
            else np.random.default_rng(0).permutation(len(labels))
            for labels in (task.y, task.target_labels)
        )
        model = AlignedClassifier(KOT(**params)).fit(
            task.X[source], task.y[source], task.Xt[target]
        )
        return 100 * model.score(task.Xt, task.target_labels)

    for name, count in (("digits", 30), ("newsgroups", 5)):
        chosen = list(tasks(name, at_most=6))
        figures = {
            "exact": np.mean(
                [accuracy(t, False, n_components=count, solver="exact") for t in chosen]
            )
        }
        for order, by_class in (("shuffled", False), ("sorted", True)):
            figures[order] = np.mean(
                [
                    accuracy(
                        task, by_class, n_components=count, solver="landmarks", random_state=seed
                    )
                    for task in chosen
                    for seed in range(3)
                ]
            )
        show(name, figures)


def fit_and_predict(side):
    run = with_kot if side == "KOT" else with_skada
    (X, y), (Xt, truth) = (shifted_classes(100_000, 128, domain) for domain in DOMAINS)
    run(side, X[:2000], y[:2000], Xt[:2000])
    figures = {}
    for _ in range(2):
        with timed(figures):
            predicted = run(side, X, y, Xt)
    return {**figures, "accuracy": np.mean(predicted == truth)}


def with_kot(_side, X, y, Xt):
    from dkalign import KOT, AlignedClassifier

    return AlignedClassifier(KOT(COMPONENTS, n_landmarks=LANDMARKS)).fit(X, y, Xt).predict(Xt)


def with_skada(side, X, y, Xt):
    import skada
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import RidgeClassifier

    adapter = {
        "subspace alignment": skada.SubspaceAlignmentAdapter(COMPONENTS, random_state=0),
        "linear OT": skada.LinearOTMappingAdapter(reg=1e-4),
        "CORAL": skada.CORALAdapter(reg=1e-3),  # A fixed shrinkage is quicker than its default.
    }[side]
    gamma = 1 / (2 * X.var(axis=0).sum())
    features = Nystroem(gamma=gamma, n_components=LANDMARKS, random_state=0).fit_transform(
        np.vstack([X, Xt])
    )
    ids = np.r_[np.ones(len(X), int), np.full(len(Xt), -1)]
    aligned = adapter.fit_transform(features, sample_domain=ids)
    return RidgeClassifier().fit(aligned[: len(X)], y).predict(aligned[len(X) :])


def compare_peers(peers=("subspace alignment", "linear OT", "CORAL")):
    runs = {side: measure(fit_and_predict, side) for side in ("KOT", *peers)}
    for side, figures in runs.items():
        show(side, figures)
    ours = runs.pop("KOT")
    peer = min(runs.values(), key=lambda figures: figures["seconds"])
    return {
        "speed_up": peer["seconds"] / ours["seconds"],
        "memory_share": ours["peak_mb"] / peer["peak_mb"],
    }


def fit_default_or_kot(side):
    from dkalign import KOT, AlignedClassifier

    (X, y), (Xt, truth) = (shifted_classes(100_000, 128, domain) for domain in DOMAINS)
    model, figures = AlignedClassifier(KOT() if side == "KOT" else side), {}
    for _ in range(3):
        with timed(figures):
            model.fit(X, y, Xt)
    return {**figures, "accuracy": model.score(Xt, truth)}


def compare_auto():
    runs = {side: measure(fit_default_or_kot, side) for side in ("auto", "KOT")}
    for side, figures in runs.items():
        show(f"fit, {side}", figures)
    show("auto", {"times_kot": runs["auto"]["seconds"] / runs["KOT"]["seconds"]})


def fit_kot(checkout, rows, params):
    sys.path[:0] = [checkout] if checkout else []
    from dkalign import KOT, AlignedClassifier

    (X, y), (Xt, truth) = (shifted_classes(rows, 128, domain) for domain in DOMAINS)
    figures = {}
    for _ in range(3):
        with timed(figures):
            predicted = AlignedClassifier(KOT(**params)).fit(X, y, Xt).predict(Xt)
    return {**figures, "accuracy": 100 * np.mean(predicted == truth)}


def compare_release(checkout):
    """Gives each solver's speed over the other release's."""
    ratios = {}
    for name, (rows, params) in {
        "nothing_set": (100_000, {}),
        "1024_landmarks": (100_000, {"n_landmarks": LANDMARKS}),
        "exact": (8000, {"solver": "exact"}),
    }.items():
        show(name, ours := measure(fit_kot, None, rows, params))
        if checkout:
            show("the other release", other := measure(fit_kot, checkout, rows, params))
            ratios[name] = other["seconds"] / ours["seconds"]
    return ratios


def command_line(folder, workers):
    from dkalign.cli.main import cli

    def run(*arguments):
        shared = ["--scheduler", client.scheduler.address, "--quiet", "--overwrite"]
        cli([*map(str, arguments), *shared], standalone_mode=False)

    figures, (source, target) = {}, (folder / domain for domain in DOMAINS)
    with local_cluster(workers) as client:
        with timed(figures):
            with timed(figures, "fit_seconds"):
                run("fit", source, target, "--method", "kot", "-o", folder / "model.zarr")
            run("predict", folder / "model.zarr", target, "-o", folder / "predictions.zarr")
        figures["spilled_bytes"] = str(spilled_bytes(client))
        return {
            **figures,
            **client.run_on_scheduler(_traffic),
            "moved_mb": sum(client.run(_received).values()) / 1e6,
        }


def _traffic(dask_scheduler):
    return {"tasks": dask_scheduler.n_tasks}


def _received(dask_worker):
    return dask_worker.transfer_outgoing_bytes_total


def runs_at(rows, worker_counts):
    with tempfile.TemporaryDirectory() as name:
        for domain in DOMAINS:
            write_domain(Path(name, domain), rows, 64, domain)
        runs = [measure(command_line, Path(name), workers) for workers in worker_counts]
    for workers, figures in zip(worker_counts, runs, strict=True):
        show(f"{rows:,} rows a domain, {workers} worker(s) of 1 GB", figures)
    return runs


def compare_scale():
    (tenth,), (full,) = runs_at(500_000, [2]), runs_at(5_000_000, [2])
    show(
        "against a tenth",
        {key: full[key] / tenth[key] for key in ("seconds", "peak_mb", "client_mb", "worker_mb")},
    )


def compare_workers():
    two, one = runs_at(2_000_000, [2, 1])
    show("workers", {"speed_up": one["seconds"] / two["seconds"]})


def serial_fit(folder, method):
    """The serial part is the time in which no pass is running on the workers."""
    import zarr

    from dkalign import KOT, AlignedClassifier
    from dkalign.blocks.engine import active_client
    from dkalign.blocks.passes import Observer, observed_by

    passes = []

    class Stopwatch(Observer):
        def around(self, stage, compute):
            with timed(each := {}):
                results = compute()
            passes.append(each["seconds"] if active_client() else 0)
            return results

    figures, (source, target) = {}, (zarr.open_group(folder / each, mode="r") for each in DOMAINS)
    model = AlignedClassifier(KOT() if method == "kot" else method)
    with local_cluster():
        model.fit(source["X"][:200], source["y"][:200], target["X"][:200])  # Imports.
        with observed_by(Stopwatch()), timed(figures):
            model.fit(source["X"], source["y"], target["X"])
    return {**figures, "serial_seconds": figures["seconds"] - sum(passes)}


def compare_serial(rows=2_000_000):
    shares = {}
    with tempfile.TemporaryDirectory() as name:
        for domain in DOMAINS:
            write_domain(Path(name, domain), rows, 64, domain)
        for method in ("kot", "auto"):
            show(
                f"{rows:,} rows a domain, {method}", run := measure(serial_fit, Path(name), method)
            )
            shares[f"serial_share_of_{method}"] = run["serial_seconds"] / run["seconds"]
    return shares


def central_work(folder, workers, method):
    """CPU seconds of a fit that no worker can take over. The cores need not keep up with them."""
    import zarr

    from dkalign import KOT, AlignedClassifier

    source, target = (zarr.open_group(folder / each, mode="r") for each in DOMAINS)
    with local_cluster(workers) as client:

        def spent():
            return {
                "client_cpu": time.thread_time(),
                "scheduler_cpu": client.run_on_scheduler(time.thread_time),
                "workers_cpu": sum(client.run(time.process_time).values()),
                "moved_mb": sum(client.run(_received).values()) / 1e6,
                **client.run_on_scheduler(_traffic),
            }

        model = AlignedClassifier(KOT() if method == "kot" else method)
        model.fit(source["X"][:200], source["y"][:200], target["X"][:200])  # Imports.
        before, start = spent(), time.perf_counter()
        model.fit(source["X"], source["y"], target["X"])
        figures = {key: value - before[key] for key, value in spent().items()}
        figures["seconds"], before = time.perf_counter() - start, spent()["scheduler_cpu"]
        time.sleep(IDLE_SECONDS)
        idle = (spent()["scheduler_cpu"] - before) / IDLE_SECONDS
    busy = figures["scheduler_cpu"] - idle * figures["seconds"]
    each = {"ms_a_task": figures["scheduler_cpu"], "ms_a_task_less_idling": busy}
    return figures | {key: 1e3 * value / figures["tasks"] for key, value in each.items()}


def compare_many(rows=2_000_000, worker_counts=(2, 16)):
    """The scheduler's thread also runs the client's messages and the workers' nannies."""
    costs = {}
    with tempfile.TemporaryDirectory() as name:
        for domain in DOMAINS:
            write_domain(Path(name, domain), rows, 64, domain)
        for workers, method in itertools.product(worker_counts, ("kot", "auto")):
            show(
                f"{workers} workers, {method}",
                run := measure(central_work, Path(name), workers, method),
            )
            costs[f"ms_a_task_of_{method}_on_{workers}"] = run["ms_a_task"]
    return costs


PARTS = {
    "accuracy": compare_accuracy,
    "peers": compare_peers,
    "fastest": partial(compare_peers, ["subspace alignment"]),
    "auto": compare_auto,
    "scale": compare_scale,
    "workers": compare_workers,
    "serial": compare_serial,
    "many": compare_many,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        if ratios := PARTS[part]():
            show(part, ratios)
