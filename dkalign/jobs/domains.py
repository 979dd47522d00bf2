"""A model's domains side by side."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dkalign.diagnostics.scoring.table import aligned, short_name

_SHOWN = 12  # Of each side.
_FROM_VERDICT = ("chosen", "expected_accuracy", "expected_error", "expected_range", "novel_share")


def domains_of(model: Any) -> list[dict[str, Any]]:
    """Plain values for every domain, sources first. There are none if no domain has a name."""
    domain_index = model.state_.domain_index
    if all(name is None for name in domain_index.names):
        return []
    verdicts, found = getattr(model, "verdict_", {}).get("domains", {}), []
    for side in ("source", "target"):
        for code in domain_index.side(side == "source").tolist():
            name = domain_index.name(code)
            verdict = verdicts.get(name, {}) if side == "target" else {}
            figures = {key: verdict[key] for key in _FROM_VERDICT if key in verdict}
            found.append(
                {"name": name, "side": side, "rows": int(domain_index.rows[code]), **figures}
            )
    return found


def domain_lines(domains: list[dict[str, Any]]) -> Iterator[str]:
    """A table of each side's largest domains."""
    lines, sizes = [], {}
    for side in ("source", "target"):
        own = [each for each in domains if each["side"] == side]
        largest = sorted(range(len(own)), key=lambda at: -own[at]["rows"])[:_SHOWN]
        lines += [_cells(own[at]) for at in sorted(largest)]
        sizes[side] = len(own)
    titles = dict.fromkeys(title for line in lines for title in line)
    if titles:
        rows = [[line.get(title, "") for title in titles] for line in lines]
        yield from aligned([list(titles), *rows], "<")
    if max(sizes.values()) > _SHOWN:
        counts = " and ".join(f"{n:,} {side}{'s' * (n > 1)}" for side, n in sizes.items())
        yield f"These are the largest of {counts}; `dkalign inspect --json` has them all."


def expected_figures(verdict: dict[str, Any]) -> list[str]:
    """The expected accuracy or error, and the two ends of its range."""
    if "expected_accuracy" in verdict:
        return [f"{v:.0%}" for v in (verdict["expected_accuracy"], *verdict["expected_range"])]
    values = (verdict["expected_error"], *verdict["expected_range"])
    return [f"{float(f'{value:.3g}'):,.12g}" for value in values]


def _cells(domain: dict[str, Any]) -> dict[str, str]:
    cells = {"Domain": short_name(domain["name"]), "Side": domain["side"]}
    cells["Rows"] = f"{domain['rows']:,}"
    if "chosen" in domain:
        cells["Chosen"] = domain["chosen"]
    if domain.get("expected_range"):
        title = "Expected accuracy" if "expected_accuracy" in domain else "Expected error"
        cells[title] = "{} ({} to {})".format(*expected_figures(domain))
    if domain.get("novel_share"):
        cells["Like no class"] = f"{domain['novel_share']:.0%}"
    return cells
