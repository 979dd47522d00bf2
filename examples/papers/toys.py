"""Figure 1 of each paper, on toy data made here to look like theirs."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from dkalign import CORAL, GMCV
from dkalign.linalg.moments import moments_of
from dkalign.maps.euclidean.pairing import Geometry
from papers.tables import markdown


def report(folder: Path) -> str:
    _draw_two_maps().savefig(folder / "toy-maps.png", dpi=80)
    figure, divergences = _draw_clusters()
    figure.savefig(folder / "toy-clusters.png", dpi=80)
    title = "The toy of toy-clusters.png: KL divergence from the target"
    paper = {"Source": 14.8191, "Aligned": 0.5451, "GMCV": 0.6240, "C-GMCV": 0.0250}
    return markdown(title, {"KL": divergences}, {"KL": paper}, corner="")


def three_clusters(seed: int, size: int = 300) -> tuple[np.ndarray, np.ndarray]:
    """A source and a target whose clusters have moved and changed shape, each in its own way."""
    random = np.random.default_rng(seed)

    def draw(centres: list, spreads: list, angles: list) -> np.ndarray:
        return np.vstack(
            [
                centre + (random.normal(size=(size, 2)) * spread) @ _rotation(angle)
                for centre, spread, angle in zip(centres, spreads, angles, strict=True)
            ]
        )

    source = draw([(-5, -3), (-1, 2), (5, 2)], [(1, 0.4), (0.6, 0.6), (1.1, 0.4)], [0, 0, 1.2])
    target = draw([(13, 3), (19, 8), (22, 15)], [(0.5, 1), (1.2, 0.3), (0.7, 0.7)], [0, -0.6, 0])
    return source, target


def kl_divergence(rows: np.ndarray, target: np.ndarray, neighbours: int = 5) -> float:
    """By nearest neighbours. Between fitted Gaussians it would be zero after any of these maps."""
    own = KDTree(rows).query(rows, neighbours + 1)[0][:, -1]
    other = KDTree(target).query(rows, neighbours)[0][:, -1]
    return rows.shape[1] * np.mean(np.log(other / own)) + np.log(len(target) / (len(rows) - 1))


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _draw_two_maps() -> Figure:
    random = np.random.default_rng(0)
    X = (random.normal(size=(900, 2)) * (3, 0.8)) @ _rotation(0.25)
    Xt = (random.normal(size=(900, 2)) * (3, 0.8)) @ _rotation(1.1)
    classes = np.digitize(X[:, 0], np.quantile(X[:, 0], [1 / 3, 2 / 3]))
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    panels = figure.subplots(1, 4, sharex=True, sharey=True)
    _scatter(panels[0], "(a) source, by class", X, classes)
    _scatter(panels[1], "(b) target", Xt, "0.6")
    maps = {"(c) whitening-colouring": CORAL(reg=0), "(d) optimal transport": GMCV(reg=0)}
    for panel, (title, aligner) in zip(panels[2:], maps.items(), strict=True):
        moved = aligner.fit_transform(X, Xt=Xt)
        cost = np.mean(np.sum((moved - X) ** 2, axis=1))
        _scatter(panel, f"{title}\nmean squared move {cost:.1f}", moved, classes)
    return figure


def _draw_clusters() -> tuple[Figure, dict[str, float]]:
    X, Xt = three_clusters(0)
    model = GMCV(clusters=10, random_state=0).fit(X, Xt=Xt)
    geometry = Geometry.of(moments_of(X), moments_of(Xt), rotate=True)
    stages = {
        "Source": (X, Xt),
        "Aligned": (geometry.source(X), geometry.target(Xt)),
        "C-GMCV": (model.transform(X, domain="source"), Xt),
        "GMCV": (GMCV().fit_transform(X, Xt=Xt), Xt),
    }
    divergences = {name: kl_divergence(*pair) for name, pair in stages.items()}
    figure = Figure(figsize=(11, 6.4), layout="constrained")
    panels = figure.subplot_mosaic("abc\ndef")
    for letter, (name, (rows, target)) in zip("abde", stages.items(), strict=True):
        title = f"({letter}) {name}, target in grey: KL {divergences[name]:.2f}"
        _scatter(panels[letter], title, target, "0.6")
        _scatter(panels[letter], title, rows, "C3")
    partners = model.cluster_mapping_[model.predict_cluster(Xt)]
    clusters = np.concatenate([model.predict_cluster(X, domain="source"), partners])
    _scatter(panels["c"], "(c) paired clusters", np.vstack([X, Xt]), clusters)
    _draw_history(panels["f"], model.history_)
    return figure, divergences


def _draw_history(panel: Axes, history: dict[str, np.ndarray]) -> None:
    steps = np.arange(len(history["changed"]))
    panel.plot(steps, history["kl_divergence"], "C0o-")
    panel.set_ylabel("mean KL of the pairs", color="C0")
    panel.set_xticks(steps, history["n_clusters"])
    panel.set(title="(f) iterations", xlabel="clusters after each iteration")
    twin = panel.twinx()
    twin.plot(steps, history["changed"], "C3s-")
    twin.set_ylabel("share of labels changed", color="C3")


def _scatter(panel: Axes, title: str, rows: np.ndarray, colours: str | np.ndarray) -> None:
    colour = colours if isinstance(colours, str) else [f"C{index}" for index in colours]
    panel.scatter(*rows.T, s=4, color=colour, linewidths=0)
    panel.set_title(title, fontsize=10)
