"""Ways to show the columns to the learners. One is chosen, and it serves every domain."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from dkalign.core.blends import Composed
from dkalign.core.domains.maps import Map
from dkalign.core.domains.moments import FEWEST_ROWS
from dkalign.core.geometry.axes import principal_axes
from dkalign.core.geometry.bandwidth import are_weighted_terms
from dkalign.core.geometry.column_maps import ColumnMap, Profile
from dkalign.core.geometry.counts import FILLED, are_counts, are_logs, log_counts
from dkalign.core.geometry.disjoint import DisjointColumns
from dkalign.core.geometry.neighbours import smallest
from dkalign.core.repeats import RowKeys
from dkalign.core.samples import Sample
from dkalign.core.tasks import Task
from dkalign.learners.coding import Coding
from dkalign.linalg.arrays import Array, Block
from dkalign.selection import selector
from dkalign.selection.channels import ChannelMap, WindowLayout
from dkalign.selection.frames import ColumnMoments
from dkalign.selection.probe import PROBE_ROWS, Probe

_TARGET_ROWS = 256
_AXES_ROWS = 1536
_AXES_FROM = 1024  # ColumnMoments.
_AXES = (32, 128)
_IDLE = 0.02  # The share of its variance that the labels explain.
_LOUD = 2
_MAY_LOSE = 0.05  # Of the probe's held-out score, by logs or by the axes of counts.


@dataclass(frozen=True)
class View:
    """Rows pass through any `steps`, and then the `column_map`. The `sentence` tells users."""

    sentence: str
    column_map: ColumnMap
    steps: tuple[Map, ...] = ()
    is_table: bool = False

    def __call__(self, block: Block) -> Block:
        for step in self.steps:
            block = step(block)
        return self.column_map(block)

    @property
    def unclipped(self) -> Map:
        whole: Map = self.column_map.unclipped()
        for step in reversed(self.steps):
            whole = Composed(step, whole)
        return whole


@dataclass(frozen=True)
class Inputs:
    """Samples of both sides. `ignores_disjoint` unless the user says that they are artefacts."""

    coding: Coding
    source: Sample
    target: Sample
    seed: int
    ignores_disjoint: bool
    windows: WindowLayout | None = None

    @cached_property
    def profile(self) -> Profile | None:
        return Profile.of(self.source, self.seed)

    @cached_property
    def disjoint(self) -> DisjointColumns | None:
        if self.profile is None or not self.ignores_disjoint:
            return None
        return DisjointColumns.of(self.profile, self.source, self.target, self.seed)

    def tamed(self, column_map: ColumnMap) -> ColumnMap:
        return column_map if self.disjoint is None else self.disjoint.tamed(column_map)

    def mapped(self, step: Map) -> Inputs:
        return replace(self, source=self.source.mapped(step), target=self.target.mapped(step))

    def probe(self, view: View) -> Probe:
        return Probe.of(
            self.coding, self.source.thinned(PROBE_ROWS, self.seed, "probe").mapped(view)
        )


def plain(inputs: Inputs) -> View | None:
    """For pixels, spectra and embeddings. A few columns each have a unit of their own."""
    if (profile := inputs.profile) is None:
        return View("Used the columns as they are", ColumnMap.for_wide(inputs.source.rows))
    return (
        None
        if profile.is_narrow
        else View("Used the columns as they are", inputs.tamed(profile.plain()))
    )


def scaled(inputs: Inputs) -> View | None:
    """Not for many columns in so few rows that their deviations are noise."""
    profile = inputs.profile
    if profile is None or (not profile.is_narrow and len(inputs.source) < FEWEST_ROWS):
        return None
    column_map = profile.scaled()
    column_map = replace(column_map, factor=column_map.factor / _loudness(inputs, column_map))
    return View("Put all columns on one scale", inputs.tamed(column_map), is_table=profile.is_table)


def by_family(inputs: Inputs, layout: WindowLayout) -> View:
    """For the features of windows. Each family counts the same, however many columns it has."""
    assert inputs.profile is not None
    each, widths = inputs.profile.scaled(), np.array(layout.widths)
    weights = np.repeat(np.sqrt(widths.mean() / widths), widths)
    view = ColumnMap(each.shift, weights * each.factor, weights * each.low, weights * each.high)
    view = ChannelMap.viewing(view, layout) if layout.size else view
    return View("Put the windows' features on one scale", view)


def _loudness(inputs: Inputs, column_map: ColumnMap) -> Array:
    """How far to turn down columns that say little of the labels, and vary more in the target."""
    source, target = (
        e.thinned(PROBE_ROWS, inputs.seed, "probe") for e in (inputs.source, inputs.target)
    )
    rows, labels = column_map(source.rows), inputs.coding(source.y)
    rows, labels = rows - rows.mean(axis=0), labels - labels.mean(axis=0)
    variance = np.square(rows).sum(axis=0)
    told = np.square(labels @ np.linalg.lstsq(labels, rows)[0]).sum(axis=0)
    idle = told < variance * (_IDLE + 3 * labels.shape[1] / len(rows))
    own = np.sqrt(ColumnMoments.of(column_map.unclipped()(target.rows)).variance)
    typical = max(float(np.median(own[~idle] if not idle.all() else own)), 1.0)
    return np.where(idle, np.maximum(own / (_LOUD * typical), 1), 1)


def axes(inputs: Inputs) -> View | None:
    """Among thousands of noisy columns, neighbours are found only along the leading axes."""
    source, target, seed = inputs.source, inputs.target, inputs.seed
    width, sparse = source.rows.shape[1], inputs.profile is None
    if not (sparse or width > _AXES_FROM) or are_weighted_terms(source.rows):
        return None
    if sparse and source.rows.nnz < FILLED * len(source) * width:
        return None
    # Each further domain's offset takes an axis.
    others = len(np.unique(source.codes)) + len(np.unique(target.codes)) - 2
    count = int(np.clip(3 * inputs.coding.width + min(others, _AXES[0]), *_AXES))
    clipping = ColumnMap.for_wide(source.rows) if inputs.profile is None else inputs.profile.plain()
    parts = [each.thinned(_AXES_ROWS, seed, "axes") for each in (source, target)]
    found = principal_axes([clipping(each.rows) for each in parts], count, seed)
    steps = (found,) if sparse else (clipping.unclipped(), found)
    view = View(f"Used the columns' {found.width} principal axes", ColumnMap(), steps)
    profile = Profile.of(parts[0].mapped(view), seed)
    return None if profile is None else replace(view, column_map=profile.plain())


VIEWS: dict[str, Callable[[Inputs], View | None]] = {"scaled": scaled, "plain": plain, "axes": axes}


def chosen_view(inputs: Inputs, names: list[str], counts: bool) -> tuple[str, View]:
    """Among those with the `names`. The rows may be logs of `counts`."""
    if inputs.windows is not None:
        return "scaled", by_family(inputs, inputs.windows)
    if not counts:
        return _best(inputs, names)
    # Counts are so noisy that their axes carry over to another batch far better than they do.
    if "axes" in names and (view := axes(inputs)):
        (columns,) = offered_views(inputs, ["plain"]).values()
        if _score(inputs.probe(view)) > _score(inputs.probe(columns)) - _MAY_LOSE:
            return "axes", view
    return _best(inputs, [each for each in names if each != "axes"])


def _best(inputs: Inputs, names: list[str]) -> tuple[str, View]:
    views = offered_views(inputs, names)
    name = next(iter(views))
    if len(views) > 1:
        signals = (view_signals(inputs, *each) for each in views.items())
        name = list(views)[selector.weights("view", signals).argmax()]
    if name != "axes" and inputs.disjoint:
        inputs.disjoint.announce()
    return name, views[name]


def offered_views(inputs: Inputs, names: list[str]) -> dict[str, View]:
    found = {name: view for name in names if (view := VIEWS[name](inputs))}
    return found or offered_views(inputs, ["plain" if plain(inputs) else "scaled"])


def view_signals(inputs: Inputs, name: str, view: View) -> dict[str, float]:
    """How much of the labels' variance the probe explains in this view; how far the target lies."""
    probe = inputs.probe(view)
    labels = inputs.coding(probe.sample.y)
    error = np.square(probe.held_out() - labels).mean() / (labels.var(axis=0).mean() or 1)
    rows = view(inputs.target.evened(_TARGET_ROWS, inputs.seed, "probe").rows)
    nearest, usual = probe.measure(rows).min(axis=1), smallest(probe.distances, 2)[0][:, -1]
    distance = np.log(np.clip(nearest.mean() / (usual.mean() or 1), 1, 20))
    return {name: 1.0, "skill": 1 - float(error), "distance": float(distance)}


def takes_logs(task: Task, source: Sample, target: Sample, seed: int) -> bool:
    """Whether the rows are counts or their logs, and not a table's, which logs would spoil."""
    if not are_counts(source.rows):
        return are_logs(source.rows)
    if sp.issparse(source.rows) or not are_counts(target.rows):
        return True
    some = RowKeys(copies=True).merged(source.thinned(PROBE_ROWS // 2, seed, "probe"))
    few = Inputs(Coding.of(task, source), some, some, seed, ignores_disjoint=False)
    raw, logs = (
        _score(each.probe(*offered_views(each, [name]).values()))
        for each, name in [(few, "scaled"), (few.mapped(log_counts), "plain")]
    )
    return logs > raw - _MAY_LOSE


def _score(probe: Probe) -> float:
    return float(probe.merits(probe.held_out()).mean())
