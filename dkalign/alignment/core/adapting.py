"""Fold a target batch into a fitted model, without the source."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dkalign.alignment.core.model import Memory, Model
from dkalign.alignment.core.problem import Alignment, DomainWise, Head, Update
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.survey import Survey, Table, survey
from dkalign.alignment.domains import matching
from dkalign.alignment.domains.moments import column_sums, zscores
from dkalign.alignment.domains.roster import TARGET, Roster
from dkalign.alignment.features.scaling import Scaler
from dkalign.alignment.learners.heads import train_on_samples
from dkalign.blocks.engine import single_threaded_blas
from dkalign.linalg.arrays import Array

_AFTER_A_JUMP = 1e-9  # What came before all but loses its weight.


def adapt_model(model: Model, roster: Roster, batch: Table, half_life: float | None) -> Model:
    """A new model; the old one is untouched. The `roster` has the batch's rows in it.

    A batch's rows weigh alike, whatever their order, and age only their own domain's.
    """
    kept_shares, latest = np.ones(len(roster)), None
    if half_life is not None:
        kept_shares[batch.domains] = np.maximum(0.5 ** (batch.counts / half_life), 1e-100)  # type: ignore[operator]
    new = replace(model, roster=roster, batches=model.batches + 1, origin=None)
    if (memory := model.memory) is not None:
        (found,) = survey([batch], model.task, False, memory.capacity, model.seed + new.batches)
        kept_shares[_jumped(model, memory, found.by_domain)] *= _AFTER_A_JUMP
        new = _rescaled(
            replace(new, memory=_remembering(model, found, kept_shares)), batch, found, kept_shares
        )
        memory, latest = new.memory, found.by_domain
    normalised, codes = new.normalise.sample, batch.row_codes
    update = Update(
        batch.rows.map_paired(new.normalise, codes),
        codes,
        batch.domains,
        kept_shares,
        new.target_scaler is not model.target_scaler,
        tuple(map(normalised, memory.sources)) if memory else (),
        normalised(memory.target) if memory else None,
        latest and normalised(latest),
        normalised(memory.labelled_target) if memory and memory.labelled_target else None,
        bool(memory and found.labelled),
        model.task,
        model.seed,
        roster,
    )
    with single_threaded_blas():
        alignment = _realigned(model, update)
        head = alignment.head or _retrained(replace(new, alignment=alignment), update)
    return replace(new, alignment=replace(alignment, head=None, fitted_sources=None), head=head)


def _realigned(model: Model, update: Update) -> Alignment:
    """An only target is the frame, which follows it. Once there are others, the frame stays."""
    alone = model.alignment.own is None and update.domains.tolist() == [TARGET]
    if alone or isinstance(model.method, DomainWise):
        return model.method.adapt(model.alignment, update)
    return matching.adapted(model.alignment, update, getattr(model.method, "reg", None))


def _retrained(model: Model, update: Update) -> Head | None:
    alignment, labelled = model.alignment, update.labelled_target
    if model.head is None or model.task is None:
        return None
    if alignment.own is None:
        return train_on_samples(model.task, alignment, update.sources, labelled)
    sources = [model.features.sample(sample) for sample in update.sources]
    labelled = labelled and model.features.sample(labelled)
    head = train_on_samples(model.task, matching.as_they_are(alignment), sources, labelled)
    return matching.after_maps(alignment, head)


def _jumped(model: Model, memory: Memory, batch: Sample) -> list[int]:
    if not isinstance(method := model.method, DomainWise):
        return []

    def has_jumped(code: int) -> bool:
        known, new = (model.normalise.sample(s.of_domain(code)) for s in (memory.target, batch))
        return method.has_jumped(model.alignment, known, new)

    return list(filter(has_jumped, np.intersect1d(memory.target.codes, batch.codes).tolist()))


def _remembering(model: Model, found: Survey, kept_shares: Array) -> Memory:
    memory = model.memory
    assert memory is not None

    def folded(old: Sample | None, new: Sample | None) -> Sample | None:
        old = old and old.scaled(kept_shares[old.codes])
        new = new and replace(new, positions=new.positions + model.target_rows)
        both = old.joined(new) if old and new else old or new
        purpose = f"reservoir {model.batches + 1}"
        return both and both.shared_out(memory.capacity, model.seed, purpose)

    return replace(
        memory,
        target=folded(memory.target, found.by_domain) or memory.target,
        labelled_target=folded(memory.labelled_target, found.labelled),
    )


def _rescaled(model: Model, batch: Table, found: Survey, kept_shares: Array) -> Model:
    """With the z-scores of the batch's domains brought up to date, if the model has any."""
    memory = model.memory
    assert memory is not None
    if (pool := memory.target_columns) is None or found.columns is None:
        return model
    if memory.domain_columns is None and batch.domains.tolist() == [TARGET]:
        columns = pool.scaled(kept_shares[TARGET]).merge(found.columns)
        fresh = Scaler.zscore(columns, model.schema.dtype, model.schema.kind == "sparse")
        # The scaler stays until it is stale, because a new one voids the target's statistics.
        scaler = fresh if model.target_scaler.is_stale(fresh) else model.target_scaler
        return replace(model, memory=replace(memory, target_columns=columns), target_scaler=scaler)
    sums = column_sums(batch, pool.mean)
    if memory.domain_columns is not None:
        sums = memory.domain_columns.faded(kept_shares) + sums
    own = zscores(sums.only(batch.domains), pool, batch.rows).over(model.own_scalers)
    return replace(model, memory=replace(memory, domain_columns=sums), own_scalers=own)
