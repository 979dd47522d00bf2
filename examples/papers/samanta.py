"""Table 1 and Figure 2 of Samanta and Das (2013). Nothing here is tuned."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from real_data import Task, load_task, task_names
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from dkalign import GMCV
from papers.ledger import Ledger
from papers.tables import column_means, markdown, quoted, with_mean

ALIGNERS = {
    "GMCV": {},
    "C-GMCV": {"clusters": 10},
    "C-GMCV, no rotation": {"clusters": 10, "rotate": False},
    "C-GMCV, classes": {"clusters": "classes"},
}
FRACTIONS = (0.3, 0.4, 0.5, 0.6, 0.7)
_LANDMINE_REPEATS = 30
_UCI_REPEATS = {"ionosphere": 10, "wdbc": 10, "mushroom": 2}


def landmine_report(ledger: Ledger, quick: bool) -> str:
    repeats = 1 if quick else _LANDMINE_REPEATS
    results = {
        name.partition("->")[0]: ledger.result(landmine_scores, name, repeats)
        for name in task_names("landmine", 1 if quick else None)
    }
    accuracy, auc = ({row: results[row][key] for row in results} for key in ("accuracy", "auc"))
    paper = {row: quoted("landmine")[row] for row in results}
    title = f"Landmine, one labelled target row a class, {repeats} repeats"
    return "\n\n".join(
        [
            markdown(f"{title}: accuracy", with_mean(accuracy), with_mean(paper), "Source"),
            markdown(f"{title}: AUC", with_mean(auc), corner="Source"),
        ]
    )


def landmine_scores(name: str, repeats: int) -> dict:
    """The aligners see every target row, and the labels of two."""
    task = load_task("landmine", name)
    truth, accuracies, aucs = task.target_labels, [], []
    for seed in range(repeats):
        random = np.random.default_rng(seed)
        known = np.array([random.choice(np.flatnonzero(truth == label)) for label in (0, 1)])
        test = np.setdiff1d(np.arange(len(truth)), known)
        yt = np.full(len(truth), np.nan)
        yt[known] = truth[known]
        models = _classifiers(task, task.Xt, yt, seed)
        margins = {key: model.decision_function(task.Xt[test]) for key, model in models.items()}
        accuracies.append(
            {"Majority class": 100 * np.mean(truth[test] == 0)}
            | {key: 100 * np.mean((margins[key] > 0) == truth[test]) for key in margins}
        )
        aucs.append({key: 100 * roc_auc_score(truth[test], margins[key]) for key in margins})
    return {"accuracy": column_means(accuracies), "auc": column_means(aucs)}


def uci_report(ledger: Ledger, folder: Path, quick: bool) -> str:
    fractions = FRACTIONS[::4] if quick else FRACTIONS
    curves = {}
    for name in ["wdbc:low->high"] if quick else task_names("uci"):
        repeats = 1 if quick else _UCI_REPEATS[name.partition(":")[0]]
        curves[name] = [ledger.result(uci_scores, name, each, repeats) for each in fractions]
    _draw_curves(fractions, curves).savefig(folder / "uci-curves.png", dpi=80)
    means = {name: column_means(points) for name, points in curves.items()}
    return markdown("UCI: accuracy, averaged along each curve of uci-curves.png", with_mean(means))


def uci_scores(name: str, fraction: float, repeats: int) -> dict:
    """A labelled `fraction` of the target is all that a method sees of it; the rest is the test."""
    task, runs = load_task("uci", name), []
    for seed in range(repeats):
        known, test = _stratified(task.target_labels, fraction, np.random.default_rng(seed))
        models = _classifiers(task, task.Xt[known], task.target_labels[known], seed)
        scoring = task.Xt[test], task.target_labels[test]
        runs.append({key: 100 * model.score(*scoring) for key, model in models.items()})
    return column_means(runs)


def _stratified(
    labels: np.ndarray, fraction: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    classes = [random.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    known = np.concatenate([rows[: max(round(fraction * len(rows)), 1)] for rows in classes])
    return known, np.setdiff1d(np.arange(len(labels)), known)


def _classifiers(task: Task, Xt: np.ndarray, yt: np.ndarray, seed: int) -> dict[str, SVC]:
    """The same RBF SVM on each method's training rows."""
    known = ~np.isnan(yt)
    source, target = (task.X, task.y), (Xt[known], yt[known])
    training = {"Source only": [source], "Target only": [target], "Pooling": [source, target]}
    for name, parameters in ALIGNERS.items():
        labels = yt if parameters.get("clusters") == "classes" else None
        moved = GMCV(**parameters, random_state=seed).fit_transform(task.X, task.y, Xt, labels)
        training[name] = [(moved, task.y), target]
    return {
        name: SVC(C=10).fit(*map(np.concatenate, zip(*parts, strict=True)))
        for name, parts in training.items()
    }


def _draw_curves(fractions: tuple[float, ...], curves: dict[str, list[dict]]) -> Figure:
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(min(len(curves), 2), -(-len(curves) // 2), squeeze=False)
    for panel, (name, points) in zip(panels.T.flat, curves.items(), strict=True):
        for method in points[0]:
            style = "o-" if method in ALIGNERS else "x--"
            panel.plot(fractions, [point[method] for point in points], style, label=method, ms=4)
        panel.set(title=name, xlabel="labelled share of the target", ylabel="accuracy (%)")
        panel.set_xticks(fractions)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    return figure
