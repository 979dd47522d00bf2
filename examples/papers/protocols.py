"""The first paper's grids and its two ways of splitting a task."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from real_data import Matrix, Task, load_task

Scores = dict[str, float]
"""Accuracy in percent for each setting of a grid."""


@dataclass(frozen=True)
class Grid:
    dimensions: tuple[int, ...]
    kot_reg: tuple[float, ...]  # rho as a share of the smallest kept eigenvalue
    kwc_rho: tuple[float, ...]  # rho times the number of source rows
    costs: tuple[float, ...]


_RANGE = (0.01, 0.1, 1, 5, 10, 50, 100)
PAPER_GRID = Grid(
    dimensions=(2, 4, *range(5, 51, 5)),
    kot_reg=(0.01, *(tenths / 10 for tenths in range(1, 10))),
    kwc_rho=_RANGE,
    costs=_RANGE,
)
# Parts of that grid, smaller where there are more fits. The whole can only score higher.
TRANSDUCTIVE_GRID = Grid(
    (2, 4, 5, 10, 20, 30, 40, 50), (0.1, 0.5, 0.9), (0.1, 1, 10, 100), (1, 5, 10, 50, 100)
)
NEWSGROUPS_GRID = Grid((2, 4, 5, 10, 20), (0.1, 0.5, 0.9), (1, 10, 100), (0.1, 1, 10))
OUT_OF_SAMPLE_GRID = Grid((20, 30, 50), (0.1, 0.5), (1, 10, 100), (1, 5, 10, 50))
QUICK_GRID = Grid((4, 20), (0.1,), (10,), (10,))


@dataclass(frozen=True)
class Protocol:
    """Transductive with no `repeats`; otherwise fit on random halves and test on the rest."""

    data_set: str
    kernel: str
    grid: Grid
    repeats: int = 0

    def __str__(self) -> str:
        return f"{self.data_set} {self.kernel}" + (" out of sample" if self.repeats else "")


@dataclass(frozen=True)
class Split:
    """What a method may fit on, and the target rows on which it is scored."""

    X: Matrix
    y: np.ndarray
    Xt: Matrix
    test: Matrix
    test_labels: np.ndarray


def splits(protocol: Protocol, name: str) -> Iterator[Split]:
    task = load_task(protocol.data_set, name)
    if not protocol.repeats:
        yield Split(task.X, task.y, task.Xt, task.Xt, task.target_labels)
    for seed in range(protocol.repeats):
        yield _random_halves(task, np.random.default_rng(seed))


def best_setting(runs: Iterable[Scores]) -> dict:
    """The one setting with the best mean over the runs. This is tuning on target labels."""
    runs = list(runs)
    accuracies = {setting: [run[setting] for run in runs] for setting in runs[0]}
    setting = max(accuracies, key=lambda setting: np.mean(accuracies[setting]))
    chosen = accuracies[setting]
    return {"setting": setting, "mean": float(np.mean(chosen)), "std": float(np.std(chosen))}


def _random_halves(task: Task, random: np.random.Generator) -> Split:
    source, _ = np.array_split(random.permutation(len(task.y)), 2)
    seen, new = np.array_split(random.permutation(len(task.target_labels)), 2)
    return Split(
        task.X[source], task.y[source], task.Xt[seen], task.Xt[new], task.target_labels[new]
    )
