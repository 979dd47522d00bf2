"""`dkalign.crossval`: check the rows, choose the folds, and gather their scores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from dkalign.blocks.scratch import Scratch
from dkalign.data.arguments import parse_arguments
from dkalign.errors import InputError, noting, warn, warn_once
from dkalign.estimators.aligned_model import AlignedModel
from dkalign.estimators.base import reading_options
from dkalign.estimators.parameters import whole_number
from dkalign.formats.column_names import listed
from dkalign.formats.options import DomainOptions
from dkalign.jobs.crossval.cohort import Cohort
from dkalign.jobs.crossval.folds import Fold, Outcome, about, dealt, outcomes
from dkalign.jobs.crossval.result import CrossValidation
from dkalign.linalg.arrays import Array

_MOST_FOLDS = 20
_MOST_WARNINGS = 10


@reading_options
def crossval(
    model: Any,
    X: Any,
    y: Any,
    sample_domain: Any,
    *,
    sample_weight: Any = None,
    folds: int | str = "auto",
    **options: Any,
) -> CrossValidation:
    """How well `model` does on a new domain: leave each out in turn, as an unlabelled target.

    Each fold is a copy of `model`, fitted with the other domains as its sources. The left-out
    labels are used for scoring only. Folds run on the active Dask cluster, if there is one.

    Parameters
    ----------
    model : AlignedClassifier or AlignedRegressor
        It is not changed.
    X, y : the rows of all domains and their labels, in any form that `fit` takes
        A row with None or NaN is adapted to with its domain, but neither learnt from nor scored.
    sample_domain : names or numbers, or the name of their column
        The person, batch or instrument of each row.
    sample_weight : array of shape (n_rows,), optional
        How much each row counts in learning. Scores count every row once.
    folds : int or "auto"
        The most folds; "auto" is 20. More domains are left out in groups, each with its own map.
    {options}

    Returns
    -------
    A dict of JSON values, which prints as a table and has a method `plot`. Each of its "domains",
    and their "mean", has the accuracy or R² as "score", and that of the default's learners on the
    pooled source as "unadapted".

    Examples
    --------
    >>> import numpy as np
    >>> y, person = np.arange(300) % 2, np.arange(300) // 100
    >>> X = np.random.default_rng(0).normal(size=(300, 2)) + 10 * np.c_[y + person, y]
    >>> result = crossval(AlignedClassifier(CORAL()), X, y, person)
    >>> [each["name"] for each in result["domains"]], result["mean"]["score"]
    ([0, 1, 2], 1.0)
    """
    if not isinstance(model, AlignedModel):
        raise InputError(
            f"crossval takes an AlignedClassifier or an AlignedRegressor, not {model!r}. To score "
            "an aligner, pass it to one of those."
        )
    kernel = getattr(model.aligner, "kernel", None)
    if isinstance(kernel, str) and kernel == "precomputed":
        raise InputError("crossval cannot split a precomputed kernel. Pass rows and a kernel.")
    for name, value in {"y": y, "sample_domain": sample_domain}.items():
        if value is None:
            raise InputError(f"crossval needs {name}, with one entry for each row of X.")
    given = {"y": y, "sample_domain": sample_domain, "sample_weight": sample_weight}
    reading = DomainOptions(**options)
    with Scratch(reading.scratch) as space:
        with noting() as notes:
            cohort = Cohort.of(parse_arguments(X, None, given, reading, space, callable(kernel))[0])
        warn_once(notes)
        return validated(model, cohort, folds)


def validated(model: Any, cohort: Cohort, most_folds: int | str | None) -> CrossValidation:
    most = whole_number("folds", most_folds, least=2) or _MOST_FOLDS
    with cohort.prepared() as cohort:
        cohort.check(is_classifier(model))
        sizes, labelled = cohort.counts()
        codes, notes = _scorable(np.array(list(map(str, cohort.names)), object), sizes, labelled)
        folds = dealt(codes, sizes, most)
        found = outcomes(model, cohort, folds)
    domains = {
        code: {"name": cohort.names[code], "fold": number}
        | {"rows": int(sizes[code]), "labelled_rows": int(labelled[code]), **figures}
        for number, (fold, outcome) in enumerate(zip(folds, found, strict=True), 1)
        for code, figures in zip(fold.left_out.tolist(), outcome.domains, strict=True)
    }
    notes += (warned := _warnings(cohort, folds, found))
    for message in warned[:_MOST_WARNINGS]:
        warn(message)
    if len(warned) > _MOST_WARNINGS:
        warn(f'The folds gave {len(warned):,} warnings. The JSON has them all, as "warnings".')
    metric = "accuracy" if is_classifier(model) else "r2"
    return CrossValidation.of(metric, [domains[code] for code in sorted(domains)], notes)


def _scorable(names: Array, sizes: Array, labelled: Array) -> tuple[Array, list[str]]:
    """The codes of the domains that can be left out, and why the others cannot."""
    if len(names) < 2:
        raise InputError(
            f"All rows are of one domain, {listed(names)}, so none can be left out. "
            "Give rows of at least two people, batches or instruments."
        )
    if np.count_nonzero(labelled) < 2:
        raise InputError(
            f"Only {np.count_nonzero(labelled)} of the {len(names):,} domains has labels. Leaving "
            "one out takes at least two that have."
        )
    if not len(codes := np.flatnonzero((labelled > 0) & (sizes > 1))):
        raise InputError(
            "No domain with labels has more than one row. If these are the ids of rows, name each "
            "row's person, batch or instrument instead."
        )
    reasons = {
        "Not used, for want of labels": labelled == 0,
        "Learnt from but not left out, as one row is too few for a target": labelled * sizes == 1,
    }
    notes = [f"{why}: {listed(names[at])}." for why, at in reasons.items() if at.any()]
    for note in notes:
        warn(note)
    return codes, notes


def _warnings(cohort: Cohort, folds: Sequence[Fold], found: Sequence[Outcome]) -> list[str]:
    """Each once, with the domains whose folds gave it, unless all did."""
    givers = defaultdict(list)
    for fold, outcome in zip(folds, found, strict=True):
        for message in outcome.warnings:
            givers[message].append(fold.left_out)
    return [
        message if len(codes) == len(folds) else about(cohort, np.concatenate(codes), message)
        for message, codes in givers.items()
    ]
