"""`dkalign crossval`: read one file once, and leave each of its domains out."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dkalign.blocks.scratch import Scratch, scratch_folder
from dkalign.errors import InputError
from dkalign.estimators.names import read_names
from dkalign.io.features.corpora import fit_corpus
from dkalign.io.features.extracted import Extracted
from dkalign.io.features.featurizers import Featurizer, fit_featurizer
from dkalign.io.features.subsets import subset
from dkalign.io.formats.column_names import numbered
from dkalign.io.formats.discovery import check_apart, check_exists
from dkalign.io.formats.limits import MAX_COLUMNS
from dkalign.io.sides import read_undivided
from dkalign.io.storage.workspace import check_scratch
from dkalign.jobs.cluster.connect import connect
from dkalign.jobs.cluster.preflight import check_paths
from dkalign.jobs.crossval.result import CrossValidation
from dkalign.jobs.crossval.validation import read_cohort, validated
from dkalign.jobs.fit import FitJob, suggesting_encoder
from dkalign.jobs.report.writing import check_page


@dataclass(frozen=True)
class CrossvalJob(FitJob):
    """The arguments of a fit with no target. The `output` is a plot's, or empty."""

    folds: int | None = None

    def check(self) -> None:
        self._method()
        if self.class_weight and self.regression:
            raise InputError("--class-weight is for classes. Leave it out, or use --weight.")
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
            with suggesting_encoder("crossval", self.source):
                whole = read_undivided(self.source, self, space)
            steps = _featurizer(whole)
            model, X = self._estimator(steps.summary()["kind"]), steps.encode(whole, source=True)
            cohort = read_cohort(model, X, whole.labels, whole.names["by"], whole.weights)
            width = X.shape[1]
            columns = steps.feature_names or (numbered(width) if width <= MAX_COLUMNS else None)
            cohort = replace(cohort, samples=whole.names.get("pairs"), columns=columns)
            with self._keeping_the_default():
                return validated(model, cohort, self.folds)


def _featurizer(whole: Extracted) -> Featurizer:
    """One for all folds. No step looks at a label."""
    if whole.kind not in ("text", "pictures"):
        return fit_featurizer(whole, whole)
    # Terms are weighed by both sides' documents, so any division gives each fold its own weights.
    first = read_names(whole.names["by"], "by", len(whole)).in_memory == 0
    if whole.kind == "pictures" or first.all():
        return fit_corpus(whole, whole)
    rest, one = (subset(whole, chosen, whole.name) for chosen in (~first, first))
    return fit_corpus(replace(rest, table=whole.table), one)
