"""`dkalign crossval`: read one file once, and leave each of its domains out."""

from __future__ import annotations

from typing import Any

from dkalign.blocks.scratch import Scratch, scratch_folder
from dkalign.data.sides import read_undivided
from dkalign.errors import noting, warn_once
from dkalign.jobs.crossval.cohort import Cohort
from dkalign.jobs.crossval.result import CrossValidation
from dkalign.jobs.crossval.validation import validated
from dkalign.jobs.fit import estimator_for, parted, suggesting_encoder
from dkalign.report.writing import check_page


def check(
    file: str, plot: str | None = None, overwrite: bool = False, folds: Any = None, **options: Any
) -> None:
    parted(options)
    if plot:
        check_page(plot, (".html", ".htm", ".svg"), overwrite)


def crossval(
    file: str, plot: str | None = None, overwrite: bool = False, folds: Any = None, **options: Any
) -> CrossValidation:
    """The caller draws the `plot`, once it has shown the scores."""
    reading, choices = parted(options)
    with Scratch(reading.scratch) as space, scratch_folder(reading.scratch):
        with noting() as notes, suggesting_encoder("crossval", file):
            cohort = Cohort.of(read_undivided(file, reading, space))
        warn_once(notes)
        return validated(estimator_for(cohort.encoding, reading, **choices), cohort, folds)
