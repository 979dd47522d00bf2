"""Describe a fitted model in plain JSON values."""

from typing import Any

import numpy as np

from dkalign.core.tasks import Classification
from dkalign.data.features.featurizers import Featurizer
from dkalign.pipeline.model import Model
from dkalign.selection.verdict import verdict_of


def summarise(estimator: str, model: Model, steps: Featurizer) -> dict[str, Any]:
    scaler = model.target_scaler
    summary: dict[str, Any] = {
        "estimator": estimator,
        **model.alignment.facts,
        "n_features": model.schema.width,
        "input": f"{model.schema.kind} {model.schema.dtype}",
        "normalize": "l2" if scaler.unit else None if scaler.factor is None else "zscore",
        "source_rows": model.source_rows,
        "target_rows": model.target_rows,
        "adapted_batches": model.batches,
        "seed": model.seed,
    }
    about = {"features": steps.panel.counts, "notes": steps.notes}
    summary |= {key: value for key, value in about.items() if value}
    for key, source in {"source_ids": True, "target_ids": False}.items():
        if len(codes := model.domain_index.side(source)) > 1:
            summary[key] = [model.domain_index.name(code) for code in codes]
    if summary["method"] == "auto":
        summary["verdict"] = verdict_of(model.alignment.statistics, model.domain_index)
    if isinstance(model.task, Classification):
        summary["classes"] = model.task.classes
    elif model.task is not None:
        summary["n_outputs"] = model.task.n_outputs
    if model.head is not None:
        summary["final_model"] = model.head.kind
    if model.memory is not None and model.memory.consent:
        kept = {"source": sum(map(len, model.memory.sources)), "target": len(model.memory.target)}
        summary["kept_rows"] = kept
    if model.provenance:
        summary["provenance"] = model.provenance
    return _plain(summary)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None
    return value if value is None or isinstance(value, bool | int | float | str) else str(value)
