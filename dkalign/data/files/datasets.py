"""Read files for fitting and for predicting."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from dkalign.blocks.scratch import Scratch
from dkalign.data.dataset import Dataset
from dkalign.data.domains import Domains
from dkalign.data.features.extracted import Wanted
from dkalign.data.features.featurizers import encoding_of
from dkalign.data.features.labels import spelled_as
from dkalign.data.features.roles import Columns
from dkalign.data.files.inputs import check_layer, extract_like, open_like
from dkalign.data.sides import read_sides
from dkalign.errors import warn_once
from dkalign.formats.column_names import MissingNameError, find_label
from dkalign.formats.opening import Input
from dkalign.formats.options import ColumnOptions, DomainOptions, InputOptions, with_keywords

Batch = Dataset


@with_keywords(DomainOptions)
@contextmanager
def read_domains(source: Any, target: Any = None, **options: Any) -> Iterator[Domains]:
    """Read a labelled source and a target as `Domains`, as `dkalign fit` does.

    Small inputs become arrays in memory. Large ones are parsed by Dask into temporary files that
    last as long as the `with` block, and become lazy rows that every estimator accepts.

    Parameters
    ----------
    source, target : path, folder, glob, URL, data frame, or list of records or of str
        docs/files.md lists the formats. A list of strings has no labels, so `y` is then None.
        Source rows without a label are left out. With no `target`, they are the target.
    {options}

    Examples
    --------
    >>> import pandas as pd
    >>> books = pd.DataFrame({"review": ["great plot", "poor plot"] * 9, "label": ["+", "-"] * 9})
    >>> with read_domains(books, ["great pan", "poor pan"] * 9, text="review") as domains:
    ...     model = domains.fit(AlignedClassifier())
    >>> model.predict(["a great kettle"]).tolist()
    ['+']
    """
    given = DomainOptions(**options)
    with Scratch(given.scratch) as space:
        domains = read_sides(source, target, given, space)
        warn_once(domains.notes)
        yield domains


@with_keywords(InputOptions)
def read_batch(
    data: Any, model: Any, *, target_label: str | bool | None = None, **options: Any
) -> AbstractContextManager[Dataset]:
    """Read target rows for a fitted model as a `Dataset`, as `dkalign predict` does.

    Parameters
    ----------
    data : path, folder, glob, URL, data frame, or list of records or of str
    model : a fitted estimator
        It supplies the columns and the steps. A file is read as the model's target was, unless
        an option or the file itself says otherwise.
    target_label : str or True, optional
        A column of labels, which `data` may lack. True is the source's, or one of a usual name.
    {options}

    Examples
    --------
    >>> import pandas as pd
    >>> source = pd.DataFrame({"size": [1, 2, 8, 9] * 9, "label": list("SSLL") * 9})
    >>> with read_domains(source, source[["size"]]) as domains:
    ...     model = domains.fit(AlignedClassifier())
    >>> pd.DataFrame({"size": [1, 9]}).to_csv("new.csv", index=False)
    >>> with read_batch("new.csv", model) as batch:
    ...     model.predict(batch.X).tolist()
    ['S', 'L']
    """
    return open_batch(data, model, InputOptions(**options), target_label or None, lenient=True)


@contextmanager
def open_batch(
    data: Any,
    model: Any,
    options: InputOptions,
    target_label: str | Literal[True] | None = None,
    domain: str = "target",
    lenient: bool = False,
    unnamed: bool = False,
) -> Iterator[Dataset]:
    """`read_batch`, for rows of either `domain`. Only if `lenient` may they lack the label."""
    columns = (steps := encoding_of(model)).columns.of_domain(domain)
    with Scratch(options.scratch) as space:
        opened = open_like(data, columns, options, space, domain)
        check_layer(options, opened)
        roles = ColumnOptions(
            label=_own_label(opened, columns) if target_label is True else target_label,
            id=options.id,
            regression=not hasattr(model, "classes_"),
            layer=options.layer or columns.file_options(domain).get("layer"),
            unlabelled=columns.unlabelled,
            by=columns.by_columns,
        )
        labelled = bool(roles.label) or (target_label is True and opened.header is None)
        wanted = Wanted(roles, labels=labelled, ids=True, complete=False, genes=steps.panel.genes)
        wanted = replace(wanted, unnamed=unnamed)
        try:
            found = extract_like(opened, columns, wanted)
        except MissingNameError as error:
            if not lenient or error.name != target_label:
                raise
            wanted = replace(wanted, options=replace(roles, label=None), labels=False)
            found = extract_like(opened, columns, wanted)
        batch = steps.dataset(found, "batch")
        if batch.labels is not None and not roles.regression:
            classes = np.asarray(model.classes_).tolist()
            batch = replace(batch, labels=spelled_as(classes, batch.labels))
        yield batch if columns.by else replace(batch, sample_domain=None)


def _own_label(opened: Input, known: Columns) -> str | None:
    if (header := opened.header) is None:
        return None
    if known.label and header.find(known.label) is not None:
        return known.label
    return find_label(header, None, (*known.features, *known.by_columns))
