"""Gradient-boosted trees by LightGBM, trained on the workers from a bounded sample."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.engine import side_by_side
from dkalign.blocks.passes import run_on_merged
from dkalign.core.blends import Composed, blend
from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.core.repeats import RowKeys
from dkalign.core.samples import Sample
from dkalign.learners.coding import Coding
from dkalign.learners.ensemble import LEAST_GAIN, held_out_error, is_linear, may_lead
from dkalign.learners.forest import LEAVES, Grove, Splits
from dkalign.learners.training_set import FEWEST_ROWS, Learnt, TrainingSet
from dkalign.linalg.arrays import Array, Block
from dkalign.records import record

# Rows x columns x outputs in the sample, which bounds both its memory and the time to train.
_CELLS = 2**22
_ROWS = (4096, 100_000)
_READ_PER_DRAWN = 16  # Below this, the pass costs less than a trial on the sample does.
_FEW_ROWS = 150
_MAX_OUTPUTS = 50
# Beyond tables, columns x outputs above this cost much and add little to the kernel.
_MAX_ALIKE_COLUMNS = 256
_TREES, _ROUNDS = 450, (30, 150)
_FIRST_SHARES = (0.25, 0.5, 0.75)
_SETTINGS = {
    "num_leaves": LEAVES,
    "min_data_in_leaf": 10,
    "feature_fraction_bynode": 0.5,
    "lambda_l2": 2,
    "max_bin": 127,
    "deterministic": True,
    "force_row_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


@record("boosted-trees")
class Trees:
    """LightGBM's own text, as bytes: one model for all classes, or one for each output."""

    texts: tuple[Array, ...]
    width: int

    @cached_property
    def _groves(self) -> list[list[Grove]]:
        return [Grove.of(Splits.read(text.tobytes())) for text in self.texts]

    def first(self, share: float) -> Trees:
        """Only that share of the rounds."""
        import lightgbm

        boosters = (lightgbm.Booster(model_str=text.tobytes().decode()) for text in self.texts)
        texts = (e.model_to_string(math.ceil(share * e.current_iteration())) for e in boosters)
        return Trees(tuple(map(_as_bytes, texts)), self.width)

    def __call__(self, block: Block) -> Array:
        scores = np.column_stack([sum(grove(block) for grove in own) for own in self._groves])
        if scores.shape[1] < self.width:
            return scores * [-0.5, 0.5]
        return scores if len(self.texts) == self.width else scores - scores.mean(1, keepdims=True)


