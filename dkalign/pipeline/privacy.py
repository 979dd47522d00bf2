"""A model as it leaves the process: with nobody's rows, unless the user has asked for them."""

from __future__ import annotations

from dataclasses import replace

from dkalign.errors import InputError, option, warn
from dkalign.maps.domains import Matched
from dkalign.maps.kernel.method import KernelMethod
from dkalign.pipeline.model import Model
from dkalign.selection.fits import DefaultFit


def without_rows(model: Model) -> Model:
    """Its samples give way to means. It predicts the same, for new domains too."""
    alignment, memory = model.alignment, model.memory
    if memory and memory.consent:
        return model
    if isinstance(state := alignment.statistics, DefaultFit) and state.sums:
        alignment = replace(alignment, statistics=replace(state, sums=state.sums.of_several_rows()))
    if isinstance(matched := alignment.matched, Matched):
        matched = replace(matched, targets=matched.targets.of_several_rows())
        alignment = replace(alignment, matched=matched)
    if memory and model.schema.kind != "object":  # Objects have no mean, and are saved by consent.
        memory = memory.saved
    return replace(model, alignment=alignment, memory=memory)


def require_consent(model: Model) -> None:
    """Some maps are made of rows. Those are saved only if the user chose them, or allows it."""
    method, facts = model.method, model.alignment.facts
    if model.memory and model.memory.consent:
        return
    if model.has_earlier_landmarks:
        warn(
            "The model's landmarks are rows, as its release chose them. Fit it again to hold none."
        )
    elif isinstance(method, KernelMethod):
        keep = f" or pass {option('keep_rows', True)}" * bool(model.memory)
        settings = method.settings
        if settings.solver == "exact" or settings.landmarks is not None:
            return
        if settings.kernel.is_linear or settings.kernel.name == "precomputed":
            return
        if model.schema.kind == "object":
            raise InputError(
                "This model's landmarks are some of its objects, so saving it would store them. "
                f'To allow that, name solver="exact" or landmarks={keep}.'
            )
        if facts["solver"] == "exact":
            raise InputError(
                "The exact solver's model is made of rows, so saving it would store them. Fit with "
                f"{option('solver', 'landmarks')} for a model that holds none. To allow rows, name "
                f"{option('solver', 'exact')}{keep}."
            )
