"""Lay the plots and the model's facts out as one HTML file that loads nothing else."""

from __future__ import annotations

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from typing import Any

from dkalign import __version__
from dkalign.jobs.report import figures, stream_scores
from dkalign.jobs.report.evidence import Evidence, NothingToPlotError
from dkalign.jobs.stream.log import Entry, is_done_batch
from dkalign.jobs.trust.summary import plain_lines

_MOST_ITEMS = 12
_MOST_BATCHES = 20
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
.batches td:nth-child(2) {{ white-space: nowrap }}
.note, footer {{ color: #555 }}
.warning {{ background: #fff4e0; border-left: 4px solid #e69f00; padding: .6em 1em }}
footer {{ margin-top: 2em; font-size: 14px }}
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
        "Sampled rows along the two leading principal axes of both domains together: as a model "
        "of the source alone would see them, and in the aligned features.",
    ),
    "Distance": (
        figures.distance,
        "How far apart the domains' means and covariances are, along up to 20 principal axes. A "
        "small distance does not prove that each class has met its counterpart.",
    ),
    "Spectra": (
        figures.spectra,
        "Each domain's covariance eigenvalues along those axes, and any that the method found in "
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
_DRIFT = (
    "Each batch against the target that the model knew when the batch arrived. A score above 1 is "
    "more than chance allows at that batch size; about 1% of batches without drift reach it."
)


def render(name: str, evidence: Evidence | None, entries: Sequence[Entry] | None) -> str:
    parts = [*_headline(evidence)] if evidence else []
    if entries is not None:
        parts += _stream(entries)
    if evidence:
        notes = {"The domains": _about_after(evidence.summary)}
        for title, (draw, caption) in _PLOTS.items():
            parts += _section(title, draw, evidence, caption + notes.get(title, ""))
        parts += ["<h2>The model</h2>", _table("facts", (), _facts(evidence.summary))]
    title = _text(f"Alignment report: {name}")
    return _PAGE.format(title=title, body="\n".join(parts), version=__version__)


def _about_after(summary: dict[str, Any]) -> str:
    """What "After" is, where that is not simply the method's map."""
    if "learners" not in (verdict := summary.get("verdict", {})):
        return " No alignment ran." if summary["method"] == "none" else ""
    return (
        f" Those are what `dkalign transform` writes: the features of the leading candidate, "
        f"{verdict['chosen']!r}, beside the model's own scores. The scores can bring the domains "
        "together even where nothing was aligned."
    )


def _headline(evidence: Evidence) -> Iterator[str]:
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


def _stream(entries: Sequence[Entry]) -> Iterator[str]:
    latest = {(entry.get("kind", "batch"), entry.get("file")): entry for entry in entries}.values()
    done = [entry for entry in latest if is_done_batch(entry)]
    flagged = [entry for entry in done if entry.get("flagged")]
    skipped = [entry for entry in latest if entry.get("status") == "skipped"]
    rows = sum(entry.get("rows", 0) for entry in done)
    counts = f"Batches: {len(done):,}, with {rows:,} rows. Flagged: {len(flagged):,}."
    if scored := stream_scores.scored(entries):
        yield from _section("Scores", stream_scores.draw, scored, stream_scores.caption(scored))
    if estimated := [entry for entry in done if entry.get("expected_range")]:
        yield from _section("Estimate", stream_scores.draw_estimate, estimated, _ESTIMATE)
    yield from _section("Drift", figures.drift, entries, f"{counts} {_DRIFT}")
    listings = [
        ("Flagged batches", flagged, ("file", "time", "rows", "drift", "distance", "coverage")),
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
    image = f'<img alt="Plot: {title}" src="data:image/svg+xml;base64,{_svg(figure)}">'
    return [f"<h2>{title}</h2>", _paragraph(caption, "note"), image]


def _svg(figure: Any) -> str:
    from matplotlib import rc_context

    buffer = io.BytesIO()
    # Text stays text, so the browser's fonts draw scripts that matplotlib's lack.
    with (
        rc_context({"svg.fonttype": "none", "svg.hashsalt": "dkalign", "svg.image_inline": True}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", dpi=144, metadata={"Date": None})
    return base64.b64encode(buffer.getvalue()).decode()


def _facts(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        name = prefix + key.replace("_", " ")
        if isinstance(value, dict):
            yield from _facts(value, f"{name}: ")
        elif value is not None and not key.endswith(("eigenvalues", "statement", "warning")):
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
