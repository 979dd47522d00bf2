"""Gradient-boosted trees by LightGBM, trained on the workers from a bounded sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.alignment.core.repeats import RowKeys
from dkalign.alignment.core.samples import Sample, quotas
from dkalign.alignment.core.tasks import Classification
from dkalign.alignment.learners.lesson import FEWEST_ROWS, Coding, Learnt, Lesson
from dkalign.blocks.passes import run_on_merged
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.draws import row_uniforms
from dkalign.records import record

# Rows x columns x outputs in the sample, which bounds both its memory and the time to train.
_CELLS = 2**22
_ROWS = (4096, 100_000)
_FEW_ROWS = 150
_MAX_OUTPUTS = 50
# Beyond tables, columns x outputs above this cost much and add little to the kernel.
_MAX_ALIKE_COLUMNS = 256
_TREES, _ROUNDS = 450, (30, 150)
_SETTINGS = {
    "min_data_in_leaf": 10,
    "feature_fraction_bynode": 0.5,
    "lambda_l2": 2,
    "max_bin": 127,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


@record("boosted-trees")
class Trees:
    """LightGBM's own text, as bytes: one model for all classes, or one for each output."""

    texts: tuple[Array, ...]
    width: int

    @cached_property
    def _boosters(self) -> list[Any]:
        import lightgbm

        return [lightgbm.Booster(model_str=text.tobytes().decode()) for text in self.texts]

    def __call__(self, block: Block) -> Array:
        if not len(block):
            return np.empty((0, self.width))
        scores = np.column_stack(
            [each.predict(block, raw_score=True, num_threads=1) for each in self._boosters]
        )
        if scores.shape[1] < self.width:
            return scores * [-0.5, 0.5]
        return scores if len(self.texts) == self.width else scores - scores.mean(1, keepdims=True)


def trees(lesson: Lesson, effort: float = 1.0) -> Learnt | None:
    coding, rows = lesson.coding, lesson.sample.rows
    if sp.issparse(rows) or len(lesson.sample) < FEWEST_ROWS or coding.outputs > _MAX_OUTPUTS:
        return None
    size = rows.shape[1] * coding.outputs
    if not lesson.is_table and size > _MAX_ALIKE_COLUMNS:
        return None
    count = int(np.clip(_CELLS // size, *_ROWS))
    counts = coding.task.counts if isinstance(coding.task, Classification) else [len(lesson)]
    chances = quotas(np.array(counts), count) / np.maximum(counts, 1)
    if len(lesson) <= count:
        chances[:] = 1
    draw = partial(_drawn, coding, chances, lesson.seed)
    rounds = int(effort * np.clip(_TREES // coding.outputs, *_ROUNDS))
    if len(lesson.sample) <= _FEW_ROWS:  # Their trees have a few leaves, and soon fit them.
        rounds = min(rounds, 40)
    fit = _Fit(coding, lesson.keys, rounds, {**_SETTINGS, "seed": lesson.seed % 2**31})
    folds = lesson.fold_keys
    # A model that lacks only a few of the rows is as good as one of them all.
    whole = [] if len(lesson) > 20 * len(lesson.judged) else [np.empty(0, np.uint64)]
    jobs = [partial(fit, skipped) for skipped in [*folds, *whole]]
    models = run_on_merged("trees", lesson.reductions(draw, _concatenated), jobs)
    return Learnt(models[-1], lesson.held_out(models[: len(folds)]))


def _drawn(coding: Coding, chances: Array, seed: int, block: Sample) -> list[Sample]:
    chance = chances[coding.task.strata(block.y)]
    luck = row_uniforms(block.positions[0] if len(block) else 0, len(block), seed, "trees")
    kept = np.flatnonzero((luck < chance) & (coding.weights(block) > 0))
    return [replace(block, weights=block.weights / chance)[kept]]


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
        kept = np.flatnonzero(~np.isin(self.keys(sample), skipped))
        sample = sample[kept] if len(kept) else sample
        if not coding.has_classes:
            texts = [self._text(sample, y, objective="l2") for y in coding(sample.y).T]
        elif coding.width == 2:
            texts = [self._text(sample, sample.y, objective="binary")]
        else:
            texts = [self._text(sample, sample.y, objective="multiclass", num_class=coding.width)]
        return Trees(tuple(texts), coding.width)

    def _text(self, sample: Sample, y: Array, **objective: Any) -> Array:
        import lightgbm

        settings = {**self.settings, **objective, "learning_rate": min(12 / self.rounds, 0.15)}
        weights = self.coding.weights(sample)
        data = lightgbm.Dataset(sample.rows, y, weight=weights / weights.mean())
        text = lightgbm.train(settings, data, self.rounds).model_to_string()
        return np.frombuffer(text.encode(), np.uint8)
