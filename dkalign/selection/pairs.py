"""Transfer standards: samples that both domains measured show the shift itself, with no label."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import scipy.sparse as sp
from scipy.special import softmax

from dkalign.learners.ensemble import averaged
from dkalign.linalg.arrays import Array, Block
from dkalign.linalg.neighbourhoods import group_means
from dkalign.linalg.transport import Structure
from dkalign.selection import frames
from dkalign.selection.candidates import Candidate
from dkalign.selection.shift import MappedRows, Shift

# How many numbers a column each candidate takes from the standards themselves.
_FITTED = {"paired centring": 1, "paired scaling": 2}
_FEWEST_TO_SCALE = 8
_FAILED = 8  # Times the median miss.
_DOUBT = 0.05  # The least weight that any candidate starts with.


def of_standards(source: Block, target: Block, units: Array | None) -> tuple[Block, Block]:
    """Each standard's mean scans, less those that failed, as a blank one does.

    Such a pair lies far from the line that the others give each column.
    """
    assert units is not None
    groups = np.unique(units, return_inverse=True)[1]
    source, target = group_means(source, groups), group_means(target, groups)
    if sp.issparse(source) or len(source) < 3:
        return source, target
    there, here = (each - np.median(each, axis=0) for each in (source, target))
    sizes = [np.median(np.abs(each), axis=0) for each in (there, here)]
    gains = np.where(sizes[1], sizes[0], 1) / np.where(sizes[1], sizes[1], 1)
    misses = [
        np.linalg.norm(e - np.median(e, axis=0), axis=1)
        for e in (there - here, there - here * gains)
    ]
    failed = np.all(
        [e > _FAILED * np.median(e) + 1e-3 * np.abs(there).mean() for e in misses], axis=0
    )
    return source[~failed], target[~failed]


def paired_candidates(shift: Shift, source: Block, target: Block) -> dict[str, Candidate]:
    """Unlike the others, these do not assume that the two domains hold like samples."""
    if shift.is_sparse:
        return {}
    there, here = (
        frames.ColumnMoments(e.mean(axis=0, dtype=float), e.var(axis=0, dtype=float))
        for e in (source, target)
    )
    moves: dict[str, Structure] = {"paired centring": "mean"}
    if len(source) >= _FEWEST_TO_SCALE:
        moves["paired scaling"] = "diagonal"
    sentence = f"Moved the target by what {len(source):,} pairs of standards show"
    return {
        n: Candidate(
            sentence, MappedRows(shift, frames.placed(there, here, shift.clipping, structure))
        )
        for n, structure in moves.items()
    }


def reweighed_by_pairs(
    candidates: Mapping[str, Candidate], first: Array, source: Block, target: Block
) -> Array:
    """By how alike the scores of each standard's two measurements become."""
    count, logits = source.shape[0], []
    priors = np.r_[first, np.ones(len(candidates) - len(first))] + _DOUBT
    for name, each in candidates.items():
        learners = averaged(each.framed.shift.source.members, each.framed.weights)
        misses = learners(each.framed.column_map(target)) + each.offset - learners(source)
        # What was fitted to the standards would miss a further one by more.
        fitted = _FITTED.get(name, 0)
        error = np.mean(misses**2) * (count + fitted) / max(count - fitted, 1)
        logits.append(-count / 2 * np.log(error + 1e-6))
    return softmax(np.log(priors) + logits)
