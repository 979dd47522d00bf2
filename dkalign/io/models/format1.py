"""Translate the records of model format 1 as they are read.

That format knew one target, and stored the insides of the default's decision. A model's maps carry
over as they are, so it predicts what it did. The default's learners become the present one's.
"""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from dkalign.alignment.auto import Auto
from dkalign.alignment.auto.evidence import Evidence
from dkalign.alignment.auto.fits import DefaultFit, DomainFit
from dkalign.alignment.auto.source import SourceModel, held_out_figures
from dkalign.alignment.core.blends import Composed, Joined, blend
from dkalign.alignment.core.model import Memory, Model
from dkalign.alignment.core.problem import Alignment, Head
from dkalign.alignment.core.projection import RowMap
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.domains.maps import Moves, OwnMaps
from dkalign.alignment.domains.roster import TARGET, Roster
from dkalign.alignment.features.placement import NARROW_COLUMNS, Placement
from dkalign.alignment.learners.dataset import Coding
from dkalign.alignment.learners.ensemble import Member
from dkalign.linalg.arrays import Array

_INSIDES = (
    *("auto-affine", "auto-earlier", "auto-frame", "auto-habits", "auto-source", "auto-span"),
    *("auto-state", "auto-statistics", "auto-teacher", "column-profile", "landmarks"),
)
_JUDGED_ROWS = 512


def translated(tag: str, fields: dict[str, Any]) -> Any:
    """None for a record that format 2 has as it is."""
    if tag in _INSIDES:
        return SimpleNamespace(**fields)
    if tag in ("auto", "auto-method"):
        return Auto(landmarks=fields.get("landmarks"))
    return _model(**fields) if tag == "model" else None


def arrays_under(document: dict[str, Any], number: int) -> list[int]:
    """The arrays that this object of the document holds, in the order in which it first does."""
    seen, found = set(), []

    def visit(node: Any) -> None:
        if isinstance(node, dict) and isinstance(node.get("object"), int):
            if node["object"] not in seen:
                seen.add(node["object"])
                visit(document["objects"][node["object"]])
        elif isinstance(node, dict) and isinstance(node.get("array"), int):
            found.append(node["array"])
        elif isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                visit(child)

    visit({"object": number})
    return found


def _model(source_ids: Any, source_rows: Any, target_rows: int, **fields: Any) -> Model:
    roster, codes = Roster.empty().enrolled(source_ids, np.array(source_rows), source=True)
    roster = roster.enrolled([None], np.array([target_rows]), source=False)[0]
    if (memory := fields["memory"]) is not None:
        fields["memory"] = _with_codes(memory, codes)
    model = Model(roster=roster, own_scalers=None, **fields)
    if not isinstance(model.method, Auto):
        return model
    assert model.head is not None
    facts: Any = dict(model.alignment.facts)
    state = _default_fit(model, model.head, facts.pop("verdict"))
    return _with_pooled_sources(
        replace(model, alignment=replace(model.alignment, facts=facts, statistics=state)), codes
    )


def _with_codes(memory: Memory, codes: Array) -> Memory:
    def coded(sample: Sample, code: int) -> Sample:
        return replace(sample, domains=np.full(len(sample), code, np.int32))

    return replace(
        memory,
        sources=tuple(map(coded, memory.sources, codes)),
        target=coded(memory.target, TARGET),
        labelled_target=memory.labelled_target and coded(memory.labelled_target, TARGET),
    )


def _with_pooled_sources(model: Model, codes: Array) -> Model:
    """The default takes its sources as one, in which each keeps its scaler and its features."""
    if len(codes) == 1:
        return model

    def pooled(maps: Any) -> Any:
        own = OwnMaps(dict(zip(codes.tolist(), maps.sources, strict=True)))
        return replace(maps, sources=maps.sources[:1], own=own)

    scalers, own = model.source_scalers, None
    if scalers[0].factor is not None:
        factors = np.array([each.factor for each in scalers])
        shifts = [0 * factors[0] if each.shift is None else each.shift for each in scalers]
        own = Moves(codes, np.array(shifts), factors)
    maps = {"alignment": pooled(model.alignment), "head": pooled(model.head)}
    return replace(model, source_scalers=scalers[:1], own_scalers=own, **maps)


def _default_fit(model: Model, head: Head, verdict: dict[str, Any]) -> DefaultFit:
    old, memory = model.alignment.statistics, model.memory
    if teacher := getattr(old, "teacher", None):
        coding, shared, members = teacher.coding, teacher.shared, teacher.members
        sharpness, rows, is_table = teacher.sharpness, teacher.rows, teacher.is_table
    else:  # The earliest had one model of the source, on rows as they are.
        coding, sharpness, rows, is_table = old.source.coding, 1.0, model.source_rows, False
        wide = model.schema.kind == "sparse" and (model.schema.width or 0) > NARROW_COLUMNS
        shared = Placement(None if wide else np.zeros(model.schema.width or 0))
        only = _coded(head.sources[0], coding, head.sharpness)
        members = {"rbf": Member(only, 1.0, 0 * coding.unit, np.ones(coding.width), 1.0)}
    features = Composed(shared.inverse(), _directions(model.alignment))
    source = SourceModel(
        coding, shared.unclipped(), shared.fence(), members, features, is_table, {}
    )
    earlier = getattr(getattr(old, "previous", None), "placement", None)
    scores = _coded(head.target, coding, head.sharpness / sharpness)
    fit = DomainFit(
        source.fence if earlier is None else _after(source.view, earlier), scores, verdict
    )
    if memory is not None:
        kept = model.normalise.sample(Sample.pooled(memory.sources).thinned(_JUDGED_ROWS, 0, ""))
        judged = source.placed(kept)
        seen = np.array([member.calibrated(judged.rows) for member in members.values()])
        # The learners have seen these rows, so the stored score says how much that flatters them.
        figures = held_out_figures(source, judged, seen, Evidence())
        flattery = Evidence(flattery=max(figures["score"] - verdict["source_score"], 0))
        figures = held_out_figures(source, judged, seen, flattery)
        source = replace(source, held_out=figures | {"sharpness": sharpness, "rows": rows})
        target = model.normalise.sample(memory.target.evened(256, 0, "fitted"))
        fit = replace(fit, rows=source.view(target.rows), count=len(memory.target))
    return DefaultFit(source, {TARGET: fit})


def _coded(scores: RowMap, coding: Coding, sharpness: float) -> RowMap:
    factor = sharpness / coding.unit
    return blend([(scores, factor)], -coding.centre * factor)


def _directions(alignment: Alignment) -> RowMap:
    features = alignment.sources[0]
    return features.maps[0] if isinstance(features, Joined) else features


def _after(view: Any, whole: Placement) -> Placement:
    """What is left of the `whole` placement for rows that the `view` has placed."""
    if whole.shift is None:
        return whole
    factor = np.where(view.factor, view.factor, 1)
    return replace(whole, shift=(whole.shift - view.shift) * factor, factor=whole.factor / factor)
