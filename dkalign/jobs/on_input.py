"""What the jobs that take a saved model and one input have in common."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

from dkalign.core.domains.index import TARGET
from dkalign.data.features.featurizers import ArrayFeaturizer, encoding_of
from dkalign.data.features.unlabelled import gaps_among
from dkalign.data.files.datasets import Batch, open_batch
from dkalign.data.files.label_files import Labelled
from dkalign.errors import InputError
from dkalign.estimators.routing import Route
from dkalign.formats.column_names import listed
from dkalign.jobs.job import Job
from dkalign.linalg.arrays import Array


@dataclass(frozen=True)
class OnInput(Job):
    model: str
    input: str
    output: str

    _INPUTS = ("model", "input")

    @contextmanager
    def _read(
        self,
        model: Any,
        label: str | Literal[True] | None = None,
        domain: str = "target",
        or_bare: bool = False,
    ) -> Iterator[Batch]:
        """`or_bare` does without labels that cannot be read. Any other fault comes up again."""
        steps, labels = encoding_of(model), [label, *[None] * or_bare]
        if label is True and isinstance(steps, ArrayFeaturizer) and steps.columns.label:
            labels.insert(0, steps.columns.label)  # Only tables are searched for the source's.
        with ExitStack() as stack:
            for each in labels:
                with suppress(*[InputError] * (each is not labels[-1])):
                    batch = stack.enter_context(open_batch(self.input, model, self, each, domain))
                    break
            yield batch

    @contextmanager
    def _read_to_label(self, model: Any) -> Iterator[tuple[Batch, Array | None]]:
        """Also which rows lack a label, if only some do: after a fit on one file, its target."""
        with self._read(model, True, or_bare=True) as batch:
            if not len(batch):
                raise InputError(f"{self.input} has no rows of data.")
            gaps = None if batch.labels is None else gaps_among(batch.labels)
            yield batch, gaps if gaps is not None and gaps.any() and not gaps.all() else None

    def _to_label(self, model: Any, batch: Batch) -> Labelled:
        classes = model.classes_.tolist() if hasattr(model, "classes_") else None
        columns = encoding_of(model).columns
        return Labelled(self.input, batch.X, batch.ids, batch.id_name, columns, classes)


def whose_map(route: Route, batch: Batch) -> str:
    """A sentence, if the rows did not just get the maps that their names or the fit suggest."""
    if route.new:
        if batch.sample_domain is None:
            return " They got a map of their own."
        return f" Fitted a map for {listed(map(str, route.new))}."
    if not isinstance(route.owner, int):
        return " They are of several fitted domains, and each got its own domain's map."
    if route.owner == TARGET:
        return ""
    name = route.model.domain_index.names[route.owner]
    return f" They are plainly of {'the source' if name is None else repr(name)}, and got its map."
