"""The featurizers of documents and of pictures."""

from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.rows import Rows
from dkalign.data.features import dates
from dkalign.data.features.extracted import Extracted
from dkalign.data.features.featurizers import Featurizer, mismatch
from dkalign.data.features.roles import Columns
from dkalign.data.features.tables import TableFeaturizer, fit_table, tamed_sample
from dkalign.data.features.terms import (
    WIDTHS,
    count_ascii_terms,
    count_terms,
    inverse_frequencies,
    term_weights,
    tf_idf,
    weigh_terms,
)
from dkalign.data.features.words import HASHED_COLUMNS
from dkalign.data.frames import is_text
from dkalign.data.selection import zipped
from dkalign.errors import InputError, warn
from dkalign.formats.column_names import listed
from dkalign.formats.numbers import to_text
from dkalign.formats.tables.frames import strings
from dkalign.linalg.arrays import Array, Block, with_width
from dkalign.records import record
from dkalign.storage.row_sources import RowData, mapped

_EMBEDDING_WORDS = 2
_MOST_DEVIATIONS, _TAIL = 3.0, 0.003


@record("io.text-encoding")
class WordFeaturizer(Featurizer):
    """Hashed counts of single words times `idf`, in rows of length one."""

    columns: Columns
    idf: Array
    moved_words: tuple[str, ...] = ()

    def encode(self, found: Extracted, source: bool | Array = False) -> RowData:
        counts = _counts(found, HASHED_COLUMNS)
        return mapped(counts, partial(tf_idf, self.idf), dtype=np.float32)

    def shortcut(self, rows: Any, source: bool | Array = False) -> Block | None:
        is_plain = isinstance(rows, list) and is_text(rows)
        return tf_idf(self.idf, _counted(rows, HASHED_COLUMNS)) if is_plain else None

    def _described(self) -> dict[str, Any]:
        return _text_summary(self.columns)


