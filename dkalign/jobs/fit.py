"""Fit a model on two files, or on one, and save it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import dkalign
from dkalign.blocks.scratch import Scratch, scratch_folder
from dkalign.cluster.resuming.fingerprints import digest_of_contents
from dkalign.data.encoders.networks import SUGGESTED
from dkalign.data.features.featurizers import Featurizer
from dkalign.data.files.inputs import NoEncoderError
from dkalign.data.sides import read_sides
from dkalign.errors import InputError
from dkalign.estimators.supervised import AlignedClassifier, AlignedRegressor
from dkalign.formats.discovery import check_store_name
from dkalign.formats.options import DomainOptions, declared
from dkalign.jobs.summary import closing_lines
from dkalign.selection import Auto
from dkalign.storage.atomic import check_output
from dkalign.storage.locations import is_url

# Option -> the aligner's parameter, and the methods that have it.
_METHOD_OPTIONS = {
    "components": ("n_components", ("kot", "kwc")),
    "kernel": ("kernel", ("kot", "kwc")),
    "solver": ("solver", ("kot", "kwc")),
    "landmarks": ("n_landmarks", ("kot", "kwc", "auto")),
    "clusters": ("clusters", ("gmcv",)),
    "rotate": ("rotate", ("gmcv",)),
}


def check(
    source: str, target: str | None, output: str, overwrite: bool = False, **options: Any
) -> None:
    parted(options)
    check_output(output, "model", overwrite=overwrite)
    check_store_name(output)


def fit(
    source: str, target: str | None, output: str, overwrite: bool = False, **options: Any
) -> dict[str, Any]:
    """The `options` are those of reading, and those of `estimator_for`."""
    reading, choices = parted(options)
    paths = list(filter(None, (source, target)))
    with Scratch(reading.scratch) as space, scratch_folder(reading.scratch):
        with suggesting_encoder("fit", *paths, "-o", output):
            domains = read_sides(source, target, reading, space)
        if domains.y is None:
            raise InputError(
                f"{source} has no labels. Name their column or array, or a .npy file of them, "
                "with --label."
            )
        model = domains.fit(estimator_for(domains.encoding, reading, **choices))
    provenance = model.state_.provenance | _record_of(paths, reading.given(DomainOptions) | choices)
    model.state_ = replace(model.state_, provenance=provenance)
    model.save(output, overwrite=overwrite)
    ours, theirs = len(domains.source), len(domains.target or ())
    label, method = domains.encoding.columns.label, model.state_.alignment.facts["method"]
    lines = [
        f"Fitted {'with no alignment' if method == 'none' else method} on {ours:,} source"
        f"{f' and {theirs:,} target' * bool(theirs)} rows"
        f"{f' to predict {label!r}' if label else ''}. Saved {output}.",
        *["What was read:"] * bool(domains.notes),
        *(f"  {note}" for note in domains.notes),
        closing_lines(model, output, paths[-1] if theirs else "NEW_FILE"),
    ]
    rows = {"source_rows": ours, "target_rows": theirs}
    return {"output": output, **rows, "message": "\n".join(lines)}


def parted(options: dict[str, Any]) -> tuple[DomainOptions, dict[str, Any]]:
    """How to read, and what was chosen for the estimator. What does not go together is refused."""
    of_reading, usual = declared(DomainOptions), estimator_for.__kwdefaults__ or {}
    reading = DomainOptions(**{key: value for key, value in options.items() if key in of_reading})
    choices = {k: v for k, v in options.items() if k not in of_reading}
    choices = {k: v for k, v in choices.items() if v not in (None, usual.get(k))}
    method = choices.get("method", "auto")
    for name, (_, methods) in _METHOD_OPTIONS.items():
        if name in choices and method not in methods:
            raise InputError(
                f"--{name} is an option of --method {' and '.join(methods)}, not of {method}. "
                f"Leave it out, or pass --method {methods[0]}."
            )
    if reading.regression and "class_weight" in choices:
        raise InputError("--class-weight is for classes. Leave it out, or use --weight.")
    if reading.regression and "metric" in choices:
        raise InputError("--metric is for classes. Leave it out for a regression.")
    return reading, choices


def estimator_for(
    steps: Featurizer,
    reading: DomainOptions,
    *,
    method: str = "auto",
    normalize: str | None = None,
    keep_rows: bool = False,
    seed: int = 0,
    **given: Any,
) -> Any:
    """What is `given` goes to the aligner if it is an option of the method, else to the model."""
    own = {name: given.pop(key) for key, (name, _) in _METHOD_OPTIONS.items() if key in given}
    if normalize is None and steps.summary()["kind"] == "table":
        normalize = {"auto": None, "none": "source"}.get(method, "zscore")
    estimator = AlignedRegressor if reading.regression else AlignedClassifier
    return estimator(
        None if method == "none" else _aligner(method, own, keep_rows),
        normalize=None if normalize == "none" else normalize,
        keep_rows=keep_rows,
        random_state=seed,
        **given,
    )


def _aligner(method: str, parameters: dict[str, Any], keep_rows: bool) -> Any:
    landmarks = parameters.get("n_landmarks")
    if method == "auto":
        return Auto(landmarks=landmarks) if landmarks else "auto"
    if str(parameters.get("clusters")).isdecimal():
        parameters["clusters"] = int(parameters["clusters"])
    # The exact solver's model is made of rows, unless its kernel is linear.
    holds_rows = method in ("kot", "kwc") and parameters.get("kernel") not in ("linear", "cosine")
    if parameters.get("solver", "auto") == "auto" and (landmarks or (holds_rows and not keep_rows)):
        parameters["solver"] = "landmarks"
    return getattr(dkalign, method.upper())(**parameters)


def _record_of(paths: list[str], options: dict[str, Any]) -> dict[str, Any]:
    """The inputs and the options, without the folders that they lay in."""
    return {
        "files": [{"name": _file_name(path), "sha256": digest_of_contents(path)} for path in paths],
        "options": {
            name: _file_name(value) if is_url(str(value)) or os.path.isabs(str(value)) else value
            for name, value in options.items()
            if name != "scratch"
        },
    }


def _file_name(location: str) -> str:
    return os.path.basename(str(location).rstrip("/"))


@contextmanager
def suggesting_encoder(*arguments: str) -> Iterator[None]:
    """Answer pictures that came without an encoder with the whole command that is needed."""
    try:
        yield
    except NoEncoderError as error:
        command = shlex.join(["dkalign", *arguments, "--encoder", SUGGESTED["pictures"]])
        raise InputError(f"{error} For example:\n  {command}") from None