def trees(dataset: TrainingSet, effort: float = 1.0) -> Learnt | None:
    coding, rows = dataset.coding, dataset.sample.rows
    if sp.issparse(rows) or len(dataset.sample) < FEWEST_ROWS or coding.outputs > _MAX_OUTPUTS:
        return None
    size = rows.shape[1] * coding.outputs
    if not dataset.is_table and size > _MAX_ALIKE_COLUMNS:
        return None
    rounds = int(effort * np.clip(_TREES // coding.outputs, *_ROUNDS))
    if len(dataset.sample) <= _FEW_ROWS:  # Their trees have a few leaves, and soon fit them.
        rounds = min(rounds, 40)
    fit = _Fit(coding, dataset.keys, rounds, {"seed": dataset.seed % 2**31})
    count = int(np.clip(_CELLS // size, *_ROWS))
    is_costly = count > 3 * len(dataset.sample) and len(dataset) > _READ_PER_DRAWN * count
    if dataset.is_large and is_costly and (tried := _if_enough(dataset, fit)):
        return _shortened(dataset, tried)
    folds = dataset.fold_keys
    whole = [] if dataset.can_spare_validation else [np.empty(0, np.uint64)]
    jobs = [partial(fit, skipped) for skipped in [*folds, *whole]]
    drawn = dataset.thinned(count, "trees").reductions(partial(_weighty, coding), _concatenated)
    models = run_on_merged("trees", drawn, jobs)
    learnt = Learnt(models[-1], dataset.held_out(models[: len(folds)]))
    return _shortened(dataset, learnt) if dataset.is_large and not whole else learnt


def _shortened(dataset: TrainingSet, learnt: Learnt) -> Learnt:
    """Of trees that saw no validation row. Later ones that hardly help only slow predictions."""
    assert isinstance(learnt.model, Trees)
    error = held_out_error(dataset, learnt.held_out)
    for share in _FIRST_SHARES:
        first = learnt.model.first(share)
        scores = dataset.held_out([first])
        if error > held_out_error(dataset, scores) * (1 - LEAST_GAIN * (1 - share)):
            return Learnt(first, scores)
    return learnt


def continued(learnt: Mapping[str, Learnt], rows: Array) -> dict[str, Learnt]:
    """Trees are flat beyond the source's `rows`. These go on with the linear model's slope."""
    line = next((each.model for each in learnt.values() if is_linear(each.model)), None)
    if line is None:
        return dict(learnt)
    inside = ColumnMap(np.zeros(rows.shape[1]), 1.0, rows.min(axis=0), rows.max(axis=0))
    beyond = [(line, 1.0), (Composed(inside, line), -1.0)]
    return {
        name: replace(each, model=blend([(each.model, 1.0), *beyond]))
        if isinstance(each.model, Trees)
        else each
        for name, each in learnt.items()
    }


def _if_enough(dataset: TrainingSet, fit: _Fit) -> Learnt | None:
    """The sample's trees, unless more rows may put them ahead of the learners before them.

    All further rows are taken to gain as much as the last three quarters of the sample did.
    """
    (sample,) = _weighty(dataset.coding, dataset.sample)
    samples = [[sample.thinned(len(sample) // 4, dataset.seed, "trees")], [sample]]
    models = side_by_side(partial(fit, dataset.fold_keys[0]), samples)
    few, whole = (Learnt(model, dataset.held_out([model])) for model in models)
    before, now = (held_out_error(dataset, each.held_out) for each in (few, whole))
    return None if may_lead(dataset, now, 2 * now - before) else whole


def _weighty(coding: Coding, block: Sample) -> list[Sample]:
    return [block[np.flatnonzero(coding.weights(block) > 0)]]


def _concatenated(first: list[Sample], second: list[Sample]) -> list[Sample]:
    return [Sample.pooled([*first, *second])]


@dataclass(frozen=True)
class _Fit:
    coding: Coding
    keys: RowKeys
    rounds: int
    settings: dict[str, Any]

    def __call__(self, skipped: Array, parts: Sequence[Sample]) -> Trees:
        sample, coding = self.keys.merged(Sample.pooled(parts)), self.coding
        kept = np.flatnonzero(~np.isin(self.keys.held_together(sample), skipped))
        sample = sample[kept] if len(kept) else sample
        if not coding.has_classes:
            texts = [self._text(sample, y, objective="l2") for y in coding(sample.y).T]
        elif coding.width == 2:
            texts = [self._text(sample, sample.y, objective="binary")]
        else:
            texts = [self._text(sample, sample.y, objective="multiclass", num_class=coding.width)]
        return Trees(tuple(texts), coding.width)

    def _text(self, sample: Sample, y: Array, **objective: Any) -> Array:
        settings = {**self.settings, **objective, "learning_rate": min(12 / self.rounds, 0.15)}
        weights = self.coding.weights(sample)
        return boosted(sample.rows, y, weights / weights.mean(), self.rounds, settings)


def boosted(
    rows: Array, y: Array, weights: Array | None, rounds: int, settings: Mapping[str, Any]
) -> Array:
    """One of the `texts` of `Trees`."""
    import lightgbm

    data = lightgbm.Dataset(rows, y, weight=weights)
    return _as_bytes(lightgbm.train({**_SETTINGS, **settings}, data, rounds).model_to_string())


def _as_bytes(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8)
