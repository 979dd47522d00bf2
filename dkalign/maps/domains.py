"""KOT, KWC, CORAL and GMCV for any number of domains.

The method fits the frame: the pooled target's features. Within them, every further domain is
given the frame's mean and covariance, by the method's own kind of map: optimal transport for KOT
and GMCV, and whitening and colouring for KWC and CORAL.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.core.blends import Composed
from dkalign.core.domains.maps import Moves, OwnMaps
from dkalign.core.domains.moments import FEWEST_ROWS, domain_sums, enough_rows, mixed_labels
from dkalign.core.geometry.column_maps import ColumnMap
from dkalign.core.problem import Alignment, Domain, Facts, Head, Problem, Update
from dkalign.core.projection import mapped
from dkalign.errors import InputError
from dkalign.linalg.arrays import Array
from dkalign.linalg.groups import GroupSums
from dkalign.linalg.moments import Moments
from dkalign.maps.euclidean.single import DomainMoments, Matching, Unchanged
from dkalign.records import record

_KINDS = {"kot": "gmcv", "gmcv": "gmcv", "c-gmcv": "gmcv", "kwc": "coral", "coral": "coral"}


@record("matched-domains")
class Matched:
    """The `frame`, and the `targets`' running sums in its features.

    Where sources hold few classes each, targets are taken to as well, and `belief` is below 1.
    """

    frame: Moments
    targets: GroupSums
    belief: float


def with_own_maps(alignment: Alignment, problem: Problem, reg: float | None) -> Alignment:
    """For each of the domains that were pooled. `reg` is a Euclidean method's, if it was given."""
    (source, *_), target, count = problem.sources, problem.target, len(problem.domain_index)
    if (
        source.codes is target.codes is None
        or alignment.head
        or alignment.facts["method"] not in _KINDS
    ):
        return alignment
    origin = alignment.target(target.sample.rows[:256]).mean(axis=0, dtype=np.float64)

    def sums_of(domain: Domain) -> GroupSums:
        features = mapped(domain.rows, alignment.target)
        return domain_sums(features, domain.row_codes, origin, True, count)

    targets, belief, moves = sums_of(target), 1.0, None
    frame = targets.pooled
    if source.codes is not None:
        sources = sums_of(source)
        mixed = np.ones(len(sources.codes))
        if source.labels is not None and problem.task is not None:
            mixed = mixed_labels(source.labels, source.codes, problem.task, count)
        belief = float(np.average(mixed, weights=sources.count))
        moves = _moves(alignment.facts, reg, frame, sources, sources.pooled, mixed)
    if target.codes is not None:
        moves = _moves(alignment.facts, reg, frame, targets, frame, belief).over(moves)
    return _with(alignment, moves, Matched(frame, targets, belief))


def can_match(alignment: Alignment) -> bool:
    facts = alignment.facts
    has_frame = alignment.matched is not None or (
        facts["method"] != "c-gmcv" and "n_clusters" not in facts
    )
    return facts["method"] in _KINDS and facts.get("kernel") != "precomputed" and has_frame


def adapted(alignment: Alignment, update: Update, reg: float | None) -> Alignment:
    """New maps for the domains in the batch. The frame, and so every other map, stays."""
    if alignment.facts["method"] not in _KINDS or alignment.facts.get("kernel") == "precomputed":
        raise InputError("This model has no map to fit to a domain. Fit again with its rows.")
    known: Matched | None = alignment.matched
    frame = _frame(alignment) if known is None else known.frame
    origin = frame.mean if known is None else known.targets.origin
    features = mapped(update.batch, alignment.target)
    sums = batch = domain_sums(features, update.codes, origin, True, len(update.domains))
    if known is not None:
        sums = known.targets.faded(update.kept_shares) + batch
    belief = 1.0 if known is None else known.belief
    moves = _moves(alignment.facts, reg, frame, sums.only(batch.codes), frame, belief)
    return _with(
        alignment,
        moves.over(alignment.own.moves if alignment.own else None),
        Matched(frame, sums, belief),
    )


def as_they_are(alignment: Alignment) -> Alignment:
    """For training on rows that are in the frame already."""
    rows = Unchanged(alignment.matched.frame.mean)
    return Alignment((rows,) * len(alignment.sources), rows, alignment.facts, centre=rows.centre)


def after_maps(alignment: Alignment, head: Head | None) -> Head | None:
    """From a model of rows in the frame to one of every domain's rows."""
    if head is None or alignment.own is None:
        return head
    sources = tuple(Composed(each, head.target) for each in alignment.sources)
    target, own = Composed(alignment.target, head.target), alignment.own.followed_by(head.target)
    return replace(head, sources=sources, target=target, own=own)


def with_maps(alignment: Alignment, head: Head) -> Head:
    """The model of the frame as it is, behind the domains' present maps."""
    assert alignment.own is not None
    if head.own is not None:
        return replace(head, own=replace(head.own, moves=alignment.own.moves))
    # An only target's model is linear in its features, though it is kept as one of its rows.
    assert head.of_features is not None
    return replace(head, own=alignment.own.followed_by(head.of_features))


def _with(alignment: Alignment, moves: Moves | None, matched: Matched) -> Alignment:
    own = OwnMaps({}, moves, alignment.target, ColumnMap(-matched.frame.mean))
    return replace(alignment, own=own, matched=matched)


def _frame(alignment: Alignment) -> Moments:
    """Of a model that has had one target so far."""
    if isinstance(alignment.statistics, DomainMoments):
        return alignment.statistics.target
    if (values := alignment.facts.get("target_eigenvalues")) is None:
        raise InputError("GMCV with clusters cannot adapt. Fit again with the new domain's rows.")
    return Moments(1.0, np.zeros(len(values)), np.diag(values))


def _moves(
    facts: Facts,
    reg: float | None,
    frame: Moments,
    sums: GroupSums,
    pool: Moments,
    belief: Array | float,
) -> Moves:
    width, kind = len(frame.mean), _KINDS[facts["method"]]
    needed = max(FEWEST_ROWS, 2 * width) if "rho" in facts else FEWEST_ROWS
    means, covariances = sums.shrunk(pool, enough_rows(sums, needed) * belief)
    ridge = facts.get("rho", 0.0) * np.eye(width)
    for at, count in enumerate(sums.count):
        own = Moments(max(count, needed), means[at], covariances[at])
        matching = Matching(kind, 0) if "rho" in facts else Matching.resolved(kind, reg, [own])
        covariances[at] = matching.matrix(covariances[at] + ridge, frame.covariance + ridge)
    return Moves(sums.codes, means, covariances)
