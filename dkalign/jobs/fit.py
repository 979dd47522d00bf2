"""Fit a model on two files and save it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import dkalign
from dkalign.errors import InputError
from dkalign.io.atomic import check_output
from dkalign.io.discovery import check_apart, check_exists
from dkalign.io.locations import absolute

_COLUMN_OPTIONS = ("label", "target_label", "id", "text", "numeric", "categorical", "ignore")
_READING_OPTIONS = (*_COLUMN_OPTIONS, "regression", "encoding", "decimal", "scratch")
_KERNEL_METHODS = ("kot", "kwc")
_KERNEL_OPTIONS = {
    "components": "n_components",
    "kernel": "kernel",
    "solver": "solver",
    "landmarks": "n_landmarks",
}


@dataclass(frozen=True)
class FitJob:
    """The arguments of `dkalign fit`. It runs on whatever Dask scheduler is active."""

    source: str
    target: str
    output: str
    label: str | None = None
    text: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    regression: bool = False
    id: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    target_label: str | None = None
    method: str | None = None
    components: int | None = None
    kernel: str | None = None
    solver: str | None = None
    landmarks: int | None = None
    normalize: str | None = None
    seed: int = 0
    scratch: str | None = None
    overwrite: bool = False

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.source, self.target, *label_files(self, "label", "target_label").values())

    def absolute(self) -> FitJob:
        """The same job, for a process with another working directory."""
        paths = {"source": self.source, "target": self.target, "output": self.output}
        paths |= label_files(self, "label", "target_label")
        changes: dict[str, Any] = {name: absolute(path) for name, path in paths.items()}
        return replace(self, **changes, scratch=self.scratch and absolute(self.scratch))

    def check(self) -> None:
        """Refuse what can be refused without reading data."""
        given = [option for option in _KERNEL_OPTIONS if getattr(self, option) is not None]
        if given and self.method not in (None, *_KERNEL_METHODS):
            raise InputError(
                f"--{given[0]} is an option of --method kot and kwc, not of {self.method}. Leave "
                "out one or the other."
            )
        for path in self.inputs:
            check_exists(path)
        check_apart(self.output, self.inputs)
        check_output(self.output, "model", overwrite=self.overwrite)

    def run(self) -> dict[str, Any]:
        from dkalign.blocks.scratch import scratch_folder
        from dkalign.io.datasets import read_domains

        self.check()
        reading = {option: getattr(self, option) for option in _READING_OPTIONS}
        with read_domains(self.source, self.target, **reading) as domains:
            if domains.y is None:
                raise InputError(
                    f"{self.source} has no labels. Name their column or array, or a .npy file of "
                    "them, with --label."
                )
            with scratch_folder(self.scratch):
                model = domains.fit(self._estimator(domains.encoding.summary()["kind"]))
        model.save(self.output, overwrite=self.overwrite)
        rows = {"source_rows": domains.X.shape[0], "target_rows": domains.Xt.shape[0]}
        label, summary = domains.encoding.columns.label, model.summary()
        method = "with no alignment" if self.method == "none" else summary["method"]
        message = (
            f"Fitted {method} on {rows['source_rows']:,} source and "
            f"{rows['target_rows']:,} target rows{f' to predict {label!r}' if label else ''}. "
            f"Saved {self.output}."
        )
        if verdict := summary.get("verdict"):
            message = f"{verdict['statement']}\n{message}"
        return {"output": self.output, **rows, "message": message}

    def _estimator(self, kind: str) -> Any:
        normalize = self.normalize or ("zscore" if kind == "table" else "none")
        estimator = dkalign.AlignedRegressor if self.regression else dkalign.AlignedClassifier
        return estimator(
            self._aligner(),
            normalize=None if normalize == "none" else normalize,
            random_state=self.seed,
        )

    def _aligner(self) -> Any:
        values = {name: getattr(self, option) for option, name in _KERNEL_OPTIONS.items()}
        parameters = {name: value for name, value in values.items() if value is not None}
        if self.landmarks is not None:
            parameters.setdefault("solver", "landmarks")
        method = self.method or ("kot" if parameters else "auto")
        if method in ("auto", "none"):
            return "auto" if method == "auto" else None
        if method == "coral":
            return dkalign.CORAL()
        return getattr(dkalign, method.upper())(**parameters, random_state=self.seed)


def label_files(job: Any, *options: str) -> dict[str, str]:
    """Those of a job's `options` that name a file of labels rather than a column."""
    values = {option: getattr(job, option) or "" for option in options}
    return {option: value for option, value in values.items() if value.lower().endswith(".npy")}
