"""C-GMCV as a method."""

from __future__ import annotations

from typing import Any

import numpy as np

from dkalign.core.problem import Alignment, Facts, Problem, Update
from dkalign.core.tasks import Classification
from dkalign.errors import InputError, option
from dkalign.linalg.moments import Moments
from dkalign.maps.euclidean.classes import discriminant, tally_classes
from dkalign.maps.euclidean.maps import ClusterMap, cluster_maps
from dkalign.maps.euclidean.pairing import Geometry, Pairs, pair_clusters
from dkalign.maps.euclidean.partition import Partition
from dkalign.maps.euclidean.single import (
    Matching,
    moments_of_rows,
    onto_target,
    require_memory,
)
from dkalign.records import record


@record("cluster-method")
class ClusterMethod:
    """`clusters` is how many to start from, or None for the classes.

    The alignment's statistics are the target's partition against each source.
    """

    clusters: int | None
    rotate: bool
    reg: float | None

    def align(self, problem: Problem) -> Alignment:
        count = self._starting_count(problem)
        require_memory(problem.target.rows.tail[0], len(problem.sources), count)
        *sources, target = moments = moments_of_rows([each.rows for each in problem.domains])
        matching = Matching.resolved("gmcv", self.reg, moments)
        if self.clusters is None:
            paired = _by_class(problem, count)
        else:
            paired = [
                pair_clusters(
                    domain,
                    problem.target,
                    Geometry.of(own, target, self.rotate),
                    count,
                    problem.seed,
                )
                for domain, own in zip(problem.sources, sources, strict=True)
            ]
        maps = [_source_map(pairs, target, matching) for pairs in paired]
        facts: Facts = {"method": "c-gmcv", "reg": matching.reg, **_facts(paired)}
        return onto_target(maps, target, facts, tuple(map(_target_partition, paired)))

    def adapt(self, alignment: Alignment, update: Update) -> Alignment:
        raise InputError(
            "GMCV with clusters cannot adapt: new target rows would move the clusters of both "
            "domains, and that needs the source again. Fit again, or use GMCV without clusters."
        )

    def _starting_count(self, problem: Problem) -> int:
        if self.clusters is not None:
            return min(self.clusters, max(map(len, problem.sources)))
        by_class = option("clusters", "classes")
        if not isinstance(problem.task, Classification):
            raise InputError(f"{by_class} is for classification. Pass a number of clusters.")
        if problem.target.labelled is None:
            raise InputError(
                f"{by_class} needs labels for some target rows: pass {option('yt')}, in which "
                "the others have none. Without any, pass a number of clusters."
            )
        return problem.task.n_strata


def _by_class(problem: Problem, count: int) -> list[Pairs]:
    *sources, target = (
        tally_classes(each.rows, each.labels, count) for each in problem.domains if each.labels
    )
    return [Pairs(source, target, discriminant(source), None, {}) for source in sources]


def _source_map(pairs: Pairs, target: Moments, matching: Matching) -> ClusterMap:
    kept = np.flatnonzero(pairs.source.counts)
    maps = cluster_maps(pairs.source.only(kept), pairs.target.only(kept), target, matching)
    return ClusterMap(pairs.source_partition.only(kept), maps)


def _target_partition(pairs: Pairs) -> Partition | None:
    return pairs.target_partition and pairs.target_partition.only(pairs.paired)


def _facts(paired: list[Pairs]) -> Any:
    """Each fact by itself for one source, and as a list for several."""
    each = [
        {
            "n_clusters": len(pairs.paired),
            "cluster_mapping": np.searchsorted(np.flatnonzero(pairs.source.counts), pairs.paired),
            "source_cluster_sizes": pairs.source.counts[pairs.source.counts > 0].astype(np.int64),
            "target_cluster_sizes": pairs.target.counts[pairs.paired].astype(np.int64),
        }
        | ({"history": pairs.history} if pairs.history else {})
        for pairs in paired
    ]
    return each[0] if len(each) == 1 else {key: [one[key] for one in each] for key in each[0]}
