"""Read files for fitting and for predicting."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np

from dkalign.alignment.core.naming import feature_names
from dkalign.blocks.scratch import Scratch
from dkalign.errors import InputError, option
from dkalign.io.changes import moved_words, vocabulary
from dkalign.io.encoders.weights import identify
from dkalign.io.features.corpora import fit_corpus
from dkalign.io.features.extracted import Extracted, Wanted
from dkalign.io.features.featurizers import Featurizer, encoding_of, fit_featurizer
from dkalign.io.features.labels import target_labels, warn_of_gap_classes
from dkalign.io.features.roles import Columns, find_label, is_index
from dkalign.io.formats.batches import Reading
from dkalign.io.formats.column_names import NO_HEADER, MissingNameError, listed, name_key, numbered
from dkalign.io.formats.limits import MAX_COLUMNS
from dkalign.io.formats.numbers import has_marked_number
from dkalign.io.formats.opening import Input, Tables, open_input
from dkalign.io.inputs import extract, extract_like, open_like
from dkalign.io.label_files import (
    Labelled,
    classes_in,
    read_answers,
)
from dkalign.io.options import (
    ColumnOptions,
    DomainOptions,
    FileOptions,
    InputOptions,
    as_names,
    with_keywords,
)
from dkalign.io.storage.row_sources import RowData, mapped

Estimator = TypeVar("Estimator")


@dataclass(frozen=True)
class Domains:
    """What `read_domains` gives: the arguments of any estimator's `fit`.

    Attributes
    ----------
    X, Xt : features of shape (n_source, n_features) and (n_target, n_features).
    y, yt, sample_weight : one for each row of `X`, `Xt` and `X`; None if there are none.
    encoding : the steps that made the features from the files.
    """

    X: RowData
    y: RowData | None
    Xt: RowData
    yt: RowData | None
    encoding: Featurizer
    sample_weight: RowData | None = None
    _vocabulary: tuple[str, ...] = field(default=(), repr=False)

    def fit(self, estimator: Estimator) -> Estimator:
        """Fit and return `estimator`, which then also takes files, data frames and raw text."""
        fitted: Any = estimator
        weights = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        if weights and not hasattr(fitted, "predict"):
            name = type(fitted).__name__
            raise InputError(f"A bare {name} takes no weights. Leave out {option('weight')}.")
        names, width = self.encoding.feature_names, self.X.shape[1]
        with feature_names(names or (numbered(width) if width <= MAX_COLUMNS else None)):
            fitted.fit(self.X, self.y, self.Xt, self.yt, **weights)
        fitted.encoding_ = self.encoding
        if self._vocabulary:
            fitted._words = moved_words(fitted, self._vocabulary)
        return estimator


@dataclass(frozen=True)
class Batch:
    """What `read_batch` gives.

    Attributes
    ----------
    X : the model's features, of shape (n_rows, n_features).
    ids, labels : one for each row; None if there are none. An unlabelled row has None or NaN.
    id_name : the name of the ids' column.
    """

    X: RowData
    ids: RowData | None = None
    id_name: str = "id"
    labels: RowData | None = None

    def __len__(self) -> int:
        return int(self.X.shape[0])


@with_keywords(DomainOptions)
@contextmanager
def read_domains(source: Any, target: Any, **options: Any) -> Iterator[Domains]:
    """Read a labelled source and a target as `Domains`, as `dkalign fit` does.

    Small inputs become arrays in memory. Large ones are parsed by Dask into temporary files that
    last as long as the `with` block, and become lazy rows that every estimator accepts.

    Parameters
    ----------
    source, target : path, folder, glob, URL, data frame or list of str
        docs/files.md lists the formats. A list of strings has no labels, so `y` is then None.
    {options}

    Examples
    --------
    >>> with read_domains("books.csv", "kitchen.csv", text="review") as domains:  # doctest: +SKIP
    ...     model = domains.fit(AlignedClassifier())
    """
    given = DomainOptions(**options)
    reading = _first_reading(choices := ColumnOptions(**given.given(ColumnOptions)))
    target_label, labels, regression = given.target_label, given.labels, given.regression
    with Scratch(given.scratch) as space:
        first = open_input(source, "source", reading, space)
        if isinstance(first, Tables) and first.layout_advice:
            raise InputError(f"{first.name} has too few rows. {first.layout_advice}")
        names = (*(first.header.names if first.header else ()), *as_names(target_label))
        second = open_input(target, "target", replace(reading, expected=names), space)
        choices = _with_label(choices, first, second, target_label)
        # Both inputs are parsed before either is encoded, so that a fault shows at once.
        wanted = Wanted(choices, labels=True, encoded=False)
        found = _read_whole(first, wanted)
        if found.unlabelled and found.labels is not None:
            remedy = "Label or remove such source rows"
            if found.kind == "pictures":
                remedy = "Put every source picture in a sub-folder that is named after its class"
            raise InputError(f"{found.unlabelled} has no label. {remedy}.")
        warn_of_gap_classes(found.classes or (), found.name)
        theirs = ColumnOptions(label=target_label or None, regression=regression)
        wanted = Wanted(theirs, labels=bool(target_label), ids=labels is not None, encoded=False)
        if not len(other := extract_like(second, found.columns, wanted)):
            raise InputError(f"{other.name} has no rows of data.")
        if target_label and other.labels is None:
            raise InputError(f"{other.name} holds no labels. Leave out {option('target_label')}.")
        other.require(found.columns.encoder if other.kind == found.kind else None)
        read_as = {**found.columns.read_as, "target": _as_read(second, other, given)}
        found = replace(found, columns=replace(found.columns, read_as=read_as))
        found, other = found.encoded(), other.encoded()
        steps = (fit_corpus if found.kind in ("text", "pictures") else fit_featurizer)(found, other)
        yt = other.labels
        if yt is not None and other.classes is not None:
            yt = _spelled(other, found.classes or ())
        X, Xt = steps.encode(found, source=True), steps.encode(other)
        if labels is not None and found.labels is not None:
            classes = None if regression else found.classes or classes_in(found.labels)
            rows = Labelled(other.name, Xt, other.ids, _id_name(other), found.columns, classes)
            yt = read_answers(labels, rows, space, given).spread(Xt, yt)
        words = vocabulary((first, second), found.columns.text) if found.kind == "text" else ()
        yield Domains(X, found.labels, Xt, yt, steps, found.weights, words)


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
    >>> with read_batch("new.csv", model) as batch:  # doctest: +SKIP
    ...     predictions = np.asarray(model.predict(batch.X))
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
    columns, id = (steps := encoding_of(model)).columns.of_domain(domain), options.id
    with Scratch(options.scratch) as space:
        opened = open_like(data, columns, options, space, domain)
        label = _own_label(opened, columns) if target_label is True else target_label
        wanted = _new_rows(model, id, label)
        if target_label is True and opened.header is None:  # Arrays hold theirs as "y".
            wanted = replace(wanted, labels=True)
        try:
            found = extract_like(opened, columns, wanted)
        except MissingNameError as error:
            if not lenient or error.name != target_label:
                raise
            found = extract_like(opened, columns, _new_rows(model, id, None))
        yield Batch(steps.encode(found), found.ids, _id_name(found), _labels_for(model, found))


def read_alone(data: Any, options: ColumnOptions, scratch: Scratch) -> Extracted:
    """Read one input with its labels, if it has any, and its ids."""
    opened = open_input(data, "data", reading := _first_reading(options), scratch)
    options = ColumnOptions(**options.given(ColumnOptions))
    if options.label is None and opened.header:
        options = replace(options, label=find_label(opened.header, None, reading.expected))
    return _read_whole(opened, Wanted(options, labels=True, ids=True))


def _first_reading(options: ColumnOptions) -> Reading:
    expected = tuple(name for _, name in options.roles)
    return Reading.of(options, {}, expected=expected, text=options.text)


def _read_whole(opened: Input, wanted: Wanted) -> Extracted:
    if (encoder := wanted.options.encoder) is not None:
        wanted = replace(wanted, encoder=identify(encoder))
    if not len(found := extract(opened, wanted)):
        raise InputError(f"{found.name} has no rows of data.")
    read_as = {"source": _as_read(opened, found, wanted.options)}
    return replace(found, columns=replace(found.columns, read_as=read_as))


def _as_read(opened: Input, found: Extracted, options: FileOptions) -> dict[str, Any]:
    """The options that were given, and what the file showed for itself. A guess is not kept."""
    columns, known = found.columns, options.given(FileOptions)
    known = {name: value for name, value in known.items() if value is not True}
    if not isinstance(opened, Tables):
        known = columns.file_options("source") | known  # Converted data has its own file's.
    elif opened.format in ("delimited", "spreadsheet"):
        cells = opened.first
        if tuple(cells.table.column_names) == numbered(cells.table.num_columns):
            known["header"] = False
        if cells.sheet and options.sheet:
            known["sheet"] = cells.sheet
        if not cells.sheet and cells.decimal and has_marked_number(cells.table):
            known["decimal"] = cells.decimal
    orders = zip(map(name_key, columns.date), columns.day_first, strict=True)
    return known | {"day_first": {name: order for name, order in orders if order is not None}}


def _with_label(
    choices: ColumnOptions, source: Input, target: Input, theirs: str | None
) -> ColumnOptions:
    if not isinstance(source, Tables) or (header := source.header) is None:
        return choices
    taken = (*(name for _, name in choices.roles), *source.first.row_names)
    label = choices.label or find_label(header, target.header, taken)
    if label is None and len(header.names) > max(len(choices.text), 1):
        hint = f" {NO_HEADER}" * ("column 1" in header.names)
        swapped = target.header and find_label(target.header, header)
        if swapped and header.find(swapped) is None:
            hint = f" Only {target.name} has {swapped!r}; the labelled input comes first."
        raise InputError(
            f"Which column of {source.name} holds the labels? Name it with {option('label')}. "
            f"It has {listed(header.names)}.{hint}"
        )
    position = header.find(theirs) if theirs else None
    if position is not None and position != (label and header.find(label)):
        choices = replace(choices, ignore=(*choices.ignore, header.names[position]))
    return replace(choices, label=label)


def _own_label(opened: Input, known: Columns) -> str | None:
    if (header := opened.header) is None:
        return None
    if known.label and header.find(known.label) is not None:
        return known.label
    return find_label(header, None, known.features)


def _id_name(found: Extracted) -> str:
    return "id" if is_index(found.columns.id or "index") else str(found.columns.id)


def _new_rows(model: Any, id: str | None, label: str | None) -> Wanted:
    options = ColumnOptions(label=label, id=id, regression=not hasattr(model, "classes_"))
    return Wanted(options, labels=bool(label), ids=True, complete=False)


def _labels_for(model: Any, found: Extracted) -> RowData | None:
    if found.labels is None or not hasattr(model, "classes_"):
        return found.labels
    return _spelled(found, np.asarray(model.classes_).tolist())


def _spelled(found: Extracted, classes: Sequence[Any]) -> RowData:
    return mapped(found.labels, partial(target_labels, classes), dtype=object, kind="object")
