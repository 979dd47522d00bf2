"""Format 1 knew one target, and stored the insides of the default's decision.

A model's maps carry over as they are, so it predicts what it did.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from dkalign.linalg.arrays import Array
from dkalign.store.migrations.entries import Entry, become, changed, composed, entries

_TARGET = 1
_NARROW_COLUMNS = 256


def migrate(root: Any) -> None:
    for method in entries(root, "auto", "auto-method"):
        become(method, Entry("default-method", landmarks=method.landmarks))
    for model in entries(root, "model"):
        codes = _enrol(model)
        if model.method._tag == "default-method":
            verdict = model.alignment.facts.pop("verdict")
            model.alignment.statistics = _default_fit(model, verdict)
            if len(codes) > 1:
                _pool_sources(model, codes)


def _enrol(model: Entry) -> Array:
    """Give the model its roster and its rows their codes. Returns the sources'."""
    ids, rows, target = (vars(model).pop(e) for e in ("source_ids", "source_rows", "target_rows"))
    names, counts, codes = (None, None, *ids), [0, target, *rows], np.arange(len(ids)) + 2
    if len(ids) == 1:
        names, counts, codes = (ids[0], None), [rows[0], target], np.array([0])
    sides = np.arange(len(names)) != _TARGET
    model.roster = Entry("roster", names=names, is_source=sides, rows=np.array(counts, np.int64))
    model.own_scalers = None
    if (memory := model.memory) is not None:
        targets = [(each, _TARGET) for each in (memory.target, memory.labelled_target) if each]
        for sample, code in [*zip(memory.sources, codes, strict=True), *targets]:
            sample.domains = np.full(len(sample.weights), code, np.int32)
    return codes


def _pool_sources(model: Entry, codes: Array) -> None:
    """The default takes its sources as one, in which each keeps its scaler and its maps."""
    for maps in (model.alignment, model.head):
        maps.own = Entry("own-maps", separate=dict(zip(codes.tolist(), maps.sources, strict=True)))
        maps.sources = maps.sources[:1]
    scalers, model.source_scalers = model.source_scalers, model.source_scalers[:1]
    if scalers[0].factor is not None:
        factors = np.array([each.factor for each in scalers])
        shifts = [0 * factors[0] if each.shift is None else each.shift for each in scalers]
        model.own_scalers = Entry("moves", codes=codes, shift=np.array(shifts), factor=factors)


def _default_fit(model: Entry, verdict: dict[str, Any]) -> Entry:
    old, head, width = model.alignment.statistics, model.head, model.schema.width
    if teacher := old.teacher:
        coding, shared, members = teacher.coding, teacher.shared, teacher.members
        sharpness, rows, is_table = teacher.sharpness, teacher.rows, teacher.is_table
    else:  # The earliest had one model of the source, on rows as they are.
        coding, sharpness, is_table = old.source.coding, 1.0, False
        rows = int(model.roster.rows[model.roster.is_source].sum())
        wide = model.schema.kind == "sparse" and width > _NARROW_COLUMNS
        shift = None if wide else np.zeros(width)
        shared = Entry("placement", shift=shift, factor=1.0, low=-np.inf, high=np.inf)
        factor, ones = head.sharpness / coding.unit, np.ones(len(coding.unit))
        only = Entry("blend", terms=((head.sources[0], factor),), offset=-coding.centre * factor)
        member = {"model": only, "factor": 1.0, "offset": 0 * ones, "weight": ones, "error": 1.0}
        members = {"rbf": Entry("ensemble-member", **member)}

    fence = Entry("placement", shift=None, factor=1.0, low=shared.low, high=shared.high)
    inverse, placement = Entry("placement"), fence
    earlier = old.previous and old.previous.placement
    if shared.shift is not None:
        factor, fence.shift = np.where(shared.factor, shared.factor, 1), 0 * shared.shift
        inverse = Entry("placement", shift=-shared.shift * factor, factor=1 / factor)
        if earlier and earlier.shift is not None:  # What is left of it for rows in the view.
            shift = (earlier.shift - shared.shift) * factor
            placement = changed(earlier, shift=shift, factor=earlier.factor / factor)
    features = model.alignment.sources[0]
    source = Entry(
        "source-model",
        coding=coding,
        view=changed(shared, low=-np.inf, high=np.inf),
        fence=fence,
        members=members,
        features=composed(inverse, features.maps[0] if features.maps else features),
        is_table=is_table,
        held_out={"sharpness": sharpness, "rows": rows, "score": verdict["source_score"]},
    )
    count = len(model.memory.target.weights) if model.memory else 0
    fit = Entry("domain-fit", placement=placement, verdict=verdict, count=count)
    return Entry("default-fit", source=source, fits={_TARGET: fit})
