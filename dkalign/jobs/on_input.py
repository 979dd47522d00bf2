"""What the commands that take a saved model and one input have in common."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Literal

from dkalign.core.domains.index import TARGET
from dkalign.data.features.featurizers import ArrayFeaturizer, encoding_of
from dkalign.data.features.unlabelled import gaps_among
from dkalign.data.files.datasets import Batch, open_batch
from dkalign.data.files.label_files import Labelled
from dkalign.errors import InputError
from dkalign.estimators.routing import Route
from dkalign.formats.column_names import listed
from dkalign.formats.options import InputOptions
from dkalign.linalg.arrays import Array


@contextmanager
def read_for(
    model: Any,
    input: str,
    options: InputOptions,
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
                batch = stack.enter_context(open_batch(input, model, options, each, domain))
                break
        yield batch


@contextmanager
def read_to_label(
    model: Any, input: str, options: InputOptions
) -> Iterator[tuple[Batch, Labelled, Array | None]]:
    """Also which rows lack a label, if only some do: after a fit on one file, its target."""
    with read_for(model, input, options, True, or_bare=True) as batch:
        if not len(batch):
            raise InputError(f"{input} has no rows of data.")
        classes = model.classes_.tolist() if hasattr(model, "classes_") else None
        columns = encoding_of(model).columns
        target = Labelled(input, batch.X, batch.ids, batch.id_name, columns, classes)
        gaps = None if batch.labels is None else gaps_among(batch.labels)
        yield batch, target, gaps if gaps is not None and gaps.any() and not gaps.all() else None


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
