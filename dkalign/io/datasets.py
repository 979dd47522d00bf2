"""Read files for fitting and for predicting."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from dkalign.errors import InputError
from dkalign.io.features.extracted import Parsed
from dkalign.io.features.featurizers import Encoding, encoding_of, fit_encoding, parse_like
from dkalign.io.features.labels import target_labels, warn_of_gap_classes
from dkalign.io.features.roles import Choices, find_label, is_index
from dkalign.io.formats.batches import Reading
from dkalign.io.formats.column_names import listed
from dkalign.io.formats.text.lines import checked_encoding
from dkalign.io.inputs import Input, Tables, Wanted, open_input
from dkalign.io.storage.locations import Location
from dkalign.io.storage.row_sources import Data, mapped
from dkalign.io.storage.workspace import Scratch, scratch_space

Estimator = TypeVar("Estimator")


@dataclass(frozen=True)
class Domains:
    """The arguments of any estimator's `fit`, and the `encoding` that made them from the files."""

    X: Data
    y: Data
    Xt: Data
    yt: Data
    encoding: Encoding

    def fit(self, estimator: Estimator) -> Estimator:
        """Fit `estimator` and give it the encoding, with which it reads files and is saved."""
        fitted: Any = estimator
        fitted.fit(self.X, self.y, self.Xt, self.yt)
        fitted.encoding_ = self.encoding
        return estimator


@dataclass(frozen=True)
class Batch:
    """A model's features `X` for the rows of one input, and their `ids` if it has any."""

    X: Data
    ids: Data = None
    id_name: str = "id"

    def __len__(self) -> int:
        return int(self.X.shape[0])


@contextmanager
def read_domains(
    source: Any,
    target: Any,
    *,
    label: str | None = None,
    target_label: str | None = None,
    id: str | None = None,
    text: str | Sequence[str] = (),
    numeric: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    regression: bool = False,
    encoding: str | None = None,
    decimal: str | None = None,
    scratch: Location | None = None,
) -> Iterator[Domains]:
    """Read a labelled source and a target, as `dkalign fit` does.

    Small inputs become arrays in memory. Large ones are parsed by Dask into a temporary store that
    lasts as long as the `with` block, and become lazy rows that every estimator accepts.

    Parameters
    ----------
    source, target : path, folder, glob, URL, data frame or list of str
        docs/files.md lists the formats. A list of strings has no labels, so `y` is then None.
    label, target_label : str, optional
        The source's column of labels, found by name if not given; and the target's, which is
        used only if given.
    id, text, numeric, categorical, ignore : str or list of str, optional
        Columns' roles. The others are inferred from the source's first rows.
    regression : bool
        Whether labels are quantities rather than classes.
    encoding, decimal : str, optional
        The text encoding and the decimal mark, if they are not to be detected.
    scratch : path or URL, optional
        Where to keep the temporary store. Every worker must see it.

    Examples
    --------
    >>> with read_domains("books.csv", "kitchen.csv", text="review") as domains:  # doctest: +SKIP
    ...     model = domains.fit(AlignedClassifier())
    """
    choices = Choices(label, id, *map(_names, (text, numeric, categorical, ignore)))
    with scratch_space(scratch) as space:
        reading = reading_for(choices, encoding, decimal)
        first = open_input(source, "source", reading, choices.text, space)
        if isinstance(first, Tables) and first.layout_advice:
            raise InputError(f"{first.name} has too few rows. {first.layout_advice}")
        names = first.header.names if first.header else ()
        reading = replace(reading, expected=(*names, *_names(target_label)))
        second = open_input(target, "target", reading, choices.text, space)
        choices = _with_label(choices, first, second, target_label)
        parsed = _with_rows(first.parse(Wanted(choices, labels=True, regression=regression)))
        if parsed.unlabelled and parsed.labels is not None:
            raise InputError(f"{parsed.unlabelled} has no label. Label or remove such source rows.")
        warn_of_gap_classes(parsed.classes or (), parsed.name)
        wanted = Wanted(Choices(target_label), labels=bool(target_label), regression=regression)
        yield _domains(parsed, _with_rows(parse_like(second, parsed.columns, wanted)), wanted)


@contextmanager
def read_batch(
    data: Any,
    model: Any,
    *,
    id: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    scratch: Location | None = None,
) -> Iterator[Batch]:
    """Read target rows for a fitted model, as `dkalign predict` does.

    The model supplies the columns and the steps. The other parameters, and the lifetime of what is
    read, are those of `read_domains`.

    Examples
    --------
    >>> with read_batch("new.csv", model) as batch:  # doctest: +SKIP
    ...     predictions = np.asarray(model.predict(batch.X))
    """
    steps = encoding_of(model)
    columns = steps.columns
    expected = (*columns.features, *_names(id), *_names(columns.id))
    reading = replace(reading_for(Choices(), encoding, decimal), expected=expected)
    with scratch_space(scratch) as space:
        opened = open_input(data, "data", reading, columns.text, space)
        parsed = parse_like(opened, columns, Wanted(Choices(id=id), ids=True))
        name = parsed.columns.id
        yield Batch(steps.encode(parsed), parsed.ids, "id" if not name or is_index(name) else name)


def read_alone(
    data: Any, choices: Choices, regression: bool, reading: Reading, space: Scratch
) -> Parsed:
    """Parse one input with its labels, if it has any, and its ids."""
    opened = open_input(data, "data", reading, choices.text, space)
    if choices.label is None and opened.header:
        choices = replace(choices, label=find_label(opened.header, None))
    return _with_rows(opened.parse(Wanted(choices, labels=True, ids=True, regression=regression)))


def reading_for(choices: Choices, encoding: str | None, decimal: str | None) -> Reading:
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    return Reading(checked_encoding(encoding), decimal, tuple(name for _, name in choices.roles))


def _names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _with_label(
    choices: Choices, source: Input, target: Input, target_label: str | None
) -> Choices:
    header = source.header
    if header is None:
        return choices
    label = choices.label or find_label(header, target.header)
    if label is None and len(header.names) > max(len(choices.text), 1):
        theirs = find_label(target.header, header) if target.header else None
        swapped = f" Only {target.name} has {theirs!r}; the labelled input comes first."
        raise InputError(
            f"Which column of {source.name} holds the labels? Name it with --label. It has "
            f"{listed(header.names)}.{swapped if theirs else ''}"
        )
    position = header.find(target_label) if target_label else None
    if position is not None and position != (label and header.find(label)):
        choices = replace(choices, ignore=(*choices.ignore, header.names[position]))
    return replace(choices, label=label)


def _with_rows(parsed: Parsed) -> Parsed:
    if not len(parsed):
        raise InputError(f"{parsed.name} has no rows of data.")
    return parsed


def _domains(source: Parsed, target: Parsed, wanted: Wanted) -> Domains:
    encoding, yt = fit_encoding(source, target), target.labels
    if wanted.labels and yt is None:
        raise InputError(f"{target.name} holds no labels. Leave out --target-label.")
    if yt is not None and target.classes is not None:
        spelled = partial(target_labels, source.classes or ())
        yt = mapped(yt, spelled, dtype=object, kind="object")
    features = encoding.encode(source, source=True), encoding.encode(target)
    return Domains(features[0], source.labels, features[1], yt, encoding)