@record("io.scaled-columns")
class ScaledColumns:
    """A table's features as (x - centre) / spread, clipped, times `factors`.

    A `tail` of the logarithm of what was clipped keeps far values in their order, for trees.
    """

    table: TableFeaturizer
    centres: Array
    spreads: Array
    factors: Array
    tail: float = 0.0

    def __call__(self, block: Array) -> sp.csr_array:
        whole = (block - self.centres) / self.spreads
        scores = np.clip(whole, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        scores += self.tail * np.sign(whole) * np.log1p(np.abs(whole - scores))
        return sp.csr_array((scores * self.factors).astype(np.float32))


@record("io.document-encoding")
class DocumentFeaturizer(Featurizer):
    """One sparse row: weighted terms; then the embedding, if any; then other columns, if any."""

    columns: Columns
    weights: Array
    embedding_width: int = 0
    beside: ScaledColumns | None = None
    words_weight: float = 1.0
    embedding_weight: float = 1.0
    moved_words: tuple[str, ...] = ()

    def encode(self, found: Extracted, source: bool | Array = False) -> RowData:
        counts = _counts(found, len(self.weights))
        found.require(self.columns.encoder)
        terms = mapped(counts, partial(weigh_terms, self.weights), dtype=np.float32)
        sides = self._sides(found)
        if not sides:
            return terms
        width = self.dense_columns.stop
        if not len(found):
            return sp.csr_array((0, width), dtype=np.float32)
        rows = zipped(partial(_joined, self.words_weight), [terms, *sides], tail=(width,))
        added = 8 * (width - len(self.weights))
        return rows.weighing(rows.row_bytes + added) if isinstance(rows, Rows) else rows

    def shortcut(self, rows: Any, source: bool | Array = False) -> Block | None:
        if isinstance(rows, list) and is_text(rows) and not (self.embedding_width or self.beside):
            return weigh_terms(self.weights, _counted(rows, len(self.weights)))
        return None

    def unshared_categories(self, found: Extracted) -> set[str]:
        if self.beside is None or found.table is None:
            return set()
        return self.beside.table.unshared_categories(found.table)

    @property
    def dense_columns(self) -> range:
        first = len(self.weights)
        return range(
            first, first + self.embedding_width + (len(self.beside.factors) if self.beside else 0)
        )

    @property
    def feature_names(self) -> None:
        return None

    def _described(self) -> dict[str, Any]:
        text = _text_summary(self.columns)
        table = self.beside.table._described() if self.beside else {}
        return table | text | _encoder_summary(self.columns, self.embedding_width)

    def _sides(self, found: Extracted) -> list[RowData]:
        sides = []
        if self.embedding_width:
            sides.append(mapped(found.embeddings, partial(np.multiply, self.embedding_weight)))
        if self.beside:
            if found.table is None:
                lacking = listed(self.beside.table.columns.features)
                raise InputError(f"{found.name} was converted without {lacking}. Convert it again.")
            table = self.beside.table.encode(found.table)
            sides.append(mapped(table, self.beside, dtype=np.float32, kind="sparse"))
        return sides


@record("io.picture-encoding")
class PictureFeaturizer(Featurizer):
    """Each picture's embedding, of length one."""

    columns: Columns
    width: int

    def encode(self, found: Extracted, source: bool | Array = False) -> RowData:
        if found.kind != "pictures":
            raise mismatch(found, "pictures")
        found.require(self.columns.encoder)
        return found.values if len(found) else np.empty((0, self.width), np.float32)

    def _described(self) -> dict[str, Any]:
        return {"kind": "pictures"} | _encoder_summary(self.columns, self.width)


def fit_corpus(source: Extracted, target: Extracted | None) -> Featurizer:
    if source.kind == "pictures":
        return PictureFeaturizer(source.columns, source.width)
    if target is not None and target.kind != "text":
        raise mismatch(target, "text")
    sides, columns = [source] if target is None else [source, target], source.columns
    count, is_alone = sum(map(len, sides)), columns.encoder is None and source.table is None
    if is_alone and not all(side.columns.terms for side in sides):
        for side in (side for side in sides if side.columns.terms != sides[-1].columns.terms):
            name = (sides[-1] if side.columns.terms else side).name
            warn(f"{name} holds single words only, so the model has no pairs or grams.")
        frequencies = reduce(add, (side.totals[:HASHED_COLUMNS] for side in sides))
        return WordFeaturizer(
            replace(columns, terms=False), inverse_frequencies(frequencies, count)
        )
    wide = (side.totals[: source.width] for side in sides if side.width >= source.width)
    return DocumentFeaturizer(
        columns,
        term_weights(reduce(add, wide), count),
        0 if source.embeddings is None else source.embeddings.shape[1],
        None if source.table is None else _scaled_columns(source.table, sides[-1].table),
        embedding_weight=_embedding_weight(source, sides[-1]),
    )


def _embedding_weight(source: Extracted, target: Extracted) -> float:
    """An embedding counts as a few of the words that a document shares with the other domain.

    A long text says more than its embedding holds, and one in another language says nothing.
    """
    rates = [each.totals[:HASHED_COLUMNS] / max(len(each), 1) for each in (source, target)]
    shared = max(np.minimum(*rates).sum(), _EMBEDDING_WORDS)
    return float(np.sqrt(_EMBEDDING_WORDS / shared))


def _scaled_columns(source: Extracted, target: Extracted | None) -> ScaledColumns:
    """Each number, date and category adds about as much to a row's length as any other."""
    table, columns = fit_table(source, target), source.columns
    width, count = len(table.feature_names), len(columns.numeric)
    centres, spreads, factors = np.zeros(width), np.ones(width), np.ones(width)
    centres[:count] = table.source_means[:count]
    sample = tamed_sample(source)[:, :count] - centres[:count]
    deviations = np.sqrt(np.nansum(sample**2, 0) / np.maximum(np.sum(~np.isnan(sample), 0), 1))
    # A column that is constant in nearly all of the source says only whether a cell differs.
    spreads[:count] = np.maximum(deviations, 1e-6 * np.abs(centres[:count]) + 1e-30)
    factors[count : len(columns.numbers)] = np.sqrt(2 / len(dates.PARTS))
    factors /= np.sqrt(len(columns.features))
    return ScaledColumns(table, centres, spreads, factors, _TAIL)


def _joined(weight: float, terms: Block, *sides: Block) -> Block:
    return sp.hstack([terms * weight, *map(sp.csr_array, sides)], "csr", np.float32)


def _counts(found: Extracted, width: int) -> RowData:
    """A converted store may hold more kinds of term than a model uses. Those come last."""
    if found.kind != "text":
        raise mismatch(found, "text")
    if found.width < width:
        raise InputError(
            f"{found.name} holds single words only, but the model needs more kinds of term. "
            "Convert it again from the original file, or give that."
        )
    return mapped(found.values, partial(with_width, width), tail=(width,))


def _counted(documents: list[Any], width: int) -> sp.csr_array:
    """The short ways, for a server predicts one document at a time."""
    match documents:
        case [str(document)] if document.isascii():
            return count_ascii_terms(document, width)
    return count_terms(to_text(strings(documents, "X")), width)


def _text_summary(columns: Columns) -> dict[str, Any]:
    finest = columns.finest_terms
    terms = list(WIDTHS)[: list(WIDTHS).index(finest) + 1]
    return {
        "kind": "text",
        "text": list(columns.text),
        "terms": terms,
        "hashed_columns": WIDTHS[finest],
    }


def _encoder_summary(columns: Columns, width: int) -> dict[str, Any]:
    if (encoder := columns.encoder) is None:
        return {}
    return {"encoder": encoder.name, "encoder_checksum": encoder.checksum, "embedding_width": width}
