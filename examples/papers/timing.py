"""Table 8 of the first paper as ratios to the SVM. Run it alone, on an idle machine."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from real_data import Task, load_task, task_names
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC, LinearSVC

from dkalign import KOT, KWC
from papers.gram import paper_gamma
from papers.tables import markdown, quoted

_COMP_VS_REC = slice(6, 36, 12)  # Three of its 36 tasks, which are all of about one size.
_COMPONENTS = 5


def report(quick: bool) -> str:
    tasks = [load_task("newsgroups", name) for name in task_names("newsgroups")[_COMP_VS_REC]]
    warm_up = [_every(20, tasks[0])]
    methods = {"SVM": _svm, "KWC": partial(_aligned, KWC), "KOT": partial(_aligned, KOT)}
    seconds: dict[str, dict[str, float]] = {"linear": {}, "rbf": {}}
    for kernel, row in seconds.items():
        for name, method in methods.items():
            row[name] = _mean_seconds(method, kernel, warm_up)
            if not quick:
                row[name] = _mean_seconds(method, kernel, tasks)
    ours, paper = (
        {kernel: {name: row[name] / row["SVM"] for name in row} for kernel, row in table.items()}
        for table in (seconds, quoted("8"))
    )
    return "\n\n".join(
        [
            markdown("Table 8: time as a multiple of the SVM's", ours, paper, "Kernel"),
            markdown("Table 8: seconds a task", seconds, corner="Kernel"),
        ]
    )


def _mean_seconds(method: Callable, kernel: str, tasks: list[Task]) -> float:
    start = time.perf_counter()
    for task in tasks:
        method(kernel, task)
    return (time.perf_counter() - start) / len(tasks)


def _svm(kernel: str, task: Task) -> np.ndarray:
    """libsvm on whole kernel matrices, which on sparse rows is quicker than its own kernels."""
    between = partial(
        pairwise_kernels, Y=task.X, metric=kernel, filter_params=True, gamma=paper_gamma(task.X)
    )
    return SVC(kernel="precomputed").fit(between(task.X), task.y).predict(between(task.Xt))


def _aligned(aligner: type, kernel: str, task: Task) -> np.ndarray:
    model = aligner(_COMPONENTS, kernel=kernel, solver="exact")
    svm = LinearSVC(loss="hinge", max_iter=10_000, random_state=0)
    svm.fit(model.fit_transform(task.X, Xt=task.Xt), task.y)
    return svm.predict(model.transform(task.Xt))


def _every(step: int, task: Task) -> Task:
    return replace(task, X=task.X[::step], y=task.y[::step], Xt=task.Xt[::step])
