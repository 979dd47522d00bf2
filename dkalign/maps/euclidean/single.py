"""CORAL and GMCV: one affine map that gives the source the target's mean and covariance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
import scipy.sparse as sp

from dkalign.blocks.passes import Reduction, run
from dkalign.blocks.plan import Plan
from dkalign.blocks.rows import Rows
from dkalign.core.problem import Alignment, Facts, Problem, Update
from dkalign.core.projection import InputBasis, Projection, RowMap
from dkalign.errors import InputError, option
from dkalign.linalg.arrays import Array, Block, spans
from dkalign.linalg.moments import Moments, ScatterSum, moments_of
from dkalign.linalg.roots import EPS
from dkalign.linalg.transport import Structure, covariance_map
from dkalign.records import record

MAX_COLUMNS = 8192
"""Past this a covariance is over 512 MiB, and its roots take many minutes."""
_TASK_MATRICES = 6  # A sum, the term being added, and partial sums that wait to be merged.
_CLIENT_MATRICES = 12
_TILE_BYTES = 2**19
_TOO_WIDE = f"Use KOT or KWC with {option('kernel', 'linear')}, which form no covariance matrix"
_ROUND_OFF = float(np.finfo(np.float32).eps) ** 2
"""The variance that rounding to float32 adds, as a share. Both precisions cut off there."""


_STRUCTURES: dict[str, Structure] = {"coral": "whitening", "gmcv": "optimal"}


@dataclass(frozen=True)
class Matching:
    """Finds the `kind` of matrix that takes one covariance to another.

    Each covariance first gains a ridge of `reg` times its own mean variance.
    """

    kind: str
    reg: float

    @classmethod
    def resolved(cls, kind: str, reg: float | None, domains: Sequence[Moments]) -> Matching:
        """With no `reg`, a ridge that is strong for few rows and fades as they grow."""
        columns_per_row = len(domains[0].mean) / min(each.count for each in domains)
        return cls(kind, min(columns_per_row, 1.0) ** 2 if reg is None else reg)

    def matrix(self, source: Array, target: Array) -> Array:
        width = len(source)
        ridges = [self.reg * np.trace(each) / width for each in (source, target)]
        basis = _joint_range(source, target)
        if basis is None:
            return self._with_ridges(source, target, ridges)
        inside = self._with_ridges(basis.T @ source @ basis, basis.T @ target @ basis, ridges)
        # Where neither domain varies, only the ridges are left to match.
        outside = np.sqrt(ridges[1] / ridges[0]) if ridges[0] else 0.0
        matrix = basis @ (inside - outside * np.eye(len(inside))) @ basis.T
        matrix[np.diag_indices(width)] += outside
        return matrix

    def projection(self, source: Moments, target: Moments) -> Projection:
        matrix = self.matrix(source.covariance, target.covariance)
        return affine_map(source.mean, matrix, target.mean)

    def _with_ridges(self, source: Array, target: Array, ridges: list[float]) -> Array:
        identity = np.eye(len(source))
        own, reference = source + ridges[0] * identity, target + ridges[1] * identity
        return covariance_map(own, reference, _STRUCTURES[self.kind], _ROUND_OFF)


def _joint_range(source: Array, target: Array) -> Array | None:
    """An orthonormal basis of where either covariance varies, if that saves work."""
    joint = source / (np.trace(source) or 1) + target / (np.trace(target) or 1)
    tol = len(joint) * EPS * joint.diagonal().max()
    factor, order, rank, _ = scipy.linalg.lapack.dpstrf(
        joint, tol=tol, lower=True, overwrite_a=True
    )
    if not 0 < rank <= len(joint) / 2:
        return None
    return np.linalg.qr(np.tril(factor[:, :rank])[np.argsort(order)])[0]


def affine_map(origin: Array, matrix: Array, destination: Array) -> Projection:
    """(row - origin) @ matrix + destination."""
    return Projection(InputBasis(len(origin), origin), matrix, destination)


@record("unchanged-rows")
class Unchanged:
    """The target's map: its rows as they are. They lie around `centre`."""

    centre: Array

    @property
    def width(self) -> int:
        return len(self.centre)

    def __call__(self, block: Block) -> Array:
        return block.toarray() if sp.issparse(block) else block

    def then(self, weights: Array, offset: Array | float = 0.0) -> Projection:
        return affine_map(self.centre, weights, self.centre @ weights + offset)


