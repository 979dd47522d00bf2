"""Format 2 kept samples of rows, and each target's map had the learners inside it.

Those maps stay whole. The rows stay too, until the model is saved again.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Block
from dkalign.store.migrations.entries import Entry, become, changed, entries, fields_of

_SOURCE, _TARGET = 0, 1
_DROPPED_KEYS = ("consensus", "departure", "detail")


def migrate(root: Any, digest: str) -> None:
    """`digest` is what streams know the model by."""
    if isinstance(root, list) and "_words" in root[1]:  # Where format 1 kept them.
        root[1]["encoding_"].moved_words = root[1].pop("_words")
    for model in entries(root, "model"):
        model.id = vars(model).pop("origin", None) or digest
        if logs := entries(model, "log-counts"):
            _take_logs_first(model, logs)
        if any(each.kernel.name != "precomputed" for each in entries(model, "kernel-basis")):
            model.has_earlier_landmarks = True
        if model.memory is not None:
            model.memory = _memory(model.memory)
        if model.method._tag == "default-method":
            _separate_fits(model)
        model.domain_index = vars(model).pop("roster")


def _take_logs_first(model: Entry, steps: list[Entry]) -> None:
    """The view took the logs of each row of whole numbers. Now they are taken before it."""
    model.schema = changed(model.schema, counts=True)
    for step in steps:
        become(step, Entry("placement"))
    for sample in entries(model.memory, "sample"):
        sample.rows = _logs(sample.rows)


def _logs(block: Block) -> Block:
    rows = sp.csr_array(block, copy=True)
    owner = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    is_raw = np.bincount(owner, (rows.data % 1 != 0) | (rows.data < 0))[owner] == 0
    totals = np.bincount(owner, rows.data)[owner].clip(1)
    rows.data[is_raw] = np.log1p(1e4 * rows.data[is_raw] / totals[is_raw])
    return rows if sp.issparse(block) else rows.toarray()


def _memory(old: Entry) -> Entry:
    return Entry(
        "memory",
        kept_sources=old.sources,
        kept_targets=_by_domain(old.target),
        kept_labels=_by_domain(old.labelled_target) if old.labelled_target else {},
        lost_labels={},
        capacity=old.capacity,
        target_columns=old.target_columns,
        domain_columns=old.domain_columns,
    )


def _by_domain(sample: Entry) -> dict[int, Entry]:
    parts = {name: part for name, part in fields_of(sample).items() if part is not None}
    return {
        code: Entry(
            "sample", **{k: e[np.flatnonzero(sample.domains == code)] for k, e in parts.items()}
        )
        for code in np.unique(sample.domains).tolist()
    }


def _separate_fits(model: Entry) -> None:
    head, features, state = model.head, model.alignment, model.alignment.statistics
    source, stored = state.source, {_SOURCE: (head.sources[0], features.sources[0])}
    stored[_TARGET] = head.target, features.target
    for code, scores in (head.own.separate if head.own else {}).items():
        stored[code] = scores, features.own.separate[code]
    weights = np.array([member.weight for member in source.members.values()])
    if model.memory is None:  # Format 1 lacks it, and here no row is left to derive it from.
        source.held_out.setdefault("size", 1.0)

    fits = {}
    for code, maps in stored.items():
        old = state.fits.get(code) or Entry("domain-fit", placement=source.fence, verdict={})
        verdict = {key: each for key, each in old.verdict.items() if key not in _DROPPED_KEYS}
        signs = verdict.pop("signs", {})
        fits[code] = Entry(
            "domain-fit",
            column_map=old.placement,
            weights=weights,
            verdict=verdict,
            signs=signs if "chance" in signs else {},
            sharpness=head.sharpness / source.held_out["sharpness"],
            count=old.count or 0,
            stored=maps,
        )
    shares = [
        e.verdict["weights"].get("scaling", 0) for e in fits.values() if e.signs.get("aligned")
    ]
    state.fits, state.scaled = fits, (float(sum(shares)), len(shares))
    source.clipping = vars(source).pop("fence")
    if "dissent" in source.held_out:
        source.held_out["disagreement"] = source.held_out.pop("dissent")
    head.own = features.own = None
    head.sharpness = source.held_out["sharpness"]
