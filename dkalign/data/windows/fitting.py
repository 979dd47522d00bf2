"""Fit the featurizer of windows on a sample of the sources, and compute the features once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from dkalign.blocks.engine import single_threaded_blas
from dkalign.blocks.keeping import stored_if_room
from dkalign.blocks.passes import take
from dkalign.blocks.rows import Rows
from dkalign.core.samples import Sample
from dkalign.core.tasks import Task
from dkalign.data.dataset import Dataset
from dkalign.data.domains import Domains
from dkalign.data.features.unlabelled import gaps_among
from dkalign.data.labels import encoded
from dkalign.data.windows.checks import require_no_gaps, require_time_last
from dkalign.data.windows.choosing import earning
from dkalign.data.windows.families import Covariances, Summaries, offered_families
from dkalign.data.windows.featurizer import WindowFeaturizer, in_unit
from dkalign.data.windows.neighbours import stretches, units_of
from dkalign.data.windows.units import Loudness, domain_levels
from dkalign.errors import InputError
from dkalign.learners.coding import Coding
from dkalign.learners.training_set import FEWEST_ROWS
from dkalign.linalg.arrays import Array
from dkalign.linalg.draws import draw_indices

_SAMPLE_ROWS, _SAMPLE_CELLS, _LEAST_SAMPLE = 1280, 2**23, 128


@contextmanager
def as_features(domains: Domains, task: Task | None, seed: int) -> Iterator[Domains]:
    """The `domains` hold windows. Without a `task`, their labels have no say."""
    source, steps = domains.source, domains.encoding
    assert isinstance(steps, WindowFeaturizer)
    count = min(_SAMPLE_ROWS, max(_SAMPLE_CELLS // int(np.prod(steps.shape)), _LEAST_SAMPLE))
    rows = draw_indices(len(source), count, seed, "windows")
    windows, levels = _taken(source.X, rows), domain_levels(source)
    require_no_gaps(source.name, windows, rows)
    if np.isnan(levels).all():
        raise InputError(f"The windows of the {source.name} are flat. Check that they were loaded.")
    loudness = Loudness.around(levels)
    factors = loudness.factors(levels, source.name)
    codes = _taken(source.domains.positions, rows) if source.domains else np.zeros(len(rows), int)
    windows = in_unit(windows, factors[codes])
    require_time_last(source.name, windows)
    steps = _scaled(replace(steps, loudness=loudness.spanning(windows)), windows)
    sample = Sample(windows, np.ones(len(rows)), rows, domains=codes)
    with single_threaded_blas():
        steps = _with_families(steps, _labelled(sample, source, task), task, seed)
    del windows, sample

    with ExitStack() as stack:

        def kept(data: Dataset) -> Dataset:
            if not isinstance(data.X, Rows):
                return data
            return replace(data, X=stack.enter_context(stored_if_room("features", data.X)))

        target = domains.target and kept(steps.of_arrays(domains.target))
        source = kept(steps.featurized(source, factors))
        source = replace(source, units=units_of(source))
        yield replace(domains, source=source, target=target, encoding=steps)


def _scaled(steps: WindowFeaturizer, windows: Array) -> WindowFeaturizer:
    """A channel that is mostly flat has its mean deviation, and a dead one the others'."""
    deviations = (windows - windows[:, :, :1]).std(axis=2)
    scale = np.where(median := np.median(deviations, axis=0), median, deviations.mean(axis=0))
    scale = np.where(scale, scale, scale.max() or 1)
    return replace(steps, scale=scale[:, None])


def _labelled(sample: Sample, source: Dataset, task: Task | None) -> Sample:
    """Its units are what is held out together: sources, or else stretches of the recording."""
    if task is None:
        return sample
    labels = _taken(source.labels, sample.positions)
    given = np.flatnonzero(~gaps_among(labels))  # A paired row needs none.
    sample, codes = sample[given], encoded(labels[given], task, "y")
    sample = replace(sample, labels=take("labels", codes, np.arange(len(given))))
    if len(np.unique(sample.codes)) > 1:
        return replace(sample, units=sample.codes)
    if source.ids is not None:
        ids = np.unique(_taken(source.ids, sample.positions).astype(str), return_inverse=True)[1]
        if 0 < ids.max() < len(ids) - 1:
            return replace(sample, units=ids)
    return replace(sample, units=stretches(len(source), sample.positions))


def _with_families(
    steps: WindowFeaturizer, sample: Sample, task: Task | None, seed: int
) -> WindowFeaturizer:
    tile = steps.tile(sample.rows)
    if task is None or len(sample) < FEWEST_ROWS:
        return replace(steps, families=(Covariances.of(tile, 1), Summaries()), gains=(0.0, 0.0))
    families = list(offered_families(tile, seed))
    offers = [(e.name, replace(steps, families=(e,)).features(sample.rows)) for e in families]
    gains = earning(Coding.of(task, sample), sample, offers)
    return replace(steps, families=tuple(families[at] for at in gains), gains=(*gains.values(),))


def _taken(data: Any, rows: Array) -> Array:
    return take("sampling windows", data, rows) if isinstance(data, Rows) else data[rows]
