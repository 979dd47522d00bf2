"""Read files for fitting and for predicting."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np

from dkalign.alignment.core.naming import feature_names
from dkalign.blocks.scratch import Scratch
from dkalign.errors import InputError, option
from dkalign.io.changes import moved_words, vocabulary
from dkalign.io.features.corpora import fit_corpus
from dkalign.io.features.extracted import Wanted
from dkalign.io.features.featurizers import Featurizer, encoding_of, fit_featurizer
from dkalign.io.features.labels import spelled_as
from dkalign.io.features.roles import Columns, find_label
from dkalign.io.formats.column_names import MissingNameError, numbered
from dkalign.io.formats.limits import MAX_COLUMNS
from dkalign.io.formats.opening import Input
from dkalign.io.inputs import check_layer, extract_like, open_like
from dkalign.io.options import (
    ColumnOptions,
    DomainOptions,
    InputOptions,
    with_keywords,
)
from dkalign.io.sides import read_sides
from dkalign.io.storage.row_sources import RowData
from dkalign.linalg.arrays import Array

Estimator = TypeVar("Estimator")


@dataclass(frozen=True)
class Domains:
    """What `read_domains` gives: the arguments of any estimator's `fit`.

    Attributes
    ----------
    X, Xt : features of shape (n_source, n_features) and (n_target, n_features).
    y, yt, sample_weight : one for each row of `X`, `Xt` and `X`; None if there are none.
    sample_domain, target_domain : the name of each row's domain, for `X` and `Xt`, as text. None
        for an input that has no column `by`.
    pairs : of shape (n_pairs, 2), a row of `X` and a row of `Xt` that are one sample; or None.
        Such a row of `X` may have None or NaN in `y`.
    encoding : the steps that made the features from the files.
    """

    X: RowData
    y: RowData | None
    Xt: RowData
    yt: RowData | None
    encoding: Featurizer
    sample_weight: RowData | None = None
    _vocabulary: tuple[str, ...] = field(default=(), repr=False)
    sample_domain: RowData | None = None
    target_domain: RowData | None = None
    pairs: Array | None = None

    def fit(self, estimator: Estimator) -> Estimator:
        """Fit and return `estimator`, which then also takes files, data frames and raw text."""
        fitted: Any = estimator
        keywords = ("sample_weight", "sample_domain", "target_domain", "pairs")
        given = {name: value for name in keywords if (value := getattr(self, name)) is not None}
        if "sample_weight" in given and not hasattr(fitted, "predict"):
            name = type(fitted).__name__
            raise InputError(f"A bare {name} takes no weights. Leave out {option('weight')}.")
        names, width = self.encoding.feature_names, self.X.shape[1]
        with feature_names(names or (numbered(width) if width <= MAX_COLUMNS else None)):
            fitted.fit(self.X, self.y, self.Xt, self.yt, **given)
        steps: Any = self.encoding
        if self._vocabulary:
            steps = replace(steps, moved_words=moved_words(fitted, self._vocabulary))
        if steps.panel.genes:
            steps = replace(steps, shared=steps.shared.with_donors(fitted, [self.X, self.Xt]))
        fitted.encoding_ = steps
        return estimator


@dataclass(frozen=True)
class Batch:
    """What `read_batch` gives.

    Attributes
    ----------
    X : the model's features, of shape (n_rows, n_features).
    ids, labels : one for each row; None if there are none. An unlabelled row has None or NaN.
    id_name : the name of the ids' column.
    sample_domain : the name of each row's domain; None unless the model and the data have a `by`.
    """

    X: RowData
    ids: RowData | None = None
    id_name: str = "id"
    labels: RowData | None = None
    sample_domain: RowData | None = None

    def __len__(self) -> int:
        return int(self.X.shape[0])


@with_keywords(DomainOptions)
@contextmanager
def read_domains(source: Any, target: Any = None, **options: Any) -> Iterator[Domains]:
    """Read a labelled source and a target as `Domains`, as `dkalign fit` does.

    Small inputs become arrays in memory. Large ones are parsed by Dask into temporary files that
    last as long as the `with` block, and become lazy rows that every estimator accepts.

    Parameters
    ----------
    source, target : path, folder, glob, URL, data frame or list of str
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
        found, other, pairs, inputs = read_sides(source, target, given, space)
        steps = (fit_corpus if found.kind in ("text", "pictures") else fit_featurizer)(found, other)
        X, Xt = steps.encode(found, source=True), steps.encode(other)
        words = vocabulary(inputs, found.columns.text) if found.kind == "text" else ()
        ours, theirs = found.names.get("by"), other.names.get("by")
        yield Domains(
            X, found.labels, Xt, other.labels, steps, found.weights, words, ours, theirs, pairs
        )


@with_keywords(InputOptions)
def read_batch(
    data: Any, model: Any, *, target_label: str | bool | None = None, **options: Any
) -> AbstractContextManager[Batch]:
    """Read target rows for a fitted model as a `Batch`, as `dkalign predict` does.

    Parameters
    ----------
    data : path, folder, glob, URL, data frame or list of str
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
) -> Iterator[Batch]:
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
            by=columns.by,
        )
        labelled = bool(roles.label) or (target_label is True and opened.header is None)
        wanted = Wanted(roles, labels=labelled, ids=True, complete=False, genes=steps.panel.genes)
        try:
            found = extract_like(opened, columns, wanted)
        except MissingNameError as error:
            if not lenient or error.name != target_label:
                raise
            wanted = replace(wanted, options=replace(roles, label=None), labels=False)
            found = extract_like(opened, columns, wanted)
        labels, names = found.labels, found.names.get("by") if columns.by else None
        if labels is not None and not roles.regression:
            labels = spelled_as(np.asarray(model.classes_).tolist(), labels)
        yield Batch(steps.encode(found), found.ids, found.id_name, labels, names)


def _own_label(opened: Input, known: Columns) -> str | None:
    if (header := opened.header) is None:
        return None
    if known.label and header.find(known.label) is not None:
        return known.label
    return find_label(header, None, (*known.features, known.by or ""))
