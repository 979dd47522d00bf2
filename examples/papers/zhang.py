"""Tables 1 to 7 of Zhang, Wang, Huang and Nehorai (2018)."""

import re
from collections import defaultdict
from dataclasses import replace

from real_data import task_names

from papers.kernel_maps import aligned
from papers.ledger import Ledger
from papers.protocols import (
    NEWSGROUPS_GRID,
    OUT_OF_SAMPLE_GRID,
    PAPER_GRID,
    QUICK_GRID,
    TRANSDUCTIVE_GRID,
    Protocol,
)
from papers.svm import source_only
from papers.tables import column_means, markdown, quoted, with_mean

_REPEATS = 20
TABLES = {
    "1": Protocol("coil20", "rbf", TRANSDUCTIVE_GRID),
    "2": Protocol("surf", "rbf", TRANSDUCTIVE_GRID),
    "3": Protocol("decaf6", "rbf", TRANSDUCTIVE_GRID),
    "4 linear": Protocol("newsgroups", "linear", NEWSGROUPS_GRID),
    "4 rbf": Protocol("newsgroups", "rbf", NEWSGROUPS_GRID),
    "5 linear": Protocol("reuters", "linear", TRANSDUCTIVE_GRID),
    "5 rbf": Protocol("reuters", "rbf", TRANSDUCTIVE_GRID),
    "6": Protocol("surf", "rbf", OUT_OF_SAMPLE_GRID, _REPEATS),
    "7": Protocol("decaf6", "rbf", OUT_OF_SAMPLE_GRID, _REPEATS),
}


def report(number: str, ledger: Ledger, quick: bool, whole_grid: bool) -> str:
    names = [name for name in TABLES if name[0] == number]
    return "\n\n".join(_table(name, ledger, quick, whole_grid) for name in names)


def row_name(data_set: str, task: str) -> str:
    """The paper's name for the table row that a task counts towards."""
    domains = re.findall("[a-z]+", task)
    if data_set == "coil20":
        return "C" + task.replace("->", "->C")
    if data_set in ("reuters", "newsgroups"):
        return " vs ".join(sorted(domain.title() for domain in domains))
    return "->".join(domain[0].upper() for domain in domains)


def _table(name: str, ledger: Ledger, quick: bool, whole_grid: bool) -> str:
    protocol = replace(TABLES[name], grid=PAPER_GRID) if whole_grid else TABLES[name]
    if quick:
        protocol = replace(protocol, grid=QUICK_GRID, repeats=min(protocol.repeats, 2))
    tasks, rows = task_names(protocol.data_set, 1 if quick else None), defaultdict(list)
    for task in tasks:
        best = ledger.result(source_only, protocol, task) | ledger.result(aligned, protocol, task)
        rows[row_name(protocol.data_set, task)].append({key: best[key]["mean"] for key in best})
    ours = {row: column_means(results) for row, results in rows.items()}
    paper = {row: figures for row, figures in quoted(name).items() if row in ours}
    repeats = f", {protocol.repeats} repeats" if protocol.repeats else ""
    title = f"Table {name[0]}: {protocol}, {len(tasks)} tasks{repeats}, tuned on target labels"
    return markdown(title, with_mean(ours), with_mean(paper))
