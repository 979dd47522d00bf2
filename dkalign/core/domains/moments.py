"""Every domain's moments in one pass, and how far each domain's are to be believed."""

from __future__ import annotations

from functools import partial
from operator import add

import numpy as np
import scipy.sparse as sp

from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.plan import Plan
from dkalign.blocks.rows import Rows
from dkalign.core.domains.maps import Moves
from dkalign.core.geometry.scaling import Scaler
from dkalign.core.survey import Table
from dkalign.core.tasks import Classification, Task
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.groups import GroupSums
from dkalign.linalg.moments import Moments
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS

FEWEST_ROWS = 20
"""A domain with fewer rows has its moments made up to so many with its side's."""
# A source whose labels vary less than this share of all sources' holds too few classes for its
# moments to tell its instrument from its labels.
_MIXED = 0.8
_COPIES = 4


def domain_sums(rows: Rows, codes: Rows, origin: Array, full: bool, count: int) -> GroupSums:
    """For `count` domains at most; with their covariance matrices if `full`."""
    size, plan = _COPIES * 8 * len(origin) * (1 + (len(origin) if full else 1)), Plan.current()
    what = f"Keeping the moments of {count:,} domains in {len(origin):,} columns"
    plan.require_task(count * size, what, "Pool some domains, or use fewer columns")
    return run("domains", Reduction(partial(_summed, origin, full), add, rows, codes))[0]


def column_sums(table: Table, origin: Array) -> GroupSums:
    origin = origin * (table.rows.kind == "dense")
    return domain_sums(table.rows, table.row_codes, origin, False, len(table.domains))


def zscores(sums: GroupSums, pool: Moments, rows: Rows) -> Moves:
    means, variances = sums.shrunk(pool, enough_rows(sums))
    scaler = Scaler.zscore(Moments(1.0, means, variances), rows.dtype, False)
    assert scaler.shift is not None and scaler.factor is not None
    return Moves(sums.codes, scaler.shift, scaler.factor)


def enough_rows(sums: GroupSums, needed: float = FEWEST_ROWS) -> Array:
    """How far each domain's own moments are believed. Those of a few rows would give them away."""
    return np.minimum(sums.count / needed, 1) * (sums.count >= FEWEST_MEMBERS)


def mixed_labels(labels: Rows, codes: Rows, task: Task, count: int) -> Array:
    """For each source, from 0 if its rows all have one label to 1 if they vary as others' do."""
    if isinstance(task, Classification):
        labels = labels.map(partial(_one_hot, task.n_strata), tail=(task.n_strata,), kind="sparse")
    sums = domain_sums(labels, codes, np.zeros(labels.tail), False, count)
    shares = sums.covariances.sum(axis=1) / (sums.pooled.covariance.sum() or 1)
    return np.minimum(shares / _MIXED, 1)


def _summed(origin: Array, full: bool, _start: int, block: Block, codes: Array) -> GroupSums:
    return GroupSums.of(origin, full, block, codes)


def _one_hot(width: int, labels: Array) -> Block:
    count = len(labels)
    return sp.csr_array((np.ones(count), labels, np.arange(count + 1)), (count, width))
