"""Scores as lines of text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dkalign.errors import printable

_TITLES = {
    "accuracy": "Accuracy, %",
    "balanced_accuracy": "Balanced accuracy, %",
    "auc": "AUC",
    "log_loss": "Log loss",
    "r2": "R²",
    "mae": "Mean absolute error",
    "rmse": "Root mean squared error",
    "bias": "Bias",
    "slope": "Slope",
}
_MOST_LINES, _MATRIX_CLASSES, _MOST_CONFUSIONS, _LONGEST_NAME = 30, 12, 10, 24


def scores_text(scores: dict[str, Any]) -> str:
    rows, labelled = scores["rows"], scores["labelled_rows"]
    first = f"Scores on {labelled:,} labelled rows, with 95% intervals."
    if scores["used_unlabelled"]:
        first += f"\nThey use all {rows:,} rows, and hold if the labelled ones are a random draw."
    parts = [[first], [*aligned([*_headlines(scores)], "<")]]
    if expected := scores.get("expected_range"):
        low, high = (_number("accuracy" if "accuracy" in scores else "mae", v) for v in expected)
        what = "an accuracy of {} to {}%" if "accuracy" in scores else "an error of {} to {}"
        parts.append([f"At its fit, the model expected {what.format(low, high)} on its target."])
    if scores.get("interval_coverage") is not None:
        parts.append(
            [
                f"The {scores['interval_level']:.0%} prediction intervals hold "
                f"{scores['interval_coverage']:.1%} of the labels, and are "
                f"{_number('mae', scores['interval_width'])} wide on average."
            ]
        )
    if "groups" in scores:
        parts.append([*_by_group(scores)])
    if "classes" in scores:
        parts += [[*_by_class(scores["classes"])], [*_confusions(scores)]]
    return "\n\n".join("\n".join(part) for part in parts if part)


def _headlines(scores: dict[str, Any]) -> Iterator[list[str]]:
    compared = scores["has_unadapted"]
    yield ["", "This model", *(["Unadapted", "Difference"] if compared else [])]
    for key in filter(scores.get, _TITLES):
        cells = [_estimate(key, scores[key])]
        if compared:
            cells += [_estimate(key, scores[key]["unadapted"])]
            cells += [_estimate(key, scores[key]["difference"], "+")]
        yield [_TITLES[key], *cells]


def _estimate(key: str, estimate: dict[str, Any], sign: str = "") -> str:
    bounds = " to ".join(_number(key, bound, sign) for bound in estimate["interval"] or ())
    return f"{_number(key, estimate['value'], sign)} ({bounds or 'no interval'})"


def _number(key: str, value: float, sign: str = "") -> str:
    if key in ("mae", "rmse", "bias"):
        return f"{value:{sign},.0f}" if abs(value) >= 1000 else f"{value:{sign}.3g}"
    return f"{100 * value:{sign}z.1f}" if key.endswith("accuracy") else f"{value:{sign}z.3f}"


def _by_group(scores: dict[str, Any]) -> Iterator[str]:
    key = "accuracy" if "accuracy" in scores else "mae"
    groups = [each for each in scores["groups"] if each["labelled_rows"]]
    expects, lines = any(each.get("expected_range") for each in groups), []
    for group in _largest(groups, "labelled_rows"):
        cells = {"": short_name(group["name"]), "Labelled rows": f"{group['labelled_rows']:,}"}
        cells[_TITLES[key]] = _number(key, group[key])
        if scores["has_unadapted"]:
            cells["Unadapted"] = _number(key, group["unadapted"])
            cells["Difference"] = _number(key, group[key] - group["unadapted"], "+")
        if "interval_coverage" in group:
            cells["Coverage"] = f"{group['interval_coverage']:.1%}"
            cells["Width"] = _number(key, group["interval_width"])
        if expects:
            ends = (_number(key, end) for end in group["expected_range"] or ())
            cells["Expected"] = " to ".join(ends) or "-"
        lines.append(cells)
    titles = [title or short_name(scores["by"]) for title in lines[0]]
    yield from aligned([titles, *(list(each.values()) for each in lines)], ">")
    if len(groups) > len(lines):
        yield f"These are the largest of {len(groups):,} groups; --json has them all."


def _largest(items: list[dict[str, Any]], size: str) -> list[dict[str, Any]]:
    largest = sorted(range(len(items)), key=lambda at: -items[at][size])[:_MOST_LINES]
    return [items[at] for at in sorted(largest)]


def _by_class(classes: list[dict[str, Any]]) -> Iterator[str]:
    largest = _largest(classes, "rows")
    lines = [["Class", "Rows", "Precision", "Recall", "F1"]]
    for figures in largest:
        shares = (figures[key] for key in ("precision", "recall", "f1"))
        cells = ["-" if share is None else f"{share:.1%}" for share in shares]
        lines.append([short_name(figures["class"]), f"{figures['rows']:,}", *cells])
    yield from aligned(lines, ">")
    if len(classes) > len(largest):
        yield f"These are the largest of {len(classes):,} classes; --json has them all."


def _confusions(scores: dict[str, Any]) -> Iterator[str]:
    if (matrix := scores["confusion_matrix"]) is None:
        return
    names = [short_name(each["class"]) for each in scores["classes"]]
    if len(names) <= _MATRIX_CLASSES:
        rows = [[name, *(f"{n:,}" for n in row)] for name, row in zip(names, matrix, strict=True)]
        yield from aligned([["True \\ predicted", *names], *rows], ">")
        return
    wrong = np.array(matrix)
    np.fill_diagonal(wrong, 0)
    cells = sorted(zip(*np.nonzero(wrong), strict=True), key=lambda cell: -wrong[cell])
    rows = [[names[i], names[j], f"{wrong[i, j]:,}"] for i, j in cells[:_MOST_CONFUSIONS]]
    if rows:
        yield from aligned([["Commonest mistakes: true", "predicted", "rows"], *rows], "<")


def short_name(label: Any) -> str:
    name = printable(str(label))
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def aligned(lines: Sequence[Sequence[str]], side: str) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *cells in lines:
        rest = (f"{cell:{side}{width}}" for cell, width in zip(cells, widths[1:], strict=True))
        yield "   ".join([first.ljust(widths[0]), *rest]).rstrip()
