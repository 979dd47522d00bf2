"""Fit a model on two files, or on one, and save it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

import dkalign
from dkalign.cluster.resuming.fingerprints import digest_of_contents
from dkalign.errors import InputError
from dkalign.formats.discovery import check_store_name
from dkalign.formats.options import DomainOptions
from dkalign.jobs.job import Job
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
_PLACES = ("source", "target", "output", "scratch", "overwrite")


@dataclass(frozen=True)
class FitJob(Job, DomainOptions):
    """The arguments of `dkalign fit`."""

    source: str
    target: str | None
    output: str
    _: KW_ONLY
    method: str | None = None
    components: int | None = None
    kernel: str | None = None
    solver: str | None = None
    landmarks: int | None = None
    clusters: str | None = None
    rotate: bool | None = None
    normalize: str | None = None
    seed: int = 0
    class_weight: str | None = None
    shift: str | None = None
    keep_rows: bool = False

    _INPUTS = ("source", "target")

    def check(self) -> None:
        self._check_options()
        super().check()
        check_output(self.output, "model", overwrite=self.overwrite)
        check_store_name(self.output)

    def run(self) -> dict[str, Any]:
        from dkalign.blocks.scratch import Scratch, scratch_folder
        from dkalign.data.sides import read_sides
        from dkalign.jobs.summary import closing_lines

        self.check()
        with Scratch(self.scratch) as space, scratch_folder(self.scratch):
            with suggesting_encoder("fit", *self._arguments.values(), "-o", self.output):
                domains = read_sides(self.source, self.target, self, space)
            if domains.y is None:
                raise InputError(
                    f"{self.source} has no labels. Name their column or array, or a .npy file of "
                    "them, with --label."
                )
            model = domains.fit(self._estimator(domains.encoding.summary()["kind"]))
        self._record_in(model)
        model.save(self.output, overwrite=self.overwrite)
        ours, theirs = len(domains.source), len(domains.target or ())
        label, facts = domains.encoding.columns.label, model.state_.alignment.facts
        method = "with no alignment" if self.method == "none" else facts["method"]
        lines = [
            f"Fitted {method} on {ours:,} source{f' and {theirs:,} target' * bool(theirs)} rows"
            f"{f' to predict {label!r}' if label else ''}. Saved {self.output}.",
            *["What was read:"] * bool(domains.notes),
            *(f"  {note}" for note in domains.notes),
            closing_lines(model, self.output, self.target or self.source),
        ]
        rows = {"source_rows": ours, "target_rows": theirs}
        return {"output": self.output, **rows, "message": "\n".join(lines)}

    def _record_in(self, model: Any) -> None:
        """The inputs and the options, without the folders that they lay in."""
        known, paths = model.state_.provenance, filter(None, (self.source, self.target))
        files = [{"name": _file_name(path), "sha256": digest_of_contents(path)} for path in paths]
        usual = {field.name: field.default for field in fields(self)}
        options = {
            name: _file_name(value) if is_url(str(value)) or os.path.isabs(str(value)) else value
            for name, default in usual.items()
            if name not in _PLACES and (value := getattr(self, name)) != default
        }
        model.state_ = replace(
            model.state_, provenance=known | {"files": files, "options": options}
        )

    def _check_options(self) -> None:
        self._method()
        if self.class_weight and self.regression:
            raise InputError("--class-weight is for classes. Leave it out, or use --weight.")

    def _estimator(self, kind: str) -> Any:
        usual = {"auto": "none", "none": "source"}.get(self._method()[0], "zscore")
        normalize = self.normalize or (usual if kind == "table" else "none")
        named = {"class_weight": self.class_weight, "shift": self.shift}
        estimator = dkalign.AlignedRegressor if self.regression else dkalign.AlignedClassifier
        return estimator(
            self._aligner(),
            normalize=None if normalize == "none" else normalize,
            keep_rows=self.keep_rows,
            random_state=self.seed,
            **{name: value for name, value in named.items() if value is not None},
        )

    def _aligner(self) -> Any:
        method, parameters = self._method()
        if method == "auto" and self.landmarks is not None:
            from dkalign.selection import Auto

            return Auto(landmarks=self.landmarks)
        if method in ("auto", "none"):
            return "auto" if method == "auto" else None
        return getattr(dkalign, method.upper())(**parameters)

    def _method(self) -> tuple[str, dict[str, Any]]:
        """The method and its parameters."""
        method, parameters = self.method or "auto", {}
        for option, (parameter, methods) in _METHOD_OPTIONS.items():
            if (value := getattr(self, option)) is None:
                continue
            if method not in methods:
                raise InputError(
                    f"--{option} is an option of --method {' and '.join(methods)}, not of "
                    f"{method}. Leave it out, or pass --method {methods[0]}."
                )
            parameters[parameter] = int(value) if str(value).isdecimal() else value
        # The exact solver's model is made of rows, unless its kernel is linear.
        would_hold_rows = method in ("kot", "kwc") and self.kernel not in ("linear", "cosine")
        if parameters.get("solver", "auto") == "auto" and (
            self.landmarks or (would_hold_rows and not self.keep_rows)
        ):
            parameters["solver"] = "landmarks"
        return method, parameters


def _file_name(location: str) -> str:
    return os.path.basename(str(location).rstrip("/"))


@contextmanager
def suggesting_encoder(*arguments: str) -> Iterator[None]:
    """Answer pictures that came without an encoder with the whole command that is needed."""
    from dkalign.data.encoders.networks import SUGGESTED
    from dkalign.data.files.inputs import NoEncoderError

    try:
        yield
    except NoEncoderError as error:
        command = shlex.join(["dkalign", *arguments, "--encoder", SUGGESTED["pictures"]])
        raise InputError(f"{error} For example:\n  {command}") from None
