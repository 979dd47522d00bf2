"""Parse an input once into a Zarr store, for repeated runs."""

from __future__ import annotations

from typing import Any

from dkalign.blocks.scratch import Scratch
from dkalign.data.files.converted import write_converted
from dkalign.data.sides import read_alone
from dkalign.formats.discovery import check_store_name
from dkalign.formats.options import ColumnOptions
from dkalign.jobs.fit import suggesting_encoder
from dkalign.storage.atomic import atomic_output, check_output
from dkalign.storage.locations import absolute


def check(input: str, output: str, overwrite: bool = False, **options: Any) -> None:
    ColumnOptions(**options)
    check_output(output, "store", overwrite=overwrite)
    check_store_name(output)


def convert(input: str, output: str, overwrite: bool = False, **options: Any) -> dict[str, Any]:
    reading = ColumnOptions(**options)
    with Scratch(reading.scratch, beside=absolute(output)) as space:
        with suggesting_encoder("convert", input, "-o", output):
            found = read_alone(input, reading, space)
        with atomic_output(output, "store", overwrite=overwrite) as url:
            write_converted(found, url)
    labelled = "unlabelled" if found.labels is None or found.classes == () else "labelled"
    message = f"Wrote {len(found):,} {labelled} rows to {output}."
    return {"output": output, "rows": len(found), "message": message}
