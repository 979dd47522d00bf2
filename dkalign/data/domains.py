"""What a fit takes: a source and a target as features, and the steps that made those."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow.compute as pc

from dkalign.data.dataset import Dataset
from dkalign.data.features.arranging import shared
from dkalign.data.features.corpora import fit_corpus
from dkalign.data.features.extracted import Extracted
from dkalign.data.features.featurizers import Featurizer, fit_array
from dkalign.data.features.tables import fit_table
from dkalign.data.features.words import words_of
from dkalign.data.matching.panel import ColumnNames
from dkalign.data.windows.featurizer import WindowFeaturizer
from dkalign.errors import noting, printable, warn
from dkalign.formats.column_names import Header
from dkalign.formats.numbers import to_text
from dkalign.formats.opening import Tables
from dkalign.linalg.arrays import Array
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS
from dkalign.storage.row_sources import RowData

Estimator = TypeVar("Estimator")
_DOCUMENTS, _CHARACTERS = 2000, 4000  # Of each input, for its vocabulary.


@dataclass(frozen=True)
class Domains:
    """What `read_domains` gives: the arguments of any estimator's `fit`.

    Attributes
    ----------
    X, Xt : features of shape (n_source, n_features) and (n_target, n_features).
        `Xt` is None for one input whose rows all have labels. Windows are still windows here.
    y, yt, sample_weight : one for each row of `X`, `Xt` and `X`; None if there are none.
    sample_domain, target_domain : the name of each row's domain, for `X` and `Xt`, as text. None
        for an input that has no column `by`.
    pairs : of shape (n_pairs, 2), a row of `X` and a row of `Xt` that are one sample; or None.
        Such a row of `X` may have None or NaN in `y`.
    encoding : the steps that made the features.
    notes : what reading did to the inputs, such as the gaps that it filled.
    """

    source: Dataset
    target: Dataset | None
    encoding: Featurizer
    pairs: Array | None = None
    vocabulary: tuple[str, ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = ()

    def fit(self, estimator: Estimator) -> Estimator:
        """Fit and return `estimator`, which then also takes data frames, records and raw text."""
        fitted: Any = estimator
        fitted._fit_read(self)
        return estimator

    def noted(self, notes: Sequence[str]) -> Domains:
        steps: Any = self.encoding
        saved = tuple(printable(getattr(note, "discreet", note)) for note in notes)
        steps = replace(steps, columns=replace(steps.columns, notes=saved))
        return replace(self, encoding=steps, notes=tuple(map(printable, notes)))

    @property
    def sides(self) -> list[Dataset]:
        return [self.source] if self.target is None else [self.source, self.target]

    @property
    def X(self) -> RowData:
        return self.source.X

    @property
    def y(self) -> RowData | None:
        return self.source.labels

    @property
    def sample_weight(self) -> RowData | None:
        return self.source.weights

    @property
    def sample_domain(self) -> RowData | None:
        return self.source.sample_domain

    @property
    def Xt(self) -> RowData | None:
        return None if self.target is None else self.target.X

    @property
    def yt(self) -> RowData | None:
        return None if self.target is None else self.target.labels

    @property
    def target_domain(self) -> RowData | None:
        return None if self.target is None else self.target.sample_domain


def featurized(
    source: Extracted, target: Extracted | None, pairs: Array | None, inputs: Iterable[Any]
) -> Domains:
    """Fit the featurizer, and apply it to both sides."""
    steps = featurizer_of(source, target)
    ours = steps.dataset(source, "source", source=True)
    theirs = None if target is None else steps.dataset(target, "target")
    if steps.panel.genes:
        panel, zeros = steps.panel.with_donors([e.X for e in (ours, theirs) if e is not None])
        if len(zeros):
            measured = np.delete(np.array(panel.names, object), zeros).tolist()
            warn(f"Left out {len(zeros):,} genes for which one input has only zeros.")
            with noting():
                source = shared(source, ColumnNames(measured, "what was measured", genes=True))
            return featurized(source, target, pairs, inputs)
        steps = replace(steps, shared=panel)  # type: ignore[type-var]
    has_words = source.kind == "text" and target is not None
    words = _vocabulary(inputs, source.columns.text) if has_words else ()
    return Domains(ours, theirs, steps, pairs, words)


def featurizer_of(source: Extracted, target: Extracted | None) -> Featurizer:
    if source.has_windows:
        return WindowFeaturizer(source.columns, source.values.shape[1:])
    if source.kind in ("text", "pictures"):
        return fit_corpus(source, target)
    return fit_table(source, target) if source.kind == "table" else fit_array(source, target)


def _vocabulary(inputs: Iterable[Any], names: Sequence[str]) -> tuple[str, ...]:
    """Words that a model may name, commonest first. A rare one could give its document away."""
    documents: Counter[str] = Counter()
    for tables in (each for each in inputs if isinstance(each, Tables)):
        table = tables.sample.table
        table, header = table[:: len(table) // _DOCUMENTS + 1], Header(table.column_names, "")
        for at in (at for at in map(header.find, names) if at is not None):
            texts = pc.utf8_slice_codeunits(to_text(table[at]), 0, _CHARACTERS).to_pylist()
            tokens = Counter(token for text in texts for token in dict.fromkeys(text.split()))
            for token, count in tokens.items():
                documents.update(dict.fromkeys(words_of(token), count))
    return tuple(word for word, count in documents.most_common() if count >= FEWEST_MEMBERS)
