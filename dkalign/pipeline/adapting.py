"""Fold a target batch into a fitted model, without the source."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dkalign.blocks.engine import single_threaded_blas
from dkalign.core.domains.grouping import for_each_domain
from dkalign.core.domains.index import TARGET, DomainIndex
from dkalign.core.domains.moments import column_sums, zscores
from dkalign.core.geometry.scaling import Scaler
from dkalign.core.problem import Alignment, DomainWise, Head, Update
from dkalign.core.samples import Sample
from dkalign.core.survey import Survey, Table
from dkalign.learners.heads import train_on_samples
from dkalign.linalg.arrays import Array
from dkalign.linalg.neighbourhoods import FEWEST_MEMBERS
from dkalign.maps import domains as matching
from dkalign.pipeline.following import DECISION_ROWS, Before, DomainState, Follower
from dkalign.pipeline.identity import adapted_id
from dkalign.pipeline.memory import Memory
from dkalign.pipeline.misses import with_misses
from dkalign.pipeline.model import Model
from dkalign.pipeline.scales import in_scale

_FORGOTTEN = 1e-9


def adapt_model(
    model: Model, domain_index: DomainIndex, batch: Table, half_life: float | None
) -> Model:
    """A new model; the old one is untouched. The `domain_index` has the batch's rows in it.

    A batch's rows weigh alike, whatever their order, and age only their own domain's.
    """
    batch = replace(batch, rows=in_scale(model.schema, batch.rows, batch.codes))
    kept_shares = np.ones(len(domain_index))
    if half_life is not None:
        kept_shares[batch.domains] = np.maximum(0.5 ** (batch.counts / half_life), 1e-100)  # type: ignore[operator]
    if not model.has_target:  # The source stood in for it.
        kept_shares[TARGET] = _FORGOTTEN
    has_target = model.has_target or TARGET in batch.domains
    new = replace(
        model, domain_index=domain_index, batches=model.batches + 1, has_target=has_target
    )
    new = _rescaled(new, batch, kept_shares)
    states = followed(new, batch, kept_shares, model.target_rows, {})
    new = with_states(new, states)

    memory, codes, normalised = new.memory, batch.row_codes, new.normalise.sample
    rows = batch.rows.map_paired(new.normalise, codes)
    with single_threaded_blas():
        if isinstance(model.method, DomainWise):
            fits = {code: each.fit for code, each in states.items()}
            alignment = model.method.joined(
                model.alignment, fits, rows, codes, kept_shares, domain_index
            )
            head = alignment.head
        else:
            update = Update(
                rows,
                codes,
                batch.domains,
                kept_shares,
                new.target_scaler is not model.target_scaler,
                tuple(map(normalised, memory.sources)) if memory else (),
                normalised(memory.target) if memory and memory.kept_sources else None,
                memory.labelled_target and normalised(memory.labelled_target) if memory else None,
                model.seed,
            )
            alignment = _realigned(model, update)
            head = _retrained(replace(new, alignment=alignment), update, batch.labels is not None)
    alignment = replace(alignment, head=None, fitted_sources=None)
    new = replace(new, alignment=alignment, head=head, id=adapted_id(model, batch, states))
    return with_misses(new, model)


def with_states(model: Model, states: dict[int, DomainState]) -> Model:
    """With these domains' footprints and rows."""
    footprints = {code: each.footprint for code, each in states.items() if each.footprint}
    model = replace(model, footprints=model.footprints | footprints)
    if (memory := model.memory) is None:
        return model
    labels = {code: each.labelled for code, each in states.items() if each.labelled}
    memory = memory.with_latest({k: e.rows for k, e in states.items() if e.rows}, labels)  # type: ignore[misc]
    lost = memory.lost_labels | {code: each.lost for code, each in states.items() if each.lost}
    seen = memory.seen
    if labels and seen:
        seen = seen.with_labelled(Sample.pooled([*labels.values()]))
    return replace(model, memory=replace(memory, lost_labels=lost, seen=seen))


