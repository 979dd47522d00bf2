"""Parse an input once into a Zarr store, for repeated runs."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

from dkalign.io.formats.discovery import check_apart, check_exists, check_store_name
from dkalign.io.storage.atomic import atomic_output, check_output
from dkalign.io.storage.locations import absolute
from dkalign.io.storage.workspace import check_scratch
from dkalign.jobs.fit import encoder_folder, label_files, suggesting_encoder


@dataclass(frozen=True)
class ConvertJob:
    """The arguments of `dkalign convert`. It runs on whatever Dask scheduler is active."""

    input: str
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
    scratch: str | None = None
    overwrite: bool = False
    weight: str | None = None
    header: bool = True
    sheet: str | None = None
    date: tuple[str, ...] = ()
    encoder: str | None = None
    single_words: bool = False

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.input, *label_files(self, "label").values())

    def absolute(self) -> ConvertJob:
        """The same job, for a process with another working directory."""
        paths = {"input": self.input, "output": self.output, **label_files(self, "label")}
        paths |= encoder_folder(self)
        changes: dict[str, Any] = {name: absolute(path) for name, path in paths.items()}
        return replace(self, **changes, scratch=self.scratch and absolute(self.scratch))

    def check(self) -> None:
        """Refuse what can be refused without reading data."""
        for path in self.inputs:
            check_exists(path)
        check_scratch(self.scratch)
        check_apart(self.output, self.inputs)
        check_output(self.output, "store", overwrite=self.overwrite)
        check_store_name(self.output)

    def run(self) -> dict[str, Any]:
        from dkalign.blocks.scratch import Scratch
        from dkalign.io.converted import write_converted
        from dkalign.io.datasets import read_alone, reading_for
        from dkalign.io.features.roles import Choices

        self.check()
        choices = Choices(*(getattr(self, role.name) for role in fields(Choices)))
        reading = reading_for(choices, self.encoding, self.decimal, self.header, self.sheet)
        with Scratch(self.scratch, beside=absolute(self.output)) as space:
            with suggesting_encoder("convert", self.input, "-o", self.output):
                found = read_alone(
                    self.input,
                    choices,
                    self.regression,
                    reading,
                    space,
                    self.encoder,
                    self.single_words,
                )
            with atomic_output(self.output, "store", overwrite=self.overwrite) as url:
                write_converted(found, url)
        labelled = "unlabelled" if found.labels is None or found.classes == () else "labelled"
        message = f"Wrote {len(found):,} {labelled} rows to {self.output}."
        return {"output": self.output, "rows": len(found), "message": message}
