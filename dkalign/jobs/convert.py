"""Parse an input once into a Zarr store, for repeated runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dkalign.io.converted import write_converted
from dkalign.io.datasets import read_alone, reading_for
from dkalign.io.features.roles import Choices
from dkalign.io.formats.discovery import check_apart, check_exists, check_store_name
from dkalign.io.storage.atomic import atomic_output, check_output
from dkalign.io.storage.workspace import check_scratch, scratch_space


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

    def check(self) -> None:
        """Refuse what can be refused without reading data."""
        check_exists(self.input)
        check_scratch(self.scratch)
        check_apart(self.output, [self.input])
        check_output(self.output, "store", overwrite=self.overwrite)
        check_store_name(self.output)

    def run(self) -> dict[str, Any]:
        self.check()
        choices = Choices(
            self.label, self.id, self.text, self.numeric, self.categorical, self.ignore
        )
        reading = reading_for(choices, self.encoding, self.decimal)
        with scratch_space(self.scratch, beside=self.output) as space:
            parsed = read_alone(self.input, choices, self.regression, reading, space)
            with atomic_output(self.output, "store", overwrite=self.overwrite) as url:
                write_converted(parsed, url)
        labelled = "unlabelled" if parsed.labels is None else "labelled"
        message = f"Wrote {len(parsed):,} {labelled} rows to {self.output}."
        return {"output": self.output, "rows": len(parsed), "message": message}
