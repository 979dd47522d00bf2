"""Whether a large corpus is worth its word pairs and character grams, by a trial on a sample.

Pairs double a document's entries, grams make them 13 times as many, and every pass pays for each.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.engine import side_by_side
from dkalign.data.features.batch_features import tally_of
from dkalign.data.features.categories import key_of
from dkalign.data.features.roles import Columns
from dkalign.data.features.terms import WIDTHS, documents_with_terms, term_weights, weigh_terms
from dkalign.errors import InputError
from dkalign.formats.batches import Cells, Request, runs
from dkalign.formats.column_names import name_key
from dkalign.formats.numbers import CellError
from dkalign.formats.opening import Tables
from dkalign.learners.wide_ridge import solve_by_passes
from dkalign.linalg.arrays import (
    Array,
    Block,
    ColumnPicker,
    occupied_columns,
    stack,
    thin_product,
    with_width,
)
from dkalign.linalg.draws import draw_indices, generator
from dkalign.linalg.scores import calibration, probabilities

LARGE_BYTES = 2**23
"""A smaller source keeps every kind of term, for that costs little."""
_PLACES = 8  # Where a file is sampled, since it may be sorted.
_READ_BYTES, _SAMPLE_BYTES = 2**26, 3 * 2**20
_FEWEST_ROWS, _MOST_ROWS = 600, 12_000
_MOST_CLASSES = 8
_STEPS = 6
_FEWER = 4  # The smaller of the two trials has so many times fewer rows.
_WORTH = {"pairs": 0.002, "grams": 0.01}  # Shares of the labels' variance.


def with_useful_terms(tables: Tables, columns: Columns, regression: bool) -> Columns:
    """Where a sample cannot tell, they all stay."""
    if tables.size < LARGE_BYTES or not (columns.text and columns.terms and columns.label):
        return columns
    if columns.pictures:
        return columns
    try:
        counts, labels, share = _sample(tables, columns, regression)
    except (CellError, InputError):  # The whole pass will meet it too, and can say where it is.
        return columns
    if len(labels) < _FEWEST_ROWS or not np.ptp(labels):
        return columns
    gains = expected_gains(counts, labels, regression, 1 / share)
    if gains["grams"] > _WORTH["grams"]:
        return columns
    is_alone = not (columns.encoder or columns.tabular.features)
    return replace(columns, terms=gains["pairs"] > _WORTH["pairs"] or not is_alone, grams=False)


def expected_gains(
    counts: sp.csr_array, labels: Array, regression: bool, growth: float
) -> dict[str, float]:
    """By how much pairs, and then grams, would lower the error with `growth` times the rows.

    A gain is taken to go on shrinking as it does from a few of these rows to them all, and at
    least as the error itself does.
    """
    order = generator(0, "terms").permutation(len(labels))
    counts, y = counts[order], _coded(labels[order], regression)
    widths = [*WIDTHS.values()]
    errors = np.array(side_by_side(lambda n: _errors(with_width(n, counts), y, regression), widths))
    without = np.minimum.accumulate(errors)[:-1]
    few, every = (without - errors[1:]).T
    ratio = np.minimum(_shrinking(few, every), _shrinking(*without.T))
    gains = every * ratio ** (np.log(max(growth, 1)) / np.log(_FEWER))
    return dict(zip(_WORTH, gains.tolist(), strict=True))


def _shrinking(before: Array, after: Array) -> Array:
    return np.divide(after, before, out=np.ones(len(after)), where=(before > after) & (after > 0))


def _errors(counts: sp.csr_array, y: Array, regression: bool) -> list[float]:
    """Of ridge regression on a few of the later rows and on them all, judged by the first third."""
    rows = weigh_terms(term_weights(documents_with_terms(counts), len(y)), counts)
    rows = ColumnPicker(occupied_columns(rows), rows.shape[1])(rows)
    first, errors = len(y) // 3, []
    validation, truth = rows[:first], y[:first]
    for last in (first + 2 * first // _FEWER, len(y)):
        scores = thin_product(validation, _ridge(rows[first:last], y[first:last]))
        if regression:
            design = np.c_[scores, np.ones(first)]
            guesses = design @ np.linalg.lstsq(design, truth)[0]
        else:
            factor, offset = calibration(scores, truth, np.ones(first))
            guesses = probabilities(scores * factor + offset)
        errors.append(float(np.square(guesses - truth).mean() / y.var(axis=0).mean()))
    return errors


def _ridge(rows: sp.csr_array, y: Array) -> Array:
    def weights(dual: Array) -> Array:
        return thin_product(rows.T, (dual - dual.mean(axis=0)).astype(rows.dtype))

    def product(dual: Array) -> Array:
        scores = thin_product(rows, weights(dual))
        return np.asarray(scores - scores.mean(axis=0))

    return weights(solve_by_passes(product, y - y.mean(axis=0), np.ones(1), np.ones(1), _STEPS))


def _coded(labels: Array, regression: bool) -> Array:
    """Outputs as their ranks, which no wild one sways. Rare classes are pooled."""
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if regression:
        return np.asarray((np.cumsum(counts) - counts / 2)[codes, None] / len(labels))
    ranks = np.argsort(-counts, kind="stable").argsort()
    return np.eye(min(len(counts), _MOST_CLASSES))[np.minimum(ranks, _MOST_CLASSES - 1)[codes]]


def _sample(tables: Tables, columns: Columns, regression: bool) -> tuple[Block, Array, float]:
    """Some rows' counts and labels, and the share of the input that they stand for."""
    read = Columns(
        text=columns.text, label=columns.label, unlabelled=columns.unlabelled, terms=True
    )
    request = Request(frozenset(map(name_key, (*read.text, str(read.label)))))
    stretches = list(runs(tables.pieces, attrgetter("size"), tables.space.piece_bytes))
    places = draw_indices(len(stretches), _PLACES, 0, "terms")
    rows, labels, size = [], [], 0
    for at in places:
        every = (cells for piece in stretches[at] for cells in piece.read(request))
        for cells in _thinned(every, 1 / len(places)):
            tally = tally_of(cells, read, regression)
            (part,), gaps = tally.parts, list(map(key_of, tally.gaps))
            given = np.flatnonzero(~(np.isnan(part["labels"]) | np.isin(part["labels"], gaps)))
            rows.append(part["matrix"][given])
            labels.append(part["labels"][given])
            size += cells.table.nbytes
    return stack(rows), np.concatenate(labels), size / tables.size


def _thinned(batches: Iterator[Cells], share: float) -> Iterator[Cells]:
    """This `share` of the sample, from the first of the batches."""
    first = next(runs(batches, lambda cells: cells.table.nbytes, share * _READ_BYTES))
    size, count = sum(c.table.nbytes for c in first), sum(len(c.table) for c in first)
    kept = share * min(_SAMPLE_BYTES / max(size, 1), _MOST_ROWS / max(count, 1))
    for cells in first:
        chosen = draw_indices(len(cells.table), math.ceil(kept * len(cells.table)), 0, "terms")
        yield cells._replace(table=cells.table.take(chosen))
