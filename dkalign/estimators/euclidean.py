"""CORAL and GMCV: covariance alignment in the input space."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from dkalign.core.problem import Method
from dkalign.data.domains import Domains
from dkalign.errors import InputError
from dkalign.estimators.applying import Finish, Response, evaluate
from dkalign.estimators.base import Aligner, Fact
from dkalign.estimators.parameters import number
from dkalign.linalg.arrays import Array, Block
from dkalign.maps.euclidean.clustered import ClusterMethod
from dkalign.maps.euclidean.maps import ClusterMap
from dkalign.maps.euclidean.partition import Partition
from dkalign.maps.euclidean.single import EuclideanMethod
from dkalign.pipeline.model import Schema


class CORAL(Aligner):
    """Whiten the source, then give it the target's covariance and mean: Σt^½ Σs^-½.

    The features are the target's own columns, so target rows come back unchanged (and dense).

    Parameters
    ----------
    reg : float or "auto"
        A ridge on each covariance, as a share of its mean variance. 0 uses the pseudo-inverse.
        "auto" is (columns / rows of the smaller domain)², and at most 1.

    Attributes
    ----------
    reg_ : the ridge used.

    Examples
    --------
    >>> import numpy as np
    >>> X, Xt = np.random.default_rng(0).normal(size=(2, 100, 4))
    >>> aligner = CORAL().fit(X, Xt=2 * Xt + 1)
    >>> aligner.transform(X, domain="source").shape
    (100, 4)
    """

    reg_ = Fact()

    def __init__(self, reg: float | str = "auto") -> None:
        self.reg = reg

    def _method(self, schema: Schema, domains: Domains) -> Method:
        return EuclideanMethod("coral", number("reg", self.reg, zero=True))


class GMCV(Aligner):
    """Move the source onto the target by the optimal transport map between Gaussians.

    That map is the geometric mean of Σs^-1 and Σt (Samanta and Das, 2013). The features are the
    target's own columns, so target rows come back unchanged (and dense).

    Parameters
    ----------
    clusters : None, int or "classes"
        None is one map. A number is C-GMCV: the domains are clustered against each other, starting
        from so many clusters, and each pair that survives has its own map. "classes" pairs the
        classes instead, and needs `y` and some `yt`. A model with clusters cannot `adapt`.
    rotate : bool
        Turn the source's principal axes onto the target's before clusters are compared, as the
        paper does. It affects which clusters pair up, and only for a number of `clusters`.
    reg : float or "auto"
        A ridge on each covariance, as a share of its mean variance. 0 uses the pseudo-inverse.
        "auto" is (columns / rows of the smaller domain)², and at most 1.
    random_state : int, optional
        Seeds k-means. None is seed 0.

    Attributes
    ----------
    With several sources, those on clusters are lists with an entry for each.

    reg_ : the ridge used.
    n_clusters_ : the number of pairs.
    cluster_mapping_ : for each target cluster, the source cluster that moves onto it.
    source_cluster_sizes_, target_cluster_sizes_ : fitted rows in each cluster.
    history_ : arrays with an entry for each iteration: "n_clusters", the share of labels
        "changed", and the mean "kl_divergence" within pairs. Not for "classes".

    Examples
    --------
    >>> import numpy as np
    >>> X, Xt = np.random.default_rng(0).normal(size=(2, 100, 4))
    >>> aligner = GMCV().fit(X, Xt=2 * Xt + 1)
    >>> aligner.transform(X, domain="source").shape
    (100, 4)
    """

    reg_ = Fact()
    n_clusters_ = Fact()
    cluster_mapping_ = Fact()
    source_cluster_sizes_ = Fact()
    target_cluster_sizes_ = Fact()
    history_ = Fact()

    def __init__(
        self,
        clusters: int | str | None = None,
        *,
        rotate: bool = True,
        reg: float | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.clusters = clusters
        self.rotate = rotate
        self.reg = reg
        self.random_state = random_state

    def predict_cluster(self, X: Any, *, domain: Any = None) -> Any:
        """The cluster of each row. `domain` is as in `transform`."""
        model = self._model
        maps = [each for each in model.alignment.sources if isinstance(each, ClusterMap)]
        if not maps:
            raise InputError("This GMCV has one map and no clusters. Fit it with clusters set.")
        numbering = replace(
            model.alignment,
            sources=tuple(_ClusterNumbers(each.partition) for each in maps),
            target=_ClusterNumbers(model.alignment.statistics[0] if len(maps) == 1 else None),
            own=None,
        )
        finish = Finish(_whole_numbers, (), np.dtype(np.intp))
        model, data = replace(model, alignment=numbering), self._routed(X, domain, None, False)[1]
        return evaluate(model, Response.features(model, data), data, finish)

    @property
    def _uses_classes(self) -> bool:
        return isinstance(self.clusters, str) and self.clusters == "classes"

    def _method(self, schema: Schema, domains: Domains) -> Method:
        reg, clusters = number("reg", self.reg, zero=True), self.clusters
        if not isinstance(self.rotate, bool | np.bool_):
            raise InputError(f"rotate must be True or False, not {self.rotate!r}.")
        if clusters is None:
            return EuclideanMethod("gmcv", reg)
        if self._uses_classes:
            return ClusterMethod(None, bool(self.rotate), reg)
        if not isinstance(clusters, Integral) or isinstance(clusters, bool) or int(clusters) < 1:
            raise InputError(
                f'clusters must be None, "classes" or an integer of 1 or more, not {clusters!r}.'
            )
        return ClusterMethod(int(clusters), bool(self.rotate), reg)


class _ClusterNumbers:
    """A partition as a map to one column."""

    width = 1

    def __init__(self, partition: Partition | None) -> None:
        self.partition = partition

    def __call__(self, block: Block) -> Array:
        if self.partition is None:
            raise InputError(
                "Target rows have a cluster only with one source and a number of clusters. For "
                'source rows pass domain="source", or the id of their source.'
            )
        return self.partition(block)[:, None]


def _whole_numbers(column: Array) -> Array:
    return column[:, 0].astype(np.intp)
