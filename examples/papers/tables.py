"""The papers' own figures, and Markdown tables to set ours beside them."""

import tomllib
from pathlib import Path

import numpy as np

Table = dict[str, dict[str, float]]
"""Row name, then column name."""


def quoted(name: str) -> Table:
    with Path(__file__).with_name("quoted.toml").open("rb") as file:
        table = tomllib.load(file)[name]
    methods = table.pop("methods")
    return {row: dict(zip(methods, values, strict=True)) for row, values in table.items()}


def column_means(rows: list[dict[str, float]]) -> dict[str, float]:
    return {column: float(np.mean([row[column] for row in rows])) for column in rows[0]}


def with_mean(table: Table) -> Table:
    return {**table, "Mean": column_means(list(table.values()))}


def markdown(title: str, table: Table, paper: Table | None = None, corner: str = "Task") -> str:
    """Cells read "ours (the paper's)", with whichever of the two exists."""
    first = next(iter(table))
    columns = list(table[first] | (paper[first] if paper else {}))
    lines = [[corner, *columns], ["---"] * (1 + len(columns))]
    for name, ours in table.items():
        theirs = paper[name] if paper else {}
        lines.append([name, *(_cell(ours.get(each), theirs.get(each)) for each in columns)])
    return "\n".join([f"### {title}\n", *(f"| {' | '.join(line)} |" for line in lines)])


def _cell(ours: float | None, theirs: float | None) -> str:
    parts = ["" if ours is None else f"{ours:.2f}", "" if theirs is None else f"({theirs:.2f})"]
    return " ".join(parts).strip()
