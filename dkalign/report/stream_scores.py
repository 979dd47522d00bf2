"""A stream's accuracy or R² over time, beside the frozen model's, and what it expected."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dkalign.report.figures import MOST_VECTOR_POINTS, legend, panels
from dkalign.streaming.log import Entry
from dkalign.streaming.summary import class_scores

_MOST_CLASSES = 20
_TITLES = {"accuracy": "accuracy", "r2": "R²"}
_MODELS = {"": ("this stream", "#0072B2"), "frozen_": ("frozen model", "#E69F00")}


def scored(entries: Sequence[Entry]) -> list[Entry]:
    """The entries in which rows met their labels."""
    return [entry for entry in entries if entry.get("labelled")]


def caption(entries: Sequence[Entry]) -> str:
    last = entries[-1]
    name = _score_name(last)
    ours, frozen = (last[f"overall_{prefix}{name}"] for prefix in _MODELS)
    figures = "is undefined" if ours is None else f"is {ours:.3f}, against {frozen:.3f} frozen"
    by_class = class_scores(last.get("overall_classes", []), _MOST_CLASSES)
    return (
        f"Over {last['overall_labelled']:,} labelled rows the {_TITLES[name]} {figures}. "
        + f"By class, {by_class}. " * bool(by_class)
        + "Each row was predicted before its label was used. A dot is one delivery of labels, and "
        "a line is the score of all labels so far."
    )


def draw(figure: Any, entries: Sequence[Entry]) -> None:
    name, rows = _score_name(entries[-1]), [entry["overall_labelled"] for entry in entries]

    def column(key: str) -> Any:
        return np.array([entry[key] for entry in entries], float)

    (axes,) = panels(figure, 1, 3.4)
    many = len(entries) > MOST_VECTOR_POINTS
    for prefix, (label, colour) in _MODELS.items():
        axes.plot(rows, column(prefix + name), ".", color=colour, alpha=0.5, rasterized=many)
        dashes = "--" if prefix else "-"  # Without adapting, the two lines are one.
        axes.plot(rows, column(f"overall_{prefix}{name}"), dashes, color=colour, label=label)
    axes.set(xlabel="labelled rows", ylabel=_TITLES[name])
    if axes.get_ylim()[0] < -1:  # A few labels that are nearly alike give any R² at all.
        axes.set_ylim(
            min(-1, *np.nan_to_num([line.get_ydata()[-1] for line in axes.lines[1::2]])), 1
        )
    legend(figure)


def draw_estimate(figure: Any, entries: Sequence[Entry]) -> None:
    """Each batch's estimate, beside its accuracy if it brought its own labels."""
    classes = "expected_accuracy" in entries[-1]
    name, batch = "accuracy" if classes else "error", np.arange(len(entries)) + 1
    style = {"color": _MODELS[""][1], "rasterized": len(entries) > MOST_VECTOR_POINTS}
    (axes,) = panels(figure, 1, 3.0)
    low, high = np.array([entry["expected_range"] for entry in entries]).T
    axes.bar(batch, high - low, 1, low, alpha=0.2, label="expected range", **style)
    axes.plot(batch, [e[f"expected_{name}"] for e in entries], ".-", label="expected", **style)
    if np.isfinite(found := np.array([e.get("accuracy") for e in entries], float)).any():
        axes.plot(batch, found, "x", label="by its labels", **style | {"color": "black"})
    axes.use_sticky_edges = False
    axes.set(xlabel="batch, in the order taken", ylabel=name if classes else "mean absolute error")
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    legend(figure)


def _score_name(entry: Entry) -> str:
    return "accuracy" if "accuracy" in entry else "r2"
