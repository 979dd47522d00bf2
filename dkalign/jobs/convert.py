"""Parse an input once into a Zarr store, for repeated runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from dkalign.formats.discovery import check_store_name
from dkalign.formats.options import ColumnOptions
from dkalign.jobs.fit import suggesting_encoder
from dkalign.jobs.job import Job
from dkalign.storage.atomic import atomic_output, check_output
from dkalign.storage.locations import absolute


@dataclass(frozen=True)
class ConvertJob(Job, ColumnOptions):
    """The arguments of `dkalign convert`."""

    input: str
    output: str

    _INPUTS = ("input",)

    def check(self) -> None:
        super().check()
        check_output(self.output, "store", overwrite=self.overwrite)
        check_store_name(self.output)

    def run(self) -> dict[str, Any]:
        from dkalign.blocks.scratch import Scratch
        from dkalign.data.files.converted import write_converted
        from dkalign.data.sides import read_alone

        self.check()
        with Scratch(self.scratch, beside=absolute(self.output)) as space:
            with suggesting_encoder("convert", self.input, "-o", self.output):
                found = read_alone(self.input, self, space)
            with atomic_output(self.output, "store", overwrite=self.overwrite) as url:
                write_converted(found, url)
        labelled = "unlabelled" if found.labels is None or found.classes == () else "labelled"
        message = f"Wrote {len(found):,} {labelled} rows to {self.output}."
        return {"output": self.output, "rows": len(found), "message": message}
