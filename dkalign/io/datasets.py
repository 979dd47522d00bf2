"""Read files for fitting and for predicting."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dkalign.alignment.core.naming import feature_names
from dkalign.blocks.scratch import Scratch
from dkalign.errors import InputError
from dkalign.io.changes import moved_words, vocabulary
from dkalign.io.encoders.weights import identify
from dkalign.io.features.corpora import fit_corpus
from dkalign.io.features.extracted import Extracted, Wanted
from dkalign.io.features.featurizers import Featurizer, encoding_of, fit_featurizer
from dkalign.io.features.labels import target_labels, warn_of_gap_classes
from dkalign.io.features.roles import Choices, Columns, as_names, find_id, find_label, is_index
from dkalign.io.formats.batches import Reading
from dkalign.io.formats.column_names import MissingNameError, listed
from dkalign.io.formats.opening import Input, Tables, open_input
from dkalign.io.inputs import extract, extract_like
from dkalign.io.label_files import Labelled, classes_in, ids_and_labels, label_column, read_answers
from dkalign.io.storage.locations import Location
from dkalign.io.storage.row_sources import RowData, mapped
from dkalign.linalg.arrays import Array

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
            raise InputError(f"A bare {type(fitted).__name__} takes no weights. Leave out weight=.")
        with feature_names(self.encoding.feature_names):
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


@contextmanager
def read_domains(
    source: Any,
    target: Any,
    *,
    label: str | None = None,
    target_label: str | None = None,
    labels: Any = None,
    id: str | None = None,
    weight: str | None = None,
    text: str | Sequence[str] = (),
    numeric: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    date: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    encoder: Location | None = None,
    regression: bool = False,
    header: bool = True,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    scratch: Location | None = None,
    single_words: bool = False,
) -> Iterator[Domains]:
    """Read a labelled source and a target as `Domains`, as `dkalign fit` does.

    Small inputs become arrays in memory. Large ones are parsed by Dask into temporary files that
    last as long as the `with` block, and become lazy rows that every estimator accepts.

    Parameters
    ----------
    source, target : path, folder, glob, URL, data frame or list of str
        docs/files.md lists the formats. A list of strings has no labels, so `y` is then None.
    label, target_label : str, optional
        The source's column of labels, found by name if not given; and the target's, which is
        used only if given.
    labels : path or data frame, optional
        Labels for some of the target's rows, with their ids, as `dkalign suggest` asks for them.
    id, weight, text, numeric, categorical, date, ignore : str or list of str, optional
        Columns' roles. The others are inferred from the source's first rows; beside text, they
        are left out. A date gives its hour, weekday and month.
    encoder : str or path, optional
        A pretrained model, by its name on the Hugging Face Hub or its folder, to embed the text or
        a folder of pictures. It needs the extra `encoders`; see docs/corpora.md.
    regression : bool
        Whether labels are quantities rather than classes.
    header : bool
        False if the first line is data. The columns are then "column 1", "column 2" ...
    sheet, encoding, decimal : str, optional
        A workbook's sheet, the text encoding and the decimal mark, if not the ones found.
    scratch : path or URL, optional
        Where to keep the temporary files. Every worker must see it.
    single_words : bool
        Count the text's words alone, without pairs and character grams. A large corpus then
        takes far less time and disk, and loses some accuracy.

    Examples
    --------
    >>> with read_domains("books.csv", "kitchen.csv", text="review") as domains:  # doctest: +SKIP
    ...     model = domains.fit(AlignedClassifier())
    """
    text, numeric, categorical, ignore = map(as_names, (text, numeric, categorical, ignore))
    choices = Choices(label, id, text, numeric, categorical, ignore, weight, as_names(date))
    reading = reading_for(choices, encoding, decimal, header, sheet)
    with Scratch(scratch) as space:
        first = open_input(source, "source", reading, space)
        if isinstance(first, Tables) and first.layout_advice:
            raise InputError(f"{first.name} has too few rows. {first.layout_advice}")
        names = (*(first.header.names if first.header else ()), *as_names(target_label))
        second = open_input(target, "target", replace(reading, expected=names), space)
        choices = _with_label(choices, first, second, target_label)
        # Both inputs are parsed before either is encoded, so that a fault shows at once.
        wanted = Wanted(choices, labels=True, regression=regression, encoded=False)
        found = _read_whole(first, replace(wanted, single_words=single_words), reading, encoder)
        if found.unlabelled and found.labels is not None:
            remedy = "Label or remove such source rows"
            if found.kind == "pictures":
                remedy = "Put every source picture in a sub-folder that is named after its class"
            raise InputError(f"{found.unlabelled} has no label. {remedy}.")
        warn_of_gap_classes(found.classes or (), found.name)
        wanted = replace(wanted, choices=Choices(target_label), labels=bool(target_label))
        wanted = replace(wanted, ids=labels is not None)
        if not len(other := extract_like(second, found.columns, wanted)):
            raise InputError(f"{other.name} has no rows of data.")
        if target_label and other.labels is None:
            raise InputError(f"{other.name} holds no labels. Leave out --target-label.")
        other.require(found.columns.encoder if other.kind == found.kind else None)
        found, other = found.encoded(), other.encoded()
        steps = (fit_corpus if found.kind in ("text", "pictures") else fit_featurizer)(found, other)
        yt = other.labels
        if yt is not None and other.classes is not None:
            yt = _spelled(other, found.classes or ())
        X, Xt = steps.encode(found, source=True), steps.encode(other)
        if labels is not None and found.labels is not None:
            classes = None if regression else found.classes or classes_in(found.labels)
            rows = Labelled(other.name, Xt, other.ids, _id_name(other), found.columns, classes)
            yt = read_answers(labels, rows, space, None, encoding, decimal).spread(Xt, yt)
        words = vocabulary((first, second), found.columns.text) if found.kind == "text" else ()
        yield Domains(X, found.labels, Xt, yt, steps, found.weights, words)


@contextmanager
def read_batch(
    data: Any,
    model: Any,
    *,
    id: str | None = None,
    target_label: str | bool | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    scratch: Location | None = None,
) -> Iterator[Batch]:
    """Read target rows for a fitted model as a `Batch`, as `dkalign predict` does.

    Parameters
    ----------
    data : path, folder, glob, URL, data frame or list of str
    model : a fitted estimator
        It supplies the columns, the steps, and the defaults of `header` and `sheet`.
    target_label : str or True, optional
        A column of labels, which `data` may lack. True is the source's, or one of a usual name.
    id, header, sheet, encoding, decimal, scratch : as in `read_domains`.

    Examples
    --------
    >>> with read_batch("new.csv", model) as batch:  # doctest: +SKIP
    ...     predictions = np.asarray(model.predict(batch.X))
    """
    columns = (steps := encoding_of(model)).columns
    expected = (*columns.features, *as_names(id), *as_names(columns.id))
    header = columns.header if header is None else header
    reading = Reading(encoding, decimal, header, sheet or columns.sheet, expected, columns.text)
    with Scratch(scratch) as space:
        opened = open_input(data, "data", reading, space)
        label = _own_label(opened, columns) if target_label is True else target_label or None
        wanted = _new_rows(model, id, label)
        if target_label is True and opened.header is None:  # Arrays hold theirs as "y".
            wanted = replace(wanted, labels=True)
        try:
            found = extract_like(opened, columns, wanted)
        except MissingNameError as error:
            if error.name != target_label:
                raise
            found = extract_like(opened, columns, _new_rows(model, id, None))
        yield Batch(steps.encode(found), found.ids, _id_name(found), _labels_for(model, found))


def read_labels(
    data: Any, model: Any, *, id: str | None = None, label: str | None = None, **options: Any
) -> tuple[Array, Array]:
    """The ids and labels of a table, in memory. `options` are `scratch` and those of `Reading`."""
    known = encoding_of(model).columns
    expected = tuple(filter(None, (id, label, known.id, known.label)))
    with Scratch(options.pop("scratch", None)) as space:
        opened = open_input(data, "labels", Reading(**options, expected=expected), space)
        if (header := opened.header) is None or not (id := id or find_id(header, known)):
            raise InputError(f"{opened.name} must be a table with a column of ids. Pass --id.")
        classes = model.classes_.tolist() if hasattr(model, "classes_") else None
        return ids_and_labels(opened, id, label_column(header, known, label, [id]), classes)


def read_alone(
    data: Any,
    choices: Choices,
    regression: bool,
    reading: Reading,
    scratch: Scratch,
    encoder: Location | None = None,
    single_words: bool = False,
) -> Extracted:
    """Read one input with its labels, if it has any, and its ids."""
    opened = open_input(data, "data", reading, scratch)
    if choices.label is None and opened.header:
        choices = replace(choices, label=find_label(opened.header, None, reading.expected))
    wanted = Wanted(
        choices, labels=True, ids=True, regression=regression, single_words=single_words
    )
    return _read_whole(opened, wanted, reading, encoder)


def reading_for(
    choices: Choices,
    encoding: str | None,
    decimal: str | None,
    header: bool = True,
    sheet: str | None = None,
) -> Reading:
    expected = tuple(name for _, name in choices.roles)
    return Reading(encoding, decimal, header, sheet, expected, choices.text)


def _read_whole(
    opened: Input, wanted: Wanted, reading: Reading, encoder: Location | None
) -> Extracted:
    wanted = replace(wanted, encoder=None if encoder is None else identify(encoder))
    if not len(found := extract(opened, wanted)):
        raise InputError(f"{found.name} has no rows of data.")
    header, sheet = found.columns.header and reading.header, reading.sheet or found.columns.sheet
    return replace(found, columns=replace(found.columns, header=header, sheet=sheet))


def _with_label(choices: Choices, source: Input, target: Input, theirs: str | None) -> Choices:
    if not isinstance(source, Tables) or (header := source.header) is None:
        return choices
    taken = (*(name for _, name in choices.roles), *source.first.row_names)
    label = choices.label or find_label(header, target.header, taken)
    if label is None and len(header.names) > max(len(choices.text), 1):
        hint = " If its first line is data, pass --no-header." * ("column 1" in header.names)
        swapped = target.header and find_label(target.header, header)
        if swapped and header.find(swapped) is None:
            hint = f" Only {target.name} has {swapped!r}; the labelled input comes first."
        raise InputError(
            f"Which column of {source.name} holds the labels? Name it with --label. It has "
            f"{listed(header.names)}.{hint}"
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
    regression = not hasattr(model, "classes_")
    return Wanted(Choices(label, id), None, bool(label), True, regression, complete=False)


def _labels_for(model: Any, found: Extracted) -> RowData | None:
    if found.labels is None or not hasattr(model, "classes_"):
        return found.labels
    return _spelled(found, np.asarray(model.classes_).tolist())


def _spelled(found: Extracted, classes: Sequence[Any]) -> RowData:
    return mapped(found.labels, partial(target_labels, classes), dtype=object, kind="object")