def followed(
    model: Model,
    batch: Table,
    kept_shares: Array,
    first_row: int,
    hints: Mapping[int, Any],
    found: Survey | None = None,
) -> dict[int, DomainState]:
    """The new state of each domain in the batch. A fit has `found` an only target's samples."""
    memory, method = model.memory or Memory((), {}, {}, {}, 0), model.method
    places, keeping = memory.places(len(batch.domains)) if memory.capacity else (0, 0)
    decider = None
    fits: Mapping[int, Any] = {}
    if isinstance(method, DomainWise):
        decider, fits = method.decider(model.alignment)
    before = {}
    for rank, code in enumerate(batch.domains[np.argsort(-batch.counts, stable=True)].tolist()):  # type: ignore[operator]
        state = DomainState(
            model.footprints.get(code),
            fits.get(code),
            memory.kept_targets.get(code),
            memory.kept_labels.get(code),
            memory.lost_labels.get(code, 0),
        )
        if code == TARGET and (not first_row or kept_shares[code] == _FORGOTTEN):
            state = DomainState(fit=state.fit)
        before[code] = Before(state, kept_shares[code], rank < keeping, hints.get(code))
    follower = Follower(model.sketch, model.normalise, decider, places, model.seed, first_row)
    if found is not None:
        (code,) = before
        return {code: follower(code, found.sample, found.labelled, before[code])}
    most, seed = max(places, DECISION_ROWS), model.seed + model.batches
    return for_each_domain("domains", batch, model.task, most, seed, follower, before)


def _realigned(model: Model, update: Update) -> Alignment:
    """An only target is the frame, which follows it. Once there are others, the frame stays."""
    if model.alignment.own is None and update.domains.tolist() == [TARGET]:
        return model.method.adapt(model.alignment, update)  # type: ignore[attr-defined, no-any-return]
    return matching.adapted(model.alignment, update, getattr(model.method, "reg", None))


def _retrained(model: Model, update: Update, has_labels: bool) -> Head | None:
    alignment, labelled = model.alignment, update.labelled_target
    if model.head is None or model.task is None:
        return None
    if alignment.own is None:
        return train_on_samples(model.task, alignment, update.sources, labelled)
    if not has_labels and (
        model.head.own or model.head.of_features
    ):  # The frame has stayed, and so may what was learnt in it.
        return matching.with_maps(alignment, model.head)
    sources = [model.features.sample(sample) for sample in update.sources]
    labelled = labelled and model.features.sample(labelled)
    head = train_on_samples(model.task, matching.as_they_are(alignment), sources, labelled)
    return matching.after_maps(alignment, head)


def _rescaled(model: Model, batch: Table, kept_shares: Array) -> Model:
    """With the z-scores of the batch's domains brought up to date, if the model has any."""
    memory = model.memory
    if memory is None or (pool := memory.target_columns) is None:
        return model
    sums = column_sums(batch, pool.mean)
    if memory.domain_columns is None and batch.domains.tolist() == [TARGET]:
        columns = pool.scaled(kept_shares[TARGET]).merge(sums.pooled)
        if columns.count < FEWEST_MEMBERS:
            return model
        fresh = Scaler.zscore(columns, model.schema.dtype, model.schema.kind == "sparse")
        # The scaler stays until it is stale, because a new one voids the target's statistics.
        scaler = fresh if model.target_scaler.is_stale(fresh) else model.target_scaler
        return replace(model, memory=replace(memory, target_columns=columns), target_scaler=scaler)
    if memory.domain_columns is not None:
        sums = memory.domain_columns.faded(kept_shares) + sums
    own = zscores(sums.only(batch.domains), pool, batch.rows).over(model.own_scalers)
    return replace(model, memory=replace(memory, domain_columns=sums), own_scalers=own)
