"""Compare `AlignedClassifier()` with no adaptation, with skada, and with its own parts.

    DKALIGN_DATA=... python examples/compare.py --cache scores.jsonl
    python examples/compare.py --quick

No method sees a target label. Each score is appended to the cache, so a stopped run resumes.
"""

import argparse
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import real_data
import skada
from real_data import Matrix, Task
from scipy import ndimage, sparse
from sklearn.datasets import load_digits
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.svm import SVC

from dkalign import KOT, AlignedClassifier
from dkalign.alignment.auto import AutoMethod

SUBSET = "newsgroups (12)"  # every method runs on these; only the two below run on all 216
ON_ALL_NEWSGROUPS = ("source-only SVM", "auto")


def score(data_set: str, task: Task, model: object, rows: object) -> float:
    """Accuracy in percent; AUC for landmine, where 95% of the rows are of one class."""
    if data_set == "landmine":
        return 100 * roc_auc_score(task.target_labels, model.decision_function(rows))
    return 100 * np.mean(model.predict(rows) == task.target_labels)


def fit_svm(X: Matrix, y: np.ndarray, Xt: Matrix, like: Matrix) -> tuple:
    """An RBF SVM with gamma = 1 / mean squared distance in `like`, and the rows to predict from."""
    gamma = 1 / (2 * ((like * like).mean(axis=0) - like.mean(axis=0) ** 2).sum())
    if not sparse.issparse(X):
        return SVC(C=10, gamma=gamma).fit(X, y), Xt
    model = SVC(C=10, kernel="precomputed")  # the same model, ten times sooner on sparse rows
    return model.fit(rbf_kernel(X, gamma=gamma), y), rbf_kernel(Xt, X, gamma=gamma)


def source_only(task: Task) -> tuple:
    return fit_svm(task.X, task.y, task.Xt, task.X)


def peer(make_adapter: Callable, task: Task) -> tuple:
    """One of skada's adapters, then the same SVM."""
    if sparse.issparse(task.X):
        svd = TruncatedSVD(100, random_state=0)
        rows = svd.fit_transform(sparse.vstack([task.X, task.Xt]))
    else:
        rows = np.vstack([task.X, task.Xt])
    rows /= np.sqrt(rows.var(axis=0).mean())  # so that one regularisation suits every set
    domain = np.repeat([1, -1], [len(task.y), task.Xt.shape[0]])
    adapter = make_adapter(rows)
    X, Xt = np.split(adapter.fit_transform(rows, sample_domain=domain), [len(task.y)])
    # Entropic transport shrinks the source, whose bandwidth would then score near chance.
    return fit_svm(X, task.y, Xt, Xt if isinstance(adapter, PlainSinkhornAdapter) else X)


def subspace_alignment(rows: np.ndarray) -> object:
    return skada.SubspaceAlignmentAdapter(n_components=min(rows.shape[1], 30), random_state=0)


class PlainSinkhornAdapter(skada.EntropicOTMappingAdapter):
    """The same iteration without logarithms, which would take an hour on the digits."""

    def _create_transport_estimator(self) -> object:
        return super()._create_transport_estimator().set_params(method="sinkhorn")


def entropic_transport(rows: np.ndarray) -> object:
    """At a twentieth of the median cost, or more where outliers would make it underflow."""
    costs = euclidean_distances(rows, rows[:: len(rows) // 200], squared=True)
    reg = max(0.05, costs.max() / np.median(costs) / 500)
    return PlainSinkhornAdapter(reg_e=reg, norm="median", max_iter=200, tol=1e-6)


def ours(task: Task, aligner: object = "auto") -> tuple:
    return AlignedClassifier(aligner).fit(task.X, task.y, task.Xt), task.Xt


def ablated(task: Task, **switches: object) -> tuple:
    """The default with parts switched off, which the public parameters do not offer."""
    with mock.patch.object(AlignedClassifier, "_method", lambda *_: AutoMethod(**switches)):
        return ours(task)


METHODS: dict[str, Callable[[Task], tuple]] = {
    "source-only SVM": source_only,
    "skada CORAL": partial(peer, lambda _: skada.CORALAdapter()),
    "skada subspace alignment": partial(peer, subspace_alignment),
    "skada linear OT": partial(peer, lambda _: skada.LinearOTMappingAdapter(reg=0.01)),
    "skada entropic OT": partial(peer, entropic_transport),
    "auto": ours,
    "auto without self-training": partial(ablated, refine=False),
    "its unadapted candidate": partial(ablated, candidates=("unadapted",), refine=False),
    "plain projection": partial(ablated, candidates=("projection",), refine=False, detail=False),
    "KOT()": partial(ours, aligner=KOT()),
}


def blurred_digits() -> Task:
    """A shift made from scikit-learn's bundled digits, for a run without the data sets."""
    images, y = load_digits().images, load_digits().target
    target = ndimage.gaussian_filter(images[500:1000], (0, 1, 1))
    return Task("blur", images[:500].reshape(-1, 64), y[:500], target.reshape(-1, 64), y[500:1000])


def columns(quick: bool) -> dict[str, list[str]]:
    """The table's columns, each with the names of its tasks."""
    if quick:
        found = "DKALIGN_DATA" in os.environ
        return {"bundled": ["blur"]} | ({"surf": ["webcam->dslr"]} if found else {})
    names = {name: real_data.task_names(name) for name in real_data.DATA_SETS}
    everything = names.pop("newsgroups")
    return names | {SUBSET: real_data.task_names("newsgroups", 12), "newsgroups": everything}


def missing_scores(table: dict, methods: list[str], known: dict) -> Iterator[tuple]:
    for column, names in table.items():
        data_set = column.split()[0]
        wanted = [m for m in methods if column != "newsgroups" or m in ON_ALL_NEWSGROUPS]
        for name in names:
            for method in (m for m in wanted if (m, data_set, name) not in known):
                bundled = data_set == "bundled"
                task = blurred_digits() if bundled else real_data.load_task(data_set, name)
                yield method, data_set, name, score(data_set, task, *METHODS[method](task))


def print_table(table: dict, methods: list[str], known: dict) -> None:
    """Markdown. The mean is over the columns that every method ran, each counting once."""
    print("| |", " | ".join(table), "| mean |\n|---|" + "---:|" * (len(table) + 1))
    for method in methods:
        means = {
            column: np.mean([known.get((method, column.split()[0], n), np.nan) for n in names])
            for column, names in table.items()
        }
        overall = np.mean([mean for column, mean in means.items() if column != "newsgroups"])
        cells = ("" if np.isnan(mean) else f"{mean:.1f}" for mean in [*means.values(), overall])
        print(f"| {method} |", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="two small tasks only")
    parser.add_argument("--cache", type=Path, help="a JSON Lines file of scores, to resume from")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    lines = args.cache.read_text().splitlines() if args.cache and args.cache.exists() else []
    known = {tuple(key): value for *key, value in map(json.loads, lines)}
    table = columns(args.quick)
    for *key, value in missing_scores(table, args.methods, known):
        known[tuple(key)] = value
        print(*key, f"{value:.1f}", file=sys.stderr)
        if args.cache:
            with args.cache.open("a") as file:
                print(json.dumps([*key, value]), file=file)
    print_table(table, args.methods, known)


if __name__ == "__main__":
    main()
