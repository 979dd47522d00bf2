"""Lay the plots and the model's facts out as one HTML file that loads nothing else."""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from dkalign import __version__
from dkalign.diagnostics.changes import changes_of, table_of
from dkalign.jobs.domains import domains_of, expected_figures
from dkalign.jobs.summary import plain_lines
from dkalign.report import figures, stream_scores
from dkalign.report.findings import INTERVAL_LEVEL, Findings, NothingToPlotError
from dkalign.streaming.log import Entry, is_done_batch

if TYPE_CHECKING:
    from dkalign.jobs.crossval.result import CrossValidation

_MOST_ITEMS = 12
_MOST_BATCHES = 20
_MOST_DOMAINS = 20  # Of each side.
_LONGEST_CELL = 200
# The page has shown these already.
_NOT_FACTS = ("eigenvalues", "statement", "warning", "domains", "_ids", "notes")
_COMMAND = re.compile("`((?:dkalign |--)[^`]*)`")
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 56em;
  margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }}
h2 {{ margin: 1.6em 0 .3em; border-bottom: 1px solid #ddd }}
dl {{ display: grid; grid-template-columns: max-content 1fr; gap: .4em 1.2em }}
dt {{ font-weight: 600 }}
dd {{ margin: 0; min-width: 0 }}
code {{ background: #f3f3f3; padding: 0 .2em }}
img {{ width: 100% }}
table {{ border-collapse: collapse; font-size: 14px }}
th, td {{ text-align: left; vertical-align: top; padding: .2em 1.5em .2em 0 }}
tr + tr {{ border-top: 1px solid #eee }}
td {{ overflow-wrap: anywhere }}
.scores :is(td, th) + * {{ text-align: right }}
.batches td:nth-child(2) {{ white-space: nowrap }}
.note, footer {{ color: #555 }}
.warning {{ background: #fff4e0; border-left: 4px solid #e69f00; padding: .6em 1em }}
details, footer {{ margin-top: 2em; font-size: 14px }}
</style>
</head>
<body>
<h1>{title}</h1>
{body}
<footer>Written by dkalign {version}.</footer>
</body>
</html>
"""
_PLOTS = {
    "The domains": (
        figures.domains,
        "Sampled rows along their two leading principal axes, as this model sees them; and if it "
        "moves them, as a model of the source alone would. Any rings mark target rows whose "
        "novelty is above 0.95. A few are chance; a cluster of them is of a kind that the source "
        "lacks.",
    ),
    "Distance": (
        figures.distance,
        "How far apart the domains' means and covariances are, along up to 20 principal axes. A "
        "small distance does not prove that each class has met its counterpart.",
    ),
    "Spectra": (
        figures.spectra,
        "Each domain's covariance eigenvalues along those axes, and those that the method found in "
        "its kernel's feature space.",
    ),
    "Predictions": (
        figures.predictions,
        "The source's labels beside the predictions for the target. If they differ much, either "
        "the target's labels are distributed differently, which alignment tends to erase, or the "
        "model is wrong about it. A few target labels will tell which.",
    ),
}
_ESTIMATE = (
    "What the model expected of each batch without seeing a label, and the range around that. It "
    "cannot notice a change in what the same features mean."
)
_COLUMNS = (
    "A column's effect is how far its change alone moves the predictions: the mean probability "
    "that goes to other classes, or a regression's mean move in deviations of its predictions."
)
_DRIFT = (
    "Each batch against the target that the model knew when the batch arrived. A score above 1 is "
    "more than chance allows at that batch size; about 1% of batches without drift reach it."
)


def render(name: str, evidence: Findings | None, entries: Sequence[Entry] | None) -> str:
    parts = []
    if scored := stream_scores.scored(entries or ()):
        parts += _section("Scores", stream_scores.draw, scored, stream_scores.caption(scored))
    parts += _headline(evidence) if evidence else []
    if entries is not None:
        parts += _stream(entries)
    if evidence:
        parts += _columns("From the source to the target", changes_of(evidence.estimator))
        parts += _side_by_side(evidence)
        for title, (draw, caption) in _PLOTS.items():
            if title != "Spectra" or "target_eigenvalues" in evidence.summary:
                parts += _section(title, draw, evidence, caption)
        facts = _table("facts", (), _facts(evidence.summary))
        parts.append(f"<details><summary>All facts of the model</summary>{facts}</details>")
    return _page(f"Alignment report: {name}", parts)


def render_left_out(name: str, result: CrossValidation) -> str:
    titles, *rows = result.table
    parts = [_paragraph(f"{result.heading} {result.conclusion}"), _table("scores", titles, rows)]
    caption = "The unadapted model is the default's learners on the other domains, pooled."
    parts += _section("Scores", figures.left_out, result, caption)
    parts += [_paragraph(text, "warning") for text in result["warnings"][:_MOST_ITEMS]]
    return _page(f"Cross-validation by domain: {name}", parts)


def _page(title: str, parts: Iterable[str]) -> str:
    return _PAGE.format(title=_text(title), body="\n".join(parts), version=__version__)


def _headline(evidence: Findings) -> Iterator[str]:
    summary = evidence.summary
    batches = summary["adapted_batches"]
    yield _paragraph(
        f"{summary['estimator']} with method {summary['method']}, from "
        f"{summary['source_rows']:,} source rows and {summary['target_rows']:,} target rows."
        + (f" Batches folded in since the fit: {batches:,}." if batches else "")
    )
    yield "<dl>"
    for title, text in plain_lines(evidence.estimator).items():
        yield f"<dt>{title}</dt><dd>{_prose(text[0].upper() + text[1:])}</dd>"
    yield "</dl>"
    if warning := summary.get("verdict", {}).get("warning"):
        yield _paragraph(warning, "warning")
    if notes := summary.get("notes"):
        yield "<h2>Notes on the inputs</h2>"
        yield from (_paragraph(note, "note") for note in notes)


def _columns(title: str, changes: Mapping[str, Any] | None) -> Iterator[str]:
    if changes and changes["columns"]:
        titles, *rows = table_of(changes)
        yield f"<h2>{_text(title)}: what changed</h2>"
        yield _paragraph(_COLUMNS, "note")
        yield _table("columns", titles, rows)


def _side_by_side(evidence: Findings) -> Iterator[str]:
    summary, reaches = evidence.summary, evidence.reaches()
    domains = domains_of(evidence.estimator) or [
        {"name": side, "side": side, "rows": summary[f"{side}_rows"], **figures}
        for side, figures in {"source": {}, "target": summary.get("verdict", {})}.items()
    ]
    lines, notes = [], []
    for side in ("target", "source"):
        own = [each for each in domains if each["side"] == side]
        largest = sorted(range(len(own)), key=lambda at: -own[at]["rows"])[:_MOST_DOMAINS]
        lines += [_cells(own[at], reaches if side == "target" else {}) for at in sorted(largest)]
        if len(own) > len(largest):
            notes.append(f"These are the {len(largest)} largest of {len(own):,} {side}s.")
    titles = list(dict.fromkeys(title for line in lines for title in line))
    yield "<h2>Side by side</h2>"
    yield _table("domains", titles, ([line.get(title, "") for title in titles] for line in lines))
    if notes:
        yield _paragraph(" ".join([*notes, "`dkalign inspect --json` has them all."]), "note")


def _cells(domain: dict[str, Any], reaches: dict[Any, Any]) -> dict[str, Any]:
    cells = {"Domain": str(domain["name"])[:_LONGEST_CELL], "Side": domain["side"]}
    cells["Rows"] = f"{domain['rows']:,}"
    if "chosen" in domain:
        cells["Chosen"] = domain["chosen"]
    if domain.get("expected_range"):
        title = "Expected accuracy" if "expected_accuracy" in domain else "Expected error"
        cells[title] = "{} ({} to {})".format(*expected_figures(domain))
    if domain.get("novel_share"):
        cells["Like no class"] = f"{domain['novel_share']:.0%}"
    if domain["name"] in reaches:
        halves = np.ravel(reaches[domain["name"]])
        cells[f"{INTERVAL_LEVEL:.0%} interval"] = [f"± {float(f'{h:.3g}'):,.12g}" for h in halves]
    return cells


def _stream(entries: Sequence[Entry]) -> Iterator[str]:
    latest = {(entry.get("kind", "batch"), entry.get("file")): entry for entry in entries}.values()
    done = [entry for entry in latest if is_done_batch(entry)]
    flagged = [entry for entry in done if entry.get("flagged")]
    skipped = [entry for entry in latest if entry.get("status") == "skipped"]
    rows = sum(entry.get("rows", 0) for entry in done)
    counts = f"Batches: {len(done):,}, with {rows:,} rows. Flagged: {len(flagged):,}."
    if estimated := [entry for entry in done if entry.get("expected_range")]:
        yield from _section("Estimate", stream_scores.draw_estimate, estimated, _ESTIMATE)
    yield from _section("Drift", figures.drift, entries, f"{counts} {_DRIFT}")
    if changed := [entry for entry in done if entry.get("columns")]:
        yield from _columns(f"Batch {changed[-1]['file']}", changed[-1])
    flagged = [entry | {"columns": [*entry.get("columns", ())][:3]} for entry in flagged]
    listings = [
        ("Flagged batches", flagged, ("file", "time", "rows", "drift", "columns")),
        ("Skipped files", skipped, ("file", "time", "error")),
    ]
    for title, listed, names in listings:
        if listed:
            cut = f": the last {_MOST_BATCHES} of {len(listed):,}" * (len(listed) > _MOST_BATCHES)
            yield f"<h3>{title}{cut}</h3>"
            yield _table(
                "batches", names, (map(entry.get, names) for entry in listed[-_MOST_BATCHES:])
            )


def _section(title: str, draw: Callable[[Any, Any], None], data: Any, caption: str) -> list[str]:
    figure = figures.new_figure()
    try:
        draw(figure, data)
    except NothingToPlotError as reason:
        return [f"<h2>{title}</h2>", _paragraph(str(reason), "note")]
    encoded = base64.b64encode(svg(figure)).decode()
    image = f'<img alt="Plot: {title}" src="data:image/svg+xml;base64,{encoded}">'
    return [f"<h2>{title}</h2>", _paragraph(caption, "note"), image]


def svg(figure: Any) -> bytes:
    from matplotlib import rc_context

    buffer = io.BytesIO()
    # Text stays text, so the browser's fonts draw scripts that matplotlib's lack.
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "dkalign", "svg.image_inline": True}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", dpi=144, metadata={"Date": None})
    return buffer.getvalue()


def _facts(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        name = prefix + key.replace("_", " ")
        if value is None or key.endswith(_NOT_FACTS):
            continue
        if key == "verdict":
            yield from _facts(value, f"{name}: ")
        else:
            yield name, value


def _table(style: str, names: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    lines = ["".join(f"<th>{name}</th>" for name in names)] if names else []
    lines += ["".join(f"<td>{_text(_shown(cell))}</td>" for cell in row) for row in rows]
    body = "".join(f"<tr>{line}</tr>\n" for line in lines)
    return f'<table class="{style}">\n{body}</table>'


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_shown(item)}" for key, item in value.items())
    if isinstance(value, list):
        rest = f", … ({len(value):,} in all)" if len(value) > _MOST_ITEMS else ""
        return ", ".join(map(_shown, value[:_MOST_ITEMS])) + rest
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _paragraph(text: str, style: str = "") -> str:
    return f'<p class="{style}">{_prose(text)}</p>' if style else f"<p>{_prose(text)}</p>"


def _prose(text: str) -> str:
    return _COMMAND.sub(r"<code>\1</code>", _text(text))


def _text(text: str) -> str:
    return escape(figures.printable(text))
