"""Fit a model on two files, or on one, and save it."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import dkalign
from dkalign.errors import InputError
from dkalign.io.formats.discovery import check_store_name
from dkalign.io.options import DomainOptions, is_label_file
from dkalign.io.storage.atomic import check_output
from dkalign.jobs.job import Job

# Option -> the aligner's parameter, and the methods that have it.
_METHOD_OPTIONS = {
    "components": ("n_components", ("kot", "kwc")),
    "kernel": ("kernel", ("kot", "kwc")),
    "solver": ("solver", ("kot", "kwc")),
    "landmarks": ("n_landmarks", ("kot", "kwc", "auto")),
    "clusters": ("clusters", ("gmcv",)),
    "rotate": ("rotate", ("gmcv",)),
}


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

    _INPUTS = ("source", "target")

    def check(self) -> None:
        self._method()
        if self.class_weight and self.regression:
            raise InputError("--class-weight is for classes. Leave it out, or use --weight.")
        super().check()
        check_output(self.output, "model", overwrite=self.overwrite)
        check_store_name(self.output)

    def run(self) -> dict[str, Any]:
        from dkalign.blocks.scratch import scratch_folder
        from dkalign.io.datasets import read_domains
        from dkalign.jobs.trust.summary import closing_lines

        self.check()
        with (
            suggesting_encoder("fit", *self._arguments.values(), "-o", self.output),
            read_domains(self.source, self.target, **self.given(DomainOptions)) as domains,
        ):
            if domains.y is None:
                raise InputError(
                    f"{self.source} has no labels. Name their column or array, or a .npy file of "
                    "them, with --label."
                )
            domains = replace(domains, encoding=with_label(domains.encoding, self.label))
            with scratch_folder(self.scratch), self._keeping_the_default():
                model = domains.fit(self._estimator(domains.encoding.summary()["kind"]))
        model.save(self.output, overwrite=self.overwrite)
        rows = {"source_rows": domains.X.shape[0], "target_rows": domains.Xt.shape[0]}
        label, facts = domains.encoding.columns.label, model.state_.alignment.facts
        method = "with no alignment" if self.method == "none" else facts["method"]
        message = (
            f"Fitted {method} on {rows['source_rows']:,} source and "
            f"{rows['target_rows']:,} target rows{f' to predict {label!r}' if label else ''}. "
            f"Saved {self.output}.\n{closing_lines(model, self.output, self.target or self.source)}"
        )
        return {"output": self.output, **rows, "message": message}

    @contextmanager
    def _keeping_the_default(self) -> Iterator[None]:
        """--landmarks alone chooses KOT, so advice to set it must not stop there."""
        try:
            yield
        except InputError as error:
            if self.method or self._method()[0] != "auto" or "n_landmarks" not in str(error):
                raise
            raise InputError(f"{error} Add --method auto, or --landmarks chooses KOT.") from None

    def _estimator(self, kind: str) -> Any:
        scaled = kind == "table" and self._method()[0] != "auto"  # "auto" scales tables itself.
        normalize = self.normalize or ("zscore" if scaled else "none")
        named = {"class_weight": self.class_weight, "shift": self.shift}
        estimator = dkalign.AlignedRegressor if self.regression else dkalign.AlignedClassifier
        return estimator(
            self._aligner(),
            normalize=None if normalize == "none" else normalize,
            random_state=self.seed,
            **{name: value for name, value in named.items() if value is not None},
        )

    def _aligner(self) -> Any:
        method, parameters = self._method()
        if method == "auto" and self.landmarks is not None:
            from dkalign.alignment.auto import Auto

            return Auto(landmarks=self.landmarks)
        if method in ("auto", "none"):
            return "auto" if method == "auto" else None
        return getattr(dkalign, method.upper())(**parameters)

    def _method(self) -> tuple[str, dict[str, Any]]:
        """The method, which its first option may imply, and its parameters."""
        method, parameters = self.method, {}
        for option, (parameter, methods) in _METHOD_OPTIONS.items():
            if (value := getattr(self, option)) is None:
                continue
            if (method := method or methods[0]) not in methods:
                raise InputError(
                    f"--{option} is an option of --method {' and '.join(methods)}, not of "
                    f"{method}. Leave it out, or choose that method."
                )
            parameters[parameter] = int(value) if str(value).isdecimal() else value
        if self.landmarks is not None:
            parameters.setdefault("solver", "landmarks")
        return method or "auto", parameters


def with_label(read: Any, label: str | None) -> Any:
    """Its `columns` get the name of an array's labels too, by which later commands find them."""
    if read.columns.label or not label or is_label_file(label):
        return read
    return replace(read, columns=replace(read.columns, label=label))


@contextmanager
def suggesting_encoder(*arguments: str) -> Iterator[None]:
    """Answer pictures that came without an encoder with the whole command that is needed."""
    from dkalign.io.encoders.networks import SUGGESTED
    from dkalign.io.inputs import NoEncoderError

    try:
        yield
    except NoEncoderError as error:
        command = shlex.join(["dkalign", *arguments, "--encoder", SUGGESTED["pictures"]])
        raise InputError(f"{error} For example:\n  {command}") from None
