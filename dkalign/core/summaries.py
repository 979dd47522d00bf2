"""What a saved model holds in place of rows: means of neighbours, and how rows scatter about them.

From those, it draws made-up rows for whatever needs a sample, such as `adapt` and the report.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from dkalign.core.geometry.axes import principal_axes
from dkalign.core.geometry.column_maps import is_wide_sparse
from dkalign.core.projection import Projection
from dkalign.core.repeats import RowKeys, row_hashes
from dkalign.core.samples import Sample
from dkalign.linalg.arrays import Array, Block, spans, stack
from dkalign.linalg.draws import generator
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS, group_means, neighbourhoods
from dkalign.records import record

_MOST_LEVELS = 8
_SCATTER_AXES, _TOPICS = 24, 64
_AXES_ROWS = 2048
_STRIP_ROWS = 256
_FILLED = 0.9
_QUANTILES, _TABLE_COLUMNS = 100, 48


def distinct_groups(rows: Block, most: int, seed: int, strata: Array | None = None) -> Array:
    """Each row's neighbourhood, or -1. Copies join none, or a mean of five could be one row.

    Among a few categories, though, rows that are alike are those of different people.
    """
    first = np.sort(np.unique(row_hashes(rows), return_index=True)[1])
    groups = np.full(rows.shape[0], -1)
    if 4 * len(first) < len(groups) and not RowKeys.between(rows, rows).copies:
        first = np.arange(len(groups))
    distinct = rows if len(first) == len(groups) else rows[first]
    groups[first] = neighbourhoods(distinct, most, seed, None if strata is None else strata[first])
    return groups


def landmarks_of(rows: Block, count: int, seed: int, strata: Array | None = None) -> Block:
    """At most `count` points that span about what the rows do, and are none of them."""
    groups = distinct_groups(rows, count, seed, strata)
    if groups.max() < 0:
        return group_means(rows, 0 * groups)
    if not is_wide_sparse(rows):
        return group_means(rows, groups)
    topics, means = Topics.of(rows, groups, seed)
    each = -(-min(count, len(groups)) // len(means))
    return topics.drawn(np.tile(means, (each, 1))[:count], generator(seed, "landmarks"))


@record("scatter")
class Scatter:
    """Of dense rows about their means: along some `axes`, and in each column beside those.

    Columns with a few `levels`, such as flags, keep to them. The others keep within `ends`.
    """

    axes: Array
    deviations: Array
    levels: dict[int, Array]
    ends: Array
    sparse: bool

    @classmethod
    def of(cls, block: Block, groups: Array, seed: int) -> tuple[Scatter, Array]:
        rows = block.toarray() if sp.issparse(block) else block
        means, members = group_means(rows, groups), np.flatnonzero(groups >= 0)[:_AXES_ROWS]
        gaps = rows[members] - means[groups[members]]
        count = min(_SCATTER_AXES, len(members) // FEWEST_MEMBERS)
        found = principal_axes([gaps], count, seed)
        axes = np.zeros((found.width, rows.shape[1]))
        axes[:, _columns_of(found)] = found.weights.T * found(gaps).std(axis=0)[:, None]
        rest = np.maximum(gaps.var(axis=0, dtype=np.float64) - np.square(axes).sum(axis=0), 0)

        ordered = np.sort(rows.T, axis=1)
        distinct = np.count_nonzero(np.diff(ordered, axis=1), axis=1) + 1
        graded = np.flatnonzero(distinct <= np.clip(len(rows) // 4, 2, _MOST_LEVELS))
        levels = {at: np.unique(ordered[at]) for at in graded.tolist()}
        outermost = ordered[:, :FEWEST_MEMBERS], ordered[:, -FEWEST_MEMBERS:]
        ends = np.mean(outermost, axis=2)  # An extreme is one row's own.
        return cls(axes.astype(rows.dtype), np.sqrt(rest), levels, ends, sp.issparse(block)), means

    def drawn(self, means: Array, random: np.random.Generator) -> Block:
        rows = means + random.standard_normal((len(means), len(self.axes))) @ self.axes
        rows = (rows + random.standard_normal(means.shape) * self.deviations).clip(*self.ends)
        for at, levels in self.levels.items():
            rank = np.interp(means[:, at], levels, np.arange(len(levels)))
            rows[:, at] = levels[(rank + random.random(len(means))).astype(np.intp)]
        rows = rows.astype(means.dtype)
        return sp.csr_array(rows) if self.sparse else rows


@record("topics")
class Topics:
    """Wide sparse rows along their leading `axes`. A mean of documents would give their words away.

    `usual` is each common column's mean, and `values` its mean where a row has it at all, or
    zero if most rows do.
    """

    axes: Projection
    usual: Array
    values: Array

    @classmethod
    def of(cls, rows: Block, groups: Array, seed: int) -> tuple[Topics, Array]:
        count = int(np.clip(rows.shape[0] // (2 * FEWEST_MEMBERS), 1, _TOPICS))
        axes = principal_axes([rows[:: rows.shape[0] // _AXES_ROWS + 1]], count, seed)
        common = rows[:, _columns_of(axes)]
        users = np.bincount(common.indices, minlength=common.shape[1])
        values = common.sum(axis=0) / np.maximum(users, 1) * (users < _FILLED * rows.shape[0])
        return cls(axes, common.mean(axis=0), values), group_means(axes(rows), groups)

    def drawn(self, means: Array, random: np.random.Generator) -> Block:
        parts, columns = [], _columns_of(self.axes)
        for span in spans(len(means), _STRIP_ROWS):
            expected = means[span] @ self.axes.weights.T + self.usual
            chances = expected / np.where(self.values, self.values, np.inf)
            is_drawn = random.random(chances.shape, np.float32) < chances
            row, at = np.nonzero(is_drawn | (self.values == 0))
            is_whole = (chances[row, at] > 1) | (self.values[at] == 0)
            values = np.where(is_whole, expected[row, at], self.values[at])
            shape = len(chances), self.axes.basis.n_columns  # type: ignore[union-attr]
            parts.append(sp.csr_array((values, (row, columns[at])), shape, means.dtype))
        return stack(parts)


@record("summary")
class Summary:
    """Groups of so many `members`, whose `means` have their total weights, labels and domains.

    A table has `quantiles`: its columns of over two values, and those of each on its own.
    """

    means: Sample
    members: Array
    spread: Scatter | Topics
    quantiles: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, sample: Sample, seed: int) -> Summary | None:
        """None for too few rows. A group keeps to one class, and if it can to one domain."""
        has_classes = sample.labels is not None and sample.labels.ndim == 1
        classes = sample.y.astype(np.int64) if has_classes else np.zeros(len(sample), np.int64)
        cells = np.unique(classes << 32 | sample.codes, return_inverse=True)[1]
        strata = np.where(np.bincount(cells)[cells] < FEWEST_MEMBERS, -1 - classes, cells)
        groups = distinct_groups(sample.rows, len(sample), seed, strata)
        if has_classes:  # Those of too few rows have been pooled with others.
            groups = _only_pure(groups, classes)
        if groups.max() < 0:
            return None
        spread, rows = (Topics if is_wide_sparse(sample.rows) else Scatter).of(
            sample.rows, groups, seed
        )
        kept = np.flatnonzero(groups >= 0)
        members = np.bincount(groups[kept])
        first = kept[np.unique(groups[kept], return_index=True)[1]]
        weights = np.bincount(groups[kept], sample.weights[kept])
        weights *= sample.weights.sum() / weights.sum()
        labels = sample.labels
        if labels is not None:
            labels = labels[first] if has_classes else group_means(labels, groups)
        means = Sample(rows, weights, np.arange(len(first)), labels, sample.codes[first])
        return cls(means, members, spread, _quantiles(sample, seed))

    def __len__(self) -> int:
        return int(self.members.sum())

    @cached_property
    def sample(self) -> Sample:
        """As many made-up rows as there were real ones."""
        random = generator(0, "made-up rows")
        group = random.permutation(np.repeat(np.arange(len(self.members)), self.members))
        means = self.means[group]
        rows = self.spread.drawn(means.rows, random)
        weights, positions = means.weights / self.members[group], np.arange(-len(group), 0)
        return replace(means, rows=rows, weights=weights, positions=positions)


def _quantiles(sample: Sample, seed: int) -> tuple[Array, Array] | None:
    """Each is the mean of five neighbouring cells, so that it is no row's own."""
    if sp.issparse(sample.rows):
        return None
    ordered = np.sort(sample.evened(_AXES_ROWS, seed, "quantiles").rows, axis=0)
    columns = np.flatnonzero(np.count_nonzero(np.diff(ordered, axis=0), axis=0) > 1)
    count = min(len(ordered) // FEWEST_MEMBERS, _QUANTILES)
    if not (count and 0 < len(columns) <= _TABLE_COLUMNS):
        return None
    middles = (2 * np.arange(count) + 1) * len(ordered) // (2 * count)
    cells = ordered[middles[:, None] + np.arange(FEWEST_MEMBERS) - FEWEST_MEMBERS // 2][
        ..., columns
    ]
    return columns, cells.mean(axis=1, dtype=np.float64).astype(cells.dtype)


def _only_pure(groups: Array, classes: Array) -> Array:
    pairs = np.unique(np.c_[groups, classes][groups >= 0], axis=0)
    is_pure = np.r_[np.bincount(pairs[:, 0]) == 1, False]
    return np.where(is_pure[groups], np.cumsum(is_pure)[groups] - 1, -1)


def _columns_of(axes: Projection) -> Array:
    basis = axes.basis
    columns = getattr(basis, "columns", None)
    return np.arange(len(axes.weights)) if columns is None else columns
