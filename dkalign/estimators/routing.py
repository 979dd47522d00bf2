"""Give every row of a call its own domain's map. This is settled once, however it is chunked."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from dkalign.blocks.engine import locally
from dkalign.blocks.passes import glimpse
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import constant
from dkalign.core.domains.footprints import FEWEST_ROWS
from dkalign.core.domains.index import SOURCE, TARGET, DomainIndex
from dkalign.core.problem import DomainWise
from dkalign.data.dataset import Codes, Dataset
from dkalign.data.matrices import BlockCheck, checked_rows
from dkalign.data.names import code_of, is_negative, listed
from dkalign.errors import InputError, option, warn
from dkalign.linalg.arrays import Block
from dkalign.maps.domains import can_match
from dkalign.pipeline.model import Model
from dkalign.pipeline.recognition import LOOKED_AT, Nearest, Whose, recognised
from dkalign.pipeline.scales import in_scale

LOCAL_ROWS = 20_000
"""Shipping fewer to a cluster would take longer than using them."""

_NEW_NAME = "the new rows"
_CHECKED_ROWS = 2048


@dataclass(frozen=True)
class Route:
    """A `model` that has maps for the `new` domains too, and the `owner` of rows without a name."""

    model: Model
    owner: int | Nearest = TARGET
    new: tuple[Any, ...] = ()

    @classmethod
    def of(cls, model: Model, data: Dataset, domain: Any, adapt: bool | None) -> Route:
        """With `adapt`, rows without a name are a new domain; with False, no domain is new."""
        if adapt is not None and not isinstance(adapt, bool | np.bool_):
            raise InputError(f"adapt must be None, True or False, not {adapt!r}.")
        if data.domains is None and domain is not None:
            return cls(model, _named_code(model.domain_index, domain))
        if adapt is False or not len(data) or domain == "source":
            return cls(model)
        if data.domains is None and adapt is None and len(data) < FEWEST_ROWS:
            return cls(model)
        with nullcontext() if data.is_lazy or len(data) > LOCAL_ROWS else locally():
            if data.domains is None:
                return cls._of_unnamed(model, data, adapt)
            return cls._of_named(model, data, domain, adapt)

    def codes(self, data: Dataset, domain: Any) -> Codes:
        """One for all rows, or one for each. A name on both sides means the target."""
        if (names := data.domains) is None:
            if isinstance(self.owner, int):
                return self.owner
            schema = self.model.schema
            rows = in_scale(schema, _checked(self.model, data))
            if isinstance(rows, Rows):
                return rows.map(self.owner, tail=(), dtype=np.int64, kind="dense")
            return self.owner(rows)
        if domain not in (None, "source", "target"):
            raise InputError('Beside sample_domain, domain can only be "source" or "target".')
        codes = [code_of(self.model.domain_index, name, domain) for name in names.distinct]
        if domain == "source" and None in codes:
            raise _not_seen(self.model.domain_index, names.distinct[codes.index(None)])
        return names.spread(np.array([TARGET if e is None else e for e in codes], np.int32))

    @classmethod
    def _of_unnamed(cls, model: Model, data: Dataset, adapt: bool | None) -> Route:
        # An aligner by itself is the papers' map of its target, whatever the rows.
        is_bare = model.memory is None and len(model.domain_index.side(source=False)) < 2
        if model.sketch is None or model.alignment.facts["method"] == "none":
            return cls(model)
        if adapt is None:
            whose = TARGET if is_bare else recognised(model, _sample(model, data, LOOKED_AT))
            if not isinstance(whose, Whose):
                return cls(model, whose)
        if not can_meet_domains(model):
            _warn_of_pooled_map(model, "these rows, which are unlike the fitted ones")
            return cls(model)
        name = np.array(f"{_NEW_NAME} {model.batches + 1}", object)
        names = constant(len(data), name) if data.is_lazy else np.full(len(data), name)
        met = _met(model, replace(data, sample_domain=names), adapt)
        return cls(met, met.domain_index.find(name.item(), False) or TARGET, (data.name,))

    @classmethod
    def _of_named(cls, model: Model, data: Dataset, side: Any, adapt: bool | None) -> Route:
        assert data.domains is not None
        names = data.domains
        is_new = np.array(
            [code_of(model.domain_index, name, side) is None for name in names.distinct]
        )
        new = tuple(name for name, each in zip(names.distinct, is_new, strict=True) if each)
        if not new:
            return cls(model)
        if not can_meet_domains(model):
            _warn_of_pooled_map(model, listed(list(new)))
            return cls(model)
        rows = data if is_new.all() else data.select(names.spread(is_new))
        return cls(_met(model, rows, adapt), TARGET, new)


def require_same_measurement(model: Model, data: Dataset) -> None:
    """Refuse new domains that no map can bring to the source."""
    if model.correlations is None or model.sketch is None:
        return
    rows, parts = model.sketch(_sample(model, data, _CHECKED_ROWS)), [(None, slice(None))]
    if (names := data.domains) and len(names.distinct) > 1:
        places = glimpse("domains", names.positions, _CHECKED_ROWS)
        parts = [(names.distinct[at], places == at) for at in np.unique(places)]
    for name, own in parts:
        if fault := model.correlations.contradiction(rows[own]):
            whose = "These rows" if name is None else f"The rows of {name!r}"
            raise InputError(
                f"{whose} cannot be what the model was fitted on, under any map: {fault}. Check "
                f"the file and its columns. To go on regardless, pass {option('adapt', True)}."
            )


def can_meet_domains(model: Model) -> bool:
    """Whether a domain that was not fitted can get a map."""
    if isinstance(model.method, DomainWise):
        return model.sketch is not None
    if not model.has_target and model.memory and model.task and not model.memory.knows(model.task):
        return False  # Its first target becomes the frame, in which the source is learnt anew.
    return can_match(model.alignment)


def _met(model: Model, data: Dataset, adapt: bool | None) -> Model:
    """Labels that came with the rows are for scoring, and take no part."""
    from dkalign.estimators.tables import batch_of
    from dkalign.pipeline.adapting import adapt_model

    if adapt is None:
        require_same_measurement(model, data)
    return adapt_model(model, *batch_of(model, replace(data, labels=None, weights=None)), None)


def _checked(model: Model, data: Dataset) -> Block | Rows:
    if data.is_lazy:
        return checked_rows(data, model.schema)
    return BlockCheck(data.name, model.schema.kind, model.schema.dtype, data.names)(data.X, 0)


def _sample(model: Model, data: Dataset, count: int) -> Block:
    rows = _checked(model, data) if len(data) <= LOCAL_ROWS else checked_rows(data, model.schema)
    return in_scale(model.schema, glimpse("recognising", rows, count))


def _warn_of_pooled_map(model: Model, whose: str) -> None:
    if model.alignment.facts["method"] != "none":
        warn(
            f"This model cannot fit a map for {whose}, so they get the target's. Fit it with them."
        )


def _named_code(domain_index: DomainIndex, domain: Any) -> int:
    if isinstance(domain, bool) or not isinstance(domain, str | Integral):
        raise InputError(f'domain must be "target", "source" or a domain\'s name, not {domain!r}.')
    if domain == "source" and len(sources := domain_index.side(source=True)) > 1:
        raise InputError(
            "There are several sources, so domain must be one of their ids: "
            f"[{listed([domain_index.name(code) for code in sources])}]."
        )
    if domain in ("source", "target"):
        return SOURCE if domain == "source" else TARGET
    if (code := code_of(domain_index, domain)) is None and not is_negative(domain):
        raise _not_seen(domain_index, domain)
    return TARGET if code is None else code


def _not_seen(domain_index: DomainIndex, name: Any) -> InputError:
    known = listed([each for each in domain_index.names if each is not None] or [1])
    return InputError(
        f'Source {name!r} was not seen in fit. The domain must be "target", "source" or one of '
        f"{known}."
    )
