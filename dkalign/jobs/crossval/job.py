"""`dkalign crossval`: read one file once, and leave each of its domains out."""

from __future__ import annotations

from dataclasses import dataclass

from dkalign.blocks.scratch import Scratch, scratch_folder
from dkalign.cluster.connect import connect
from dkalign.cluster.preflight import check_paths
from dkalign.data.sides import read_undivided
from dkalign.errors import noting, warn_once
from dkalign.formats.discovery import check_apart, check_exists
from dkalign.jobs.crossval.cohort import Cohort
from dkalign.jobs.crossval.result import CrossValidation
from dkalign.jobs.crossval.validation import validated
from dkalign.jobs.fit import FitJob, suggesting_encoder
from dkalign.report.writing import check_page
from dkalign.storage.workspace import check_scratch


@dataclass(frozen=True)
class CrossvalJob(FitJob):
    """The arguments of a fit with no target. The `output` is a plot's, or empty."""

    folds: int | None = None

    def check(self) -> None:
        self._check_options()
        for path in self.inputs:
            check_exists(path)
        check_scratch(self.scratch)
        if self.output:
            check_apart(self.output, self.inputs)
            check_page(self.output, (".html", ".htm", ".svg"), self.overwrite)

    def run_on(
        self, scheduler: str | None, workers: int | None, memory_limit: str | None
    ) -> CrossValidation:
        self.check()
        job = self.absolute()
        with connect(scheduler, workers, memory_limit) as client:
            if client is not None and client.cluster is None:
                check_paths(client, job.inputs, [f"{job.scratch}/scratch"] if job.scratch else [])
            return job.run()

    def run(self) -> CrossValidation:
        with Scratch(self.scratch) as space, scratch_folder(self.scratch):
            with noting() as notes, suggesting_encoder("crossval", self.source):
                cohort = Cohort.of(read_undivided(self.source, self, space))
            warn_once(notes)
            return validated(self._estimator(cohort.encoding.summary()["kind"]), cohort, self.folds)
