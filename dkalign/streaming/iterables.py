"""`dkalign.stream`: the command's loop, log and checkpoint over any iterable of batches."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any

from dkalign.errors import InputError, warn
from dkalign.formats.options import InputOptions, with_keywords
from dkalign.storage.locations import Location, absolute
from dkalign.streaming.deliveries import LONGEST_NAME, Delivery, Kind
from dkalign.streaming.inbox import Inbox
from dkalign.streaming.intake import Intake, open_intake
from dkalign.streaming.job import check_places, resolved
from dkalign.streaming.log import Entry
from dkalign.streaming.options import BatchOptions

Named = Iterable[tuple[str | int, Any]]


@with_keywords(InputOptions)
def stream(
    model: Any,
    batches: Named,
    out: Location,
    *,
    adapt: bool | None = None,
    half_life: float | None = None,
    target_label: str | None = None,
    labels: Location | Callable[[], Named] | None = None,
    proba: bool = False,
    format: str = "csv",
    settle: float = 0.0,
    callback: Callable[[dict[str, Any]], object] | None = None,
    **options: Any,
) -> Any:
    """Predict each batch of an iterable, as `dkalign stream` does for the files of a folder.

    A batch is committed before the next is asked for, so a generator may acknowledge a message as
    soon as its `yield` returns. A name that is done is passed over: after a crash, call this again
    with the same `out`, and replay from any earlier point. Rows that cannot be read are set aside
    in `rejected/`, and a batch that has no others is logged and skipped. Both give a warning.

    Parameters
    ----------
    model : fitted estimator, path or URL
        The frozen model. It is never changed.
    batches : iterable of (name, batch)
        A name is a whole number, or a string that could name a file, and always stands for the
        same rows. A batch is an array (NumPy, sparse, Dask or Zarr), a data frame, a path, a dict
        of columns, or a list of records, rows or strings. The iterable may be endless.
    out : path or URL
        The folder for `<name>.csv`, `log.jsonl` and the checkpoint.
    adapt : bool, optional
        True folds all rows and labels into their domains' maps, and False changes nothing. By
        default only new domains are followed.
    half_life : float, optional
        With `adapt`, a row's weight halves after this many newer rows.
    target_label : str, optional
        The batches' column of labels. They are used after the batch is predicted.
    labels : path, URL or callable, optional
        Labels that come apart from their rows, in tables of ids and labels: a folder of them, or a
        function that returns the new `(name, table)` pairs without waiting for more. It is
        consulted before each batch and at the end. Each name is applied once.
    proba : bool
        Add each class's probability to the predictions.
    format : {"csv", "parquet"}
        Of the predictions.
    settle : float
        Seconds for which a file in the folder `labels` must not change before it is taken.
    callback : callable, optional
        Called with the log entry of each batch or table of labels, once that is committed.
    {options}

    Returns
    -------
    estimator
        The model as it stands when the iterable ends.

    Examples
    --------
    >>> import numpy as np
    >>> X, Xt = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> model = AlignedClassifier().fit(X, X[:, 0] > 0, Xt)
    >>> batches = [("monday", Xt[:120]), ("tuesday", Xt[120:]), ("tuesday", Xt[120:])]
    >>> _ = stream(model, batches, "out", callback=lambda done: print(done["file"], done["rows"]))
    monday 120
    tuesday 80
    """
    output, deliveries = resolved(out), _deliveries("batch", batches)
    folders: dict[Kind, str] = {}
    if isinstance(labels, str | os.PathLike):
        folders["labels"] = resolved(labels)
    elif labels is not None and not callable(labels):
        raise InputError("labels must be a folder, or a function that returns (name, table) pairs.")
    saved = resolved(model) if isinstance(model, str | os.PathLike) else None
    check_places(saved, folders, output, settle)
    if options.get("header"):  # True leaves it to the model too.
        del options["header"]
    options["scratch"] = options.get("scratch") and absolute(options["scratch"])
    batch_options = BatchOptions(
        adapt=adapt,
        half_life=None if half_life is None else float(half_life),
        proba=bool(proba),
        format=format,
        target_label=target_label,
        late_labels=labels is not None,
        **options,
    )
    with open_intake(model, output, batch_options) as intake:
        inbox = Inbox(folders, settle, intake.is_taken, [output, *filter(None, [saved])])

        def late_labels(stopping: Callable[[], bool]) -> Iterator[Entry]:
            if callable(labels):
                yield from _taken(intake, _deliveries("labels", labels()))
            elif folders:
                yield from intake.follow(inbox, once=True, stopping=stopping)

        def entries() -> Iterator[Entry]:
            for delivery in deliveries:
                if not intake.is_taken(delivery):
                    yield from late_labels(intake.labels_are_ahead)
                    yield from filter(None, [intake.take(delivery)])
            yield from late_labels(lambda: False)

        for entry in entries():
            _announce(entry, callback)
        return copy.copy(intake.journal.state.model)


def _deliveries(kind: Kind, named: Named) -> Iterator[Delivery]:
    if isinstance(named, str | os.PathLike) or not isinstance(named, Iterable):
        raise InputError(
            f"Expected an iterable of (name, {kind}) pairs, not a {type(named).__name__}. To watch "
            "a folder, run `dkalign stream`."
        )
    return (
        _delivery(kind, pair) for pair in (named.items() if isinstance(named, Mapping) else named)
    )


def _delivery(kind: Kind, pair: Any) -> Delivery:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(
            f"Expected a pair (name, {kind}), not a {type(pair).__name__}. To number the items, "
            "pass enumerate(items)."
        )
    name = str(pair[0]) if isinstance(pair[0], Integral) else pair[0]
    if (
        not isinstance(name, str)
        or not 0 < len(os.fsencode(name)) <= LONGEST_NAME
        or name.startswith(".")
        or set(name) & set("/\\\0")
    ):
        raise InputError(
            f"{name!r:.300} cannot be a name. Give a whole number, or 1 to {LONGEST_NAME} bytes "
            "of text with no slash and no leading dot."
        )
    return Delivery(kind, name, pair[1])


def _taken(intake: Intake, deliveries: Iterable[Delivery]) -> Iterator[Entry]:
    return filter(None, (intake.take(each) for each in deliveries if not intake.is_taken(each)))


def _announce(entry: Entry, callback: Callable[[Entry], object] | None) -> None:
    for warning in entry["warnings"]:
        warn(f"{entry['file']}: {warning}")
    if entry["status"] == "skipped":
        warn(f"Skipped {entry['file']}: {entry['error']}")
    if callback is not None:
        callback(copy.deepcopy(entry))
