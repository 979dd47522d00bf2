"""A fitted model in a few plain lines: what changed, what was done, what to expect, what next."""

from __future__ import annotations

import os
import shlex
from typing import Any

from dkalign.errors import printable
from dkalign.io.changes import what_changed


def plain_lines(
    model: Any, arguments: str = "MODEL TARGET", sheet: str = "ask.csv"
) -> dict[str, str]:
    """Sentences by title, from nothing but what the model saves. The others fill in a command."""
    summary = model.summary()
    verdict = summary.get("verdict", {})
    lines = {
        "What changed": what_changed(model),
        "What was done": _done(summary),
        "What to expect": _expected(verdict) if hasattr(model, "predict") else None,
        "Next": _next(model, arguments, sheet) if hasattr(model, "predict") else None,
    }
    return {title: text for title, text in lines.items() if text}


def closing_lines(model: Any, output: str, target: str) -> str:
    """What `dkalign fit` ends with."""
    lines = plain_lines(model, shlex.join((output, target)), _free_name("ask"))
    return "\n".join(f"{title}: {printable(text)}" for title, text in lines.items())


def _done(summary: dict[str, Any]) -> str:
    if statement := summary.get("verdict", {}).get("statement"):
        return str(statement[0].lower() + statement[1:])
    scaled = " Each domain was z-scored by itself." * (summary["normalize"] == "zscore")
    if summary["method"] == "none":
        return f"trained on the source, with no alignment.{scaled}"
    return f"aligned the source to the target with {summary['method'].upper()}.{scaled}"


def _expected(verdict: dict[str, Any]) -> str:
    if not (bounds := verdict.get("expected_range")):
        return "this model makes no estimate; a new fit with the default method does."
    if "expected_accuracy" in verdict:
        value, low, high = (f"{v:.0%}" for v in (verdict["expected_accuracy"], *bounds))
        return f"an accuracy of about {value} on the target, probably between {low} and {high}."
    value, low, high = (f"{float(f'{v:.3g}'):,.12g}" for v in (verdict["expected_error"], *bounds))
    return (
        f"a mean absolute error of about {value} on the target, probably between {low} and {high}."
    )


def _next(model: Any, arguments: str, sheet: str) -> str:
    memory = model.state_.memory
    if memory and memory.labelled_target:
        return (
            f"to measure it, label the rows of `dkalign suggest {arguments} --random -o {sheet}`, "
            f"then run `dkalign evaluate {arguments} --labels {sheet}`."
        )
    return (
        f"to improve it, label the rows of `dkalign suggest {arguments} -n 50 -o {sheet}`, then "
        f"fit again with `--labels {sheet}`."
    )


def _free_name(stem: str) -> str:
    names = (f"{stem}{f'-{number}' * (number > 1)}.csv" for number in range(1, 1000))
    return next((name for name in names if not os.path.lexists(name)), f"{stem}.csv")
