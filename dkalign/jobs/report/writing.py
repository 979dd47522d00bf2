"""Write the report of a model, or of a stream's output folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from dkalign.errors import InputError, warn
from dkalign.io.models.saving import fingerprint, load
from dkalign.io.storage.atomic import atomic_output, check_output
from dkalign.io.storage.locations import Location, absolute, filesystem, is_url, reaching
from dkalign.jobs.report.evidence import Evidence
from dkalign.jobs.report.page import render
from dkalign.jobs.stream.checkpoint import Checkpoint
from dkalign.jobs.stream.log import Entry, read_log


def write_report(
    model: Any, output: Location, X: Any = None, Xt: Any = None, overwrite: bool = False
) -> None:
    if not os.fspath(output).lower().endswith((".html", ".htm")):
        raise InputError(f"The report {output} must end in .html.")
    check_output(output, "file", overwrite=overwrite)
    name, entries = type(model).__name__, None
    if isinstance(model, str | os.PathLike):
        name, stream = os.path.basename(absolute(model)), _stream_at(model)
        entries = _entries(stream) if stream else None
        model = _model_of(stream) if stream else load(model)
    page = render(name, None if model is None else Evidence(model, X, Xt), entries)
    with atomic_output(output, "file", overwrite=overwrite) as staged, reaching(output):
        system, path = filesystem(staged)
        system.pipe_file(path, page.encode())


def stream_entries(folder: Location) -> list[Entry]:
    if (stream := _stream_at(folder)) is None:
        raise InputError(f"{folder} holds no stream. Give the OUTDIR of `dkalign stream`.")
    return _entries(stream)


def _stream_at(location: Location) -> Checkpoint | None:
    """The stream whose output folder, or whose adapted model, this is."""
    if is_url(location):
        return None
    path = Path(absolute(location))
    own, outer = Checkpoint(path), Checkpoint(path.parent.parent)
    return own if own.exists() else outer if outer.model == path and outer.exists() else None


def _entries(stream: Checkpoint) -> list[Entry]:
    return list(read_log(stream.log)) if stream.log.exists() else []


def _model_of(stream: Checkpoint) -> Any:
    if stream.model.exists():
        return load(stream.model)
    settings = stream.settings()
    try:
        if fingerprint(settings["model"]) == settings["fingerprint"]:
            return load(settings["model"])
        reason = f"{settings['model']} has been replaced since the stream started."
    except InputError as error:
        reason = str(error)
    warn(f"The report shows the drift only. {reason}")
    return None