@record("euclidean-moments")
class DomainMoments:
    sources: tuple[Moments, ...]
    target: Moments


@record("euclidean-method")
class EuclideanMethod:
    """`kind` is "coral" or "gmcv". A `reg` of None is chosen from the domains' sizes."""

    kind: str
    reg: float | None

    def align(self, problem: Problem) -> Alignment:
        require_memory(problem.target.rows.tail[0], len(problem.sources))
        *sources, target = moments_of_rows([domain.rows for domain in problem.domains])
        return self._from_moments(DomainMoments(tuple(sources), target))

    def adapt(self, alignment: Alignment, update: Update) -> Alignment:
        """Moments merge exactly, so this gives the maps of a fit on all of the target's rows."""
        known: DomainMoments = alignment.statistics
        if update.rescaled and update.target is not None:
            target = moments_of(update.target.rows.astype(np.float64), update.target.weights)
        else:
            (batch,) = moments_of_rows([update.batch])
            target = known.target.scaled(update.kept_share).merge(batch)
        if target.count <= 1 or not np.trace(target.scatter) > 0:
            raise InputError(
                "After this batch the target would have no covariance left. Use a longer "
                "half_life, or a batch whose rows differ."
            )
        return self._from_moments(DomainMoments(known.sources, target))

    def _from_moments(self, moments: DomainMoments) -> Alignment:
        matching = Matching.resolved(self.kind, self.reg, [*moments.sources, moments.target])
        maps = [matching.projection(source, moments.target) for source in moments.sources]
        facts: Facts = {"method": self.kind, "reg": matching.reg}
        return onto_target(maps, moments.target, facts, moments)


def onto_target(
    maps: Sequence[RowMap], target: Moments, facts: Facts, statistics: Any
) -> Alignment:
    """An alignment whose features are the target's own columns."""
    facts = {**facts, "solver": "exact"}
    return Alignment(tuple(maps), Unchanged(target.mean), facts, statistics, centre=target.mean)


def moments_of_rows(domains: Sequence[Rows]) -> list[Moments]:
    """Each domain's moments, in one pass."""
    return run("moments", *(Reduction(_block_moments, Moments.merge, rows) for rows in domains))


def _block_moments(_start: int, block: Block) -> Moments:
    return precise_moments(block)


def precise_moments(block: Block, members: Array | None = None) -> Moments:
    """The moments of a block, or of its rows at `members`.

    Products in float32 would lose every column whose scale is under a thousandth of another's.
    """
    total = ScatterSum(block.shape[1])
    for _, tile in float64_tiles(block, members):
        total.add(tile)
    return total.result()


def float64_tiles(block: Block, members: Array | None = None) -> Iterator[tuple[slice, Array]]:
    """Dense copies of a few rows at a time. They share one buffer, which the caller may change."""
    count, width = block.shape[0] if members is None else len(members), block.shape[1]
    size = max(_TILE_BYTES // (8 * width), width)  # Fewer rows would not repay a width² sum.
    buffer = np.empty((min(size, count), width))
    for rows in spans(count, size):
        part = block[rows if members is None else members[rows]]
        tile = buffer[: part.shape[0]]
        tile[:] = part.toarray() if sp.issparse(part) else part
        yield rows, tile


def require_memory(width: int, n_sources: int, n_clusters: int = 1) -> None:
    if width > MAX_COLUMNS:
        raise InputError(
            f"CORAL and GMCV take at most {MAX_COLUMNS:,} columns, and these rows have "
            f"{width:,}. {_TOO_WIDE}."
        )
    plan, size = Plan.current(), 8 * width**2
    what, remedy = f"A covariance of {width:,} columns", _TOO_WIDE
    if n_clusters > 1:
        what, remedy = f"{what} for each of {n_clusters:,} clusters", "Use fewer clusters"
    plan.require_task(_TASK_MATRICES * n_clusters * size, what, remedy)
    plan.require_client((_CLIENT_MATRICES + 4 * n_sources * n_clusters) * size, what, remedy)
