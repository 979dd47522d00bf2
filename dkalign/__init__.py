"""Domain adaptation at scale: kernel covariance alignment on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dkalign.errors import AlignmentWarning, InputError

if TYPE_CHECKING:
    from dkalign.data.files.datasets import read_batch, read_domains
    from dkalign.estimators.euclidean import CORAL, GMCV
    from dkalign.estimators.kernel import KOT, KWC
    from dkalign.estimators.supervised import AlignedClassifier, AlignedRegressor
    from dkalign.estimators.wrapped import wrap
    from dkalign.jobs.crossval.validation import crossval
    from dkalign.store.saving import load
    from dkalign.streaming.iterables import stream

__version__ = "0.3.0"
__all__ = [
    "CORAL",
    "GMCV",
    "KOT",
    "KWC",
    "AlignedClassifier",
    "AlignedRegressor",
    "AlignmentWarning",
    "InputError",
    "crossval",
    "load",
    "read_batch",
    "read_domains",
    "stream",
    "wrap",
]

# Imported on first use, so that workers and `dkalign --help` never pay for scikit-learn.
_HOMES = {
    "CORAL": "dkalign.estimators.euclidean",
    "GMCV": "dkalign.estimators.euclidean",
    "KOT": "dkalign.estimators.kernel",
    "KWC": "dkalign.estimators.kernel",
    "AlignedClassifier": "dkalign.estimators.supervised",
    "AlignedRegressor": "dkalign.estimators.supervised",
    "crossval": "dkalign.jobs.crossval.validation",
    "load": "dkalign.store.saving",
    "read_batch": "dkalign.data.files.datasets",
    "read_domains": "dkalign.data.files.datasets",
    "stream": "dkalign.streaming.iterables",
    "wrap": "dkalign.estimators.wrapped",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dkalign' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
