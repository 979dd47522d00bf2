"""Fold a target batch into a fitted model, without the source."""

from __future__ import annotations

from dataclasses import replace

from dkalign.alignment.core.model import Memory, Model
from dkalign.alignment.core.problem import Forgetful, Update
from dkalign.alignment.core.samples import Sample
from dkalign.alignment.core.survey import Survey, Table, survey
from dkalign.alignment.features.scaling import Scaler
from dkalign.alignment.learners.heads import train_on_samples
from dkalign.blocks.engine import single_threaded_blas

# Past this novelty the target has jumped, and what came before all but loses its weight.
_JUMP, _AFTER_A_JUMP = 0.4, 1e-9


def adapt_model(model: Model, batch: Table, half_life: float | None) -> Model:
    """A new model; the old one is untouched. A batch's rows weigh alike, whatever their order."""
    kept_share = 1.0 if half_life is None else 0.5 ** (len(batch.rows) / half_life)
    step = model.batches + 1
    memory, novelty = model.memory, 0.0
    if memory is not None:
        (found,) = survey([batch], model.task, False, memory.capacity, model.seed + step)
        novelty = _novelty(model, memory.target, found.sample)
        share = kept_share * (_AFTER_A_JUMP if novelty > _JUMP else 1)
        memory = _remembering(model, memory, found, share, step)
    scaler = _target_scaler(model, memory)
    sources = zip(memory.sources, model.source_scalers, strict=True) if memory else ()
    update = Update(
        batch.rows.map(scaler),
        kept_share,
        scaler is not model.target_scaler,
        novelty,
        tuple(sample.mapped(source_scaler) for sample, source_scaler in sources),
        memory.target.mapped(scaler) if memory else None,
        memory.labelled_target.mapped(scaler) if memory and memory.labelled_target else None,
        model.task,
        model.seed,
        step,
        model.target_rows,
        model.head,
    )
    with single_threaded_blas():
        alignment = model.method.adapt(model.alignment, update)
        head = alignment.head
        if head is None and model.head is not None and model.task is not None:
            head = train_on_samples(model.task, alignment, update.sources, update.labelled_target)
    return replace(
        model,
        target_scaler=scaler,
        alignment=replace(alignment, head=None, fitted_sources=None),
        head=head,
        memory=memory,
        target_rows=model.target_rows + len(batch.rows),
        batches=step,
    )


def _novelty(model: Model, known: Sample, batch: Sample) -> float:
    if not isinstance(model.method, Forgetful):
        return 0.0
    known, batch = (sample.mapped(model.target_scaler) for sample in (known, batch))
    return model.method.novelty(model.alignment, known, batch)


def _remembering(
    model: Model, memory: Memory, found: Survey, kept_share: float, step: int
) -> Memory:
    def folded(old: Sample | None, new: Sample | None) -> Sample | None:
        old = old and old.scaled(kept_share)
        new = new and replace(new, positions=new.positions + model.target_rows)
        both = old.joined(new) if old and new else old or new
        return both and both.thinned(memory.capacity, model.seed, f"reservoir {step}")

    columns = memory.target_columns
    if columns is not None and found.columns is not None:
        columns = columns.scaled(kept_share).merge(found.columns)
    return replace(
        memory,
        target=folded(memory.target, found.sample) or memory.target,
        labelled_target=folded(memory.labelled_target, found.labelled),
        target_columns=columns,
    )


def _target_scaler(model: Model, memory: Memory | None) -> Scaler:
    """The scaler stays until it is stale, because a new one voids the target's statistics."""
    if memory is None or memory.target_columns is None:
        return model.target_scaler
    fresh = Scaler.zscore(memory.target_columns, model.schema.dtype, model.schema.kind == "sparse")
    return fresh if model.target_scaler.is_stale(fresh) else model.target_scaler
