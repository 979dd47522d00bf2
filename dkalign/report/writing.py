"""Write the report of a model, or of a stream's output folder."""

from __future__ import annotations

import os
from typing import Any

from dkalign.errors import InputError, warn
from dkalign.report import figures
from dkalign.report.findings import Findings
from dkalign.report.page import render, render_left_out, svg
from dkalign.storage.atomic import check_output, write_file
from dkalign.storage.locations import Location, absolute
from dkalign.store.saving import load
from dkalign.streaming.checkpoint.folder import OutputFolder
from dkalign.streaming.log import Entry


def write_report(
    model: Any,
    output: Location,
    X: Any = None,
    Xt: Any = None,
    overwrite: bool = False,
    wrapped: Any = None,
) -> None:
    check_page(output, (".html", ".htm"), overwrite)
    name, entries = type(model).__name__, None
    if isinstance(model, str | os.PathLike):
        name, stream = os.path.basename(absolute(model)), OutputFolder.holding(model)
        entries = stream.entries() if stream else None
        model = _model_of(stream, wrapped) if stream else load(model, model=wrapped)
    page = render(name, None if model is None else Findings(model, X, Xt), entries)
    write_file(output, page.encode(), overwrite=overwrite)


def write_left_out(result: Any, source: str, output: str, overwrite: bool) -> None:
    """The plot of a cross-validation: by itself as SVG, or in a page with its table."""
    if output.lower().endswith(".svg"):
        figures.left_out(figure := figures.new_figure(), result)
        write_file(output, svg(figure), overwrite=overwrite)
    else:
        page = render_left_out(os.path.basename(absolute(source)), result)
        write_file(output, page.encode(), overwrite=overwrite)


def check_page(output: Location, suffixes: tuple[str, ...], overwrite: bool) -> None:
    """Refuse what could not be drawn or written, before any work."""
    if not os.fspath(output).lower().endswith(suffixes):
        raise InputError(f"{output} must end in {' or '.join(suffixes)}.")
    check_output(output, "file", overwrite=overwrite)
    figures.new_figure()


def stream_entries(folder: Location) -> list[Entry]:
    if (stream := OutputFolder.holding(folder)) is None:
        raise InputError(f"{folder} holds no stream. Give the OUTDIR of `dkalign stream`.")
    return stream.entries()


def _model_of(stream: OutputFolder, wrapped: Any) -> Any:
    try:
        return stream.latest_model(wrapped)
    except InputError as error:
        if wrapped or stream.has_adapted_model():
            raise
        warn(f"The report shows the drift only. {error}")
        return None
