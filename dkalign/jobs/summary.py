"""A fitted model in a few plain lines: what changed, what was done, what to expect, what next."""

from __future__ import annotations

import os
import shlex
from typing import Any

import numpy as np

from dkalign.core.tasks import Classification
from dkalign.diagnostics.changes import what_changed
from dkalign.errors import printable
from dkalign.jobs.domains import domain_lines, domains_of, expected_figures
from dkalign.pipeline.model import Model

_RAREST = 3


def plain_lines(
    model: Any, arguments: str = "MODEL TARGET", sheet: str = "ask.csv"
) -> dict[str, str]:
    """Sentences by title, from nothing but what the model saves. The others fill in a command."""
    verdict = getattr(model, "verdict_", {})
    lines = {
        "What changed": what_changed(model),
        "What was done": _done(model.state_, verdict),
        "What to expect": _expected(model.state_, verdict) if hasattr(model, "predict") else None,
        "For the rarest classes": _expected_of_classes(model.state_, verdict),
        "Next": _next(model, arguments, sheet) if hasattr(model, "predict") else None,
    }
    return {title: text for title, text in lines.items() if text}


def closing_lines(model: Any, output: str, target: str) -> str:
    """What `dkalign fit` ends with."""
    said = plain_lines(model, shlex.join((output, target)), _free_name("ask"))
    *lines, advice = (f"{title}: {printable(text)}" for title, text in said.items())
    table = [f"  {line}" for line in domain_lines(domains_of(model))]
    return "\n".join([*lines, *table, advice])


def _done(model: Model, verdict: dict[str, Any]) -> str:
    facts = model.alignment.facts
    if statement := verdict.get("statement"):
        text = f"{facts['view']}. {statement}" if "view" in facts else statement
        return str(text[0].lower() + text[1:])
    scaled = " Each domain was z-scored by itself." * (model.target_scaler.factor is not None)
    if facts["method"] == "none":
        return "trained on the source, with no alignment."
    several = np.count_nonzero(model.domain_index.rows) > 2
    what = "every domain to one frame" if several else "the source to the target"
    return f"aligned {what} with {facts['method'].upper()}.{scaled}"


def _expected(model: Model, verdict: dict[str, Any]) -> str:
    if not verdict.get("expected_range"):
        return "this model makes no estimate; a new fit with the default method does."
    score = "an accuracy" if "expected_accuracy" in verdict else "a mean absolute error"
    where = "the targets together" if len(verdict["domains"]) > 1 else "the target"
    where = where if model.has_target else "rows like the source's"
    value, low, high = expected_figures(verdict)
    return f"{score} of about {value} on {where}, probably between {low} and {high}."


def _expected_of_classes(model: Model, verdict: dict[str, Any]) -> str | None:
    if "expected_recall" not in verdict or not isinstance(model.task, Classification):
        return None
    names, said = model.task.classes.tolist(), []
    for at in np.argsort(model.task.counts, kind="stable")[: min(_RAREST, len(names) - 1)]:
        shares = {key: verdict[f"expected_{key}"][at] for key in ("recall", "precision")}
        if known := [f"{key} {v:.0%}" for key, v in shares.items() if np.isfinite(v)]:
            said.append(f"{names[at]!r}, {' and '.join(known)}")
    return f"roughly, {'; '.join(said)}." if said else None


def _next(model: Any, arguments: str, sheet: str) -> str:
    memory = model.state_.memory
    if not model.state_.has_target:
        return f"run `dkalign predict {arguments} -o predictions.csv`, which maps each new domain."
    if memory and memory.has_labels:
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
