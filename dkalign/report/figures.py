"""Draw each plot on a matplotlib figure."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dkalign.core.tasks import Classification
from dkalign.errors import InputError, install_advice
from dkalign.linalg.arrays import Array
from dkalign.report.findings import Findings, NothingToPlotError
from dkalign.streaming.log import Entry, is_done_batch

if TYPE_CHECKING:
    from dkalign.jobs.crossval.result import CrossValidation

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_SOURCE, _TARGET, _FLAG, _PLAIN = "#0072B2", "#E69F00", "#D55E00", "#666666"
# A side's domains in order of size: sources are cool, and targets warm. The last is for the rest.
_COOL = (_SOURCE, "#56B4E9", "#009E73", "#332288", "#8FD3B6", "#9C8AD6", "#115555", "#BBBBBB")
_WARM = (_TARGET, "#AA1133", "#E377C2", _FLAG, "#D9C800", "#8C6D31")
_WIDTH = 9.0
_MOST_CLASSES = 25
_MOST_OUTPUTS = 3
_LONGEST_LABEL = 32
MOST_VECTOR_POINTS = 1000


def new_figure(managed: bool = False) -> Any:
    """An empty figure. A `managed` one belongs to pyplot, so that windows and notebooks show it."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise InputError(f"Plots need matplotlib. {install_advice('plot')}") from error
    if not managed:
        return Figure(layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained")


def domains(figure: Any, evidence: Findings) -> None:
    views, groups, novel = evidence.views, list(_by_domain(evidence)), evidence.novel()
    height = 4.0 + 0.25 * (len(groups) // 4)
    for axes, (title, view) in zip(panels(figure, len(views), height), views.items(), strict=True):
        flat = view.source.shape[1] == 1
        for is_source, rows, name, colour in groups:
            points = (view.source if is_source else view.target)[rows, :2]
            style = {"color": colour, "label": name, "alpha": 0.6}
            if flat:
                axes.hist(points[:, 0], 30, density=True, **style)
            else:
                marker = "o" if is_source else "^"
                axes.scatter(*points.T, 11, marker=marker, linewidths=0, rasterized=True, **style)
        if novel.any():
            across, up = np.c_[view.target, np.zeros(len(novel))][novel, :2].T
            ring = {"facecolors": "none", "edgecolors": "black", "linewidths": 0.5}
            axes.scatter(across, up, 22, label="novel", rasterized=True, **ring)
        axes.set(title=title, xticks=[], yticks=[], xlabel="first principal axis")
        axes.set(ylabel="density" if flat else "second principal axis")
    legend(figure, markerscale=2)


def left_out(figure: Any, result: CrossValidation) -> None:
    shown, accuracy = (
        [*result.shown, {"name": "mean", **result["mean"]}],
        result["metric"] == "accuracy",
    )
    if errors := result["mean"]["score"] is None:
        keys, title = ("unadapted_error", "error"), "mean absolute error"
    else:
        keys, title = ("unadapted", "score"), "accuracy, %" if accuracy else "R²"
    before, after = (
        np.array([each[key] for each in shown], float) * (100 if accuracy else 1) for key in keys
    )
    (axes,) = panels(figure, 1, 1.2 + 0.26 * len(shown))
    places = np.r_[np.arange(len(shown) - 1), len(shown) - 0.6]
    axes.hlines(places, before, after, color="#BBBBBB")
    axes.plot(before, places, "o", color=_TARGET, markersize=8, label="unadapted")
    axes.plot(after, places, "o", color=_SOURCE, markersize=5, label="this model")
    axes.axhline(len(shown) - 1.3, color="#DDDDDD", linewidth=1)
    axes.set_yticks(places, [_short(each["name"]) for each in shown], parse_math=False)
    axes.set(xlabel=title, ylim=(len(shown), -0.6))
    if not (accuracy or errors) and axes.get_xlim()[0] < -3:  # One wild R² would flatten the rest.
        axes.set_xscale("symlog", linthresh=1)
        axes.set_xlim(right=1.1)
    legend(figure)


def spectra(figure: Any, evidence: Findings) -> None:
    found: dict[str, tuple[Any, Any]] = {}
    facts = evidence.summary
    try:
        for title, view in evidence.views.items():
            found[title] = (_eigenvalues(view.source), _eigenvalues(view.target))
    except NothingToPlotError:
        if "target_eigenvalues" not in facts:
            raise
    if "target_eigenvalues" in facts:
        source = facts.get("source_eigenvalues", [])
        found["Found by the method"] = (source, facts["target_eigenvalues"])
    for axes, (title, pair) in zip(panels(figure, len(found), 3.2), found.items(), strict=True):
        for name, spectrum, colour in _pair(*pair):
            for values in np.atleast_2d(np.asarray(spectrum, float)):
                shown = values[values > values.max(initial=0) * 1e-9]
                marker = {"marker": "o", "markersize": 5 if name == "source" else 3}
                axes.plot(np.arange(len(shown)) + 1, shown, color=colour, label=name, **marker)
        axes.set(title=title, xlabel="component", yscale="log")
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    figure.axes[0].set_ylabel("eigenvalue")
    legend(figure)


def distance(figure: Any, evidence: Findings) -> None:
    names = list(evidence.views)
    found, chance = zip(*(view.distances for view in evidence.views.values()), strict=True)
    (axes,) = panels(figure, 1, 2.0)
    axes.barh(names, found, 0.6, color=_SOURCE, label="source to target")
    axes.plot(chance, names, "|", color="black", markersize=26, label="sampling noise alone")
    for name, value, noise in zip(names, found, chance, strict=True):
        place = (max(value, noise), name)
        axes.annotate(f"{value:.2f}", place, (5, 0), textcoords="offset points", va="center")
    axes.set(
        xlabel="Bures-Wasserstein distance / spread of the rows", ylim=(len(names) - 0.4, -0.6)
    )
    axes.margins(x=0.08)
    legend(figure, markerscale=0.5)


def predictions(figure: Any, evidence: Findings) -> None:
    if isinstance(evidence.model.task, Classification):
        _class_shares(figure, *evidence.class_shares())
        return
    samples = evidence.outputs()
    labels = [np.asarray(sample.labels) for sample in samples]
    count = min(labels[0].shape[1], _MOST_OUTPUTS)
    for output, axes in enumerate(panels(figure, count, 3.0)):
        edges = np.histogram_bin_edges(np.concatenate(labels)[:, output], 40)
        names = ("source labels", "predicted for the target")
        for name, sample, values, colour in zip(
            names, samples, labels, (_SOURCE, _TARGET), strict=True
        ):
            style = {"density": True, "alpha": 0.5, "color": colour, "label": name}
            axes.hist(values[:, output], edges, weights=sample.weights, **style)
        axes.set(xlabel="output" if count == 1 else f"output {output}", ylabel="density", yticks=[])
    legend(figure)


def drift(figure: Any, entries: Sequence[Entry]) -> None:
    done = [entry for entry in entries if is_done_batch(entry)]
    if all(entry.get("drift") is None for entry in done):
        raise NothingToPlotError("No batch in the log has a drift score yet.")

    def column(name: str) -> Array:
        return np.array([entry.get(name) for entry in done], float)

    batch, flagged = np.arange(len(done)) + 1, column("flagged") == 1
    figure.set_size_inches(_WIDTH, 5.5)
    score, far, covered = figure.subplots(3, sharex=True, height_ratios=[2, 1, 1])
    many = {"rasterized": len(done) > MOST_VECTOR_POINTS}
    for axes, name in {score: "drift", far: "distance", covered: "coverage"}.items():
        axes.plot(batch, column(name), ".-", color=_SOURCE, linewidth=1, **many)
        axes.set_ylabel("drift score" if axes is score else name)
        axes.spines[["top", "right"]].set_visible(False)
    score.plot(batch[flagged], column("drift")[flagged], "o", color=_FLAG, label="flagged", **many)
    score.axhline(1, color=_FLAG, linestyle="--", linewidth=1, label="limit")
    known = column("reference_coverage")
    covered.plot(batch, known, ":", color=_PLAIN, label="coverage of the known target", **many)
    score.set_ylim(bottom=0)
    far.set_ylim(bottom=0)
    covered.set_xlabel("batch, in the order taken")
    covered.locator_params(axis="x", integer=True, min_n_ticks=1)
    legend(figure)


def printable(value: Any) -> str:
    """Control characters would break an SVG, and half of a surrogate pair any file."""
    return "".join(letter if letter.isprintable() else " " for letter in str(value))


def _short(value: Any) -> str:
    name = printable(value)
    return name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…"


def _by_domain(evidence: Findings) -> Iterator[tuple[bool, Array, str, str]]:
    """Each group of drawn rows: whether they are sources', which they are, a name and a colour."""
    domain_index = evidence.model.domain_index
    for sample, side in zip(evidence.samples, ("source", "target"), strict=True):
        colours = _COOL if (is_source := side == "source") else _WARM
        codes = np.unique(sample.codes)
        if len(codes) > len(colours):
            codes = np.sort(
                codes[np.argsort(-domain_index.rows[codes], stable=True)[: len(colours) - 1]]
            )
            others = len(domain_index.side(is_source)) - len(codes)
            yield is_source, ~np.isin(sample.codes, codes), f"{others:,} other {side}s", colours[-1]
        for code, colour in zip(codes, colours, strict=False):
            name = (
                side
                if domain_index.names[code] is None
                else f"{side} {_short(domain_index.names[code])}"
            )
            yield is_source, sample.codes == code, name, colour


def _class_shares(figure: Any, classes: Array, source: Array, predicted: Array) -> None:
    shown = np.sort(np.argsort(-np.maximum(source, predicted), kind="stable")[:_MOST_CLASSES])
    (axes,) = panels(figure, 1, 1.4 + 0.28 * len(shown))
    places = np.arange(len(shown))
    axes.barh(places - 0.2, 100 * source[shown], 0.4, color=_SOURCE, label="source labels")
    axes.barh(
        places + 0.2, 100 * predicted[shown], 0.4, color=_TARGET, label="predicted for the target"
    )
    axes.set_yticks(places, list(map(_short, classes[shown])), parse_math=False)
    axes.set(xlabel="% of rows", ylim=(len(shown) - 0.4, -0.6))
    if len(shown) < len(classes):
        axes.set_title(f"The {len(shown)} largest of {len(classes):,} classes")
    legend(figure)


def _eigenvalues(points: Array) -> Array:
    return np.linalg.svd(points - points.mean(axis=0), compute_uv=False) ** 2 / len(points)


def _pair(source: Any, target: Any) -> list[tuple[str, Any, str]]:
    return [("source", source, _SOURCE), ("target", target, _TARGET)]


def panels(figure: Any, count: int, height: float) -> Any:
    figure.set_size_inches(_WIDTH, height)
    found = figure.subplots(1, count, squeeze=False)[0]
    for axes in found:
        axes.spines[["top", "right"]].set_visible(False)
    return found


def legend(figure: Any, **style: Any) -> None:
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        found, names = axes.get_legend_handles_labels()
        handles = dict(zip(names, found, strict=True)) | handles
    columns = int(np.clip(90 // (max(map(len, handles), default=0) + 5), 2, 4))
    style |= {"loc": "outside upper right", "ncols": columns, "frameon": False}
    for text in figure.legend(handles.values(), handles, **style).get_texts():
        text.set_parse_math(False)
