"""Notice the ways in which scikit-learn's tools send rows or labels down the wrong path."""

from __future__ import annotations

import inspect
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from dkalign.alignment.core.model import Model
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.tasks import Classification
from dkalign.alignment.domains.roster import TARGET
from dkalign.alignment.features.neighbours import squared_distances
from dkalign.blocks.sources import is_lazy
from dkalign.data.dataset import Dataset
from dkalign.data.matrices import BlockCheck
from dkalign.errors import warn
from dkalign.linalg.arrays import Array, Block, stack

_ROWS = 96
_FEWEST_ROWS = 16
_NOTABLE = 0.15
_STANDARD_ERRORS = 3.5


def warn_of_masked_labels(y: Any, sample_domain: Any) -> None:
    """The step after an aligner gets every row and label. skada's pipelines drop the masked."""
    if y is None or is_lazy(y) or is_lazy(sample_domain):
        return
    if (ids := np.asarray(sample_domain)).dtype.kind not in "if":
        return
    y, in_target = np.asarray(y), ids < 0
    if y.shape != in_target.shape or not in_target.any() or y.dtype.kind not in "iufO":
        return
    if np.all(y[in_target] == -1) and not _called_by("skada"):
        warn(
            "The target's labels are masked with -1, which the next step of a scikit-learn "
            "Pipeline will learn as a class. Use AlignedClassifier(aligner, estimator=...), pass "
            "the target as Xt, or use skada's make_da_pipeline."
        )


def warn_of_source_rows(model: Model, data: Dataset) -> None:
    """For rows about to be treated as the target's, if they are the source's and that matters."""
    if data.is_lazy or len(data) < _FEWEST_ROWS or model.head is None or model.batches:
        return
    if not model.roster.rows[TARGET]:  # With several targets, such rows get a plainer warning.
        return
    if model.memory is None or model.schema.kind == "object" or not _paths_differ(model):
        return
    check = BlockCheck(data.name, model.schema.kind, model.schema.dtype, data.names)
    rows = check(data.X[:: len(data) // _ROWS + 1], 0)  # type: ignore[index]
    source, target = _kept_rows(model)
    known = stack([source, target[::2]])
    found, usual = (_nearest(known, each) < source.shape[0] for each in (rows, target[1::2]))
    noise = np.sqrt(np.r_[found, usual].var() * (1 / len(found) + 1 / len(usual)))
    if found.mean() - usual.mean() > max(_NOTABLE, _STANDARD_ERRORS * noise):
        warn(
            "Many of these rows look like the source's, but they are predicted as the target's. "
            'For source rows pass domain="source" or sample_domain. Scorers and cross_val_predict '
            "pass neither: search with scoring=None and metadata routing. In a Pipeline, earlier "
            'steps skip Xt unless you set transform_input=["Xt"].'
        )


_differing: WeakKeyDictionary[Model, bool] = WeakKeyDictionary()


def _paths_differ(model: Model) -> bool:
    """Whether source rows would get notably other predictions as the target's."""
    if model not in _differing:
        assert model.memory is not None
        kept = _spaced(model.memory.sources[0], _ROWS)
        right, wrong = (
            model.scores(model.normalise(kept.rows, codes), codes) for codes in (kept.codes, TARGET)
        )
        if isinstance(task := model.task, Classification):
            changed = np.mean(task.predictions(right) != task.predictions(wrong))
        else:
            changed = np.mean((right - wrong) ** 2) / (right.var(axis=0).mean() or 1)
        _differing[model] = bool(changed > _NOTABLE)
    return _differing[model]


def _kept_rows(model: Model) -> tuple[Block, Block]:
    assert model.memory is not None
    return _spaced(model.memory.sources[0], _ROWS).rows, _spaced(
        model.memory.target, 2 * _ROWS
    ).rows


def _spaced(sample: Sample, count: int) -> Sample:
    return sample[:: len(sample) // count + 1]


def _nearest(known: Block, rows: Block) -> Array:
    count = known.shape[0]
    return squared_distances(stack([known, rows]))[count:, :count].argmin(axis=1)


def _called_by(package: str) -> bool:
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").split(".")[0] != package:
        frame = frame.f_back
    return frame is not None
