"""Prepare a model and a batch so that every row has a map: its own domain's, if there is one."""

from __future__ import annotations

import os
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from dkalign.alignment.domains.roster import TARGET, Roster
from dkalign.blocks.rows import Rows
from dkalign.blocks.sources import constant
from dkalign.errors import option, warn
from dkalign.estimators.names import Names, read_names
from dkalign.io.datasets import Batch
from dkalign.io.features.featurizers import encoding_of
from dkalign.io.formats.column_names import listed
from dkalign.io.storage.row_sources import selected
from dkalign.linalg.arrays import Array

POOLED = -1
"""What the estimators call the target that has no name."""


def with_names(model: Any, batch: Batch, place: str) -> Batch:
    """If the model has domains and the rows name none, they are the only or the pooled target's."""
    roster, by = model.state_.roster, encoding_of(model).columns.by
    if batch.sample_domain is not None or (roster.rows[TARGET] and not by):
        return batch
    name = roster.names[TARGET]
    if len(batch) and (name is not None or len(roster.side(source=False)) > 1):
        lacks = f"has no column {by!r}" if by else "does not name its rows' domains"
        whose = "the pooled target's map" if name is None else f"the map of {name!r}"
        remedy = " Add that column." * bool(by)
        warn(f"{place} {lacks}, so its rows get {whose}, which may not suit them.{remedy}")
    return _all_named(batch, POOLED if name is None else name)


def with_pooled_maps(model: Any, names: Names | None) -> Any:
    """A model that knows these names, and gives those that were new the pooled target's map."""
    state = model.state_
    if names is None or not (new := new_names(state.roster, names)):
        return model
    roster, _ = state.roster.enrolled(new, np.zeros(len(new), np.int64), source=False)
    model = copy(model)
    model.state_ = replace(state, roster=roster)
    return model


def with_own_maps(model: Any, batch: Batch, place: str) -> tuple[Any, Batch, list[Any]]:
    """Also gives the new domains, which it has adapted to. Rows that name none are one of them."""
    if batch.sample_domain is None:
        batch = _all_named(batch, os.path.basename(place.rstrip("/")))
    names = names_of(batch)
    if names is None or not (new := new_names(model.state_.roster, names)):
        return model, batch, []
    theirs = part_of(batch, rows_named(names, set(new)))
    return copy(model).adapt(theirs.X, sample_domain=theirs.sample_domain), batch, new


def warn_of_new(model: Any, names: Names | None, can_adapt: bool) -> None:
    if names and (new := [n for n in new_names(model.state_.roster, names) if n != POOLED]):
        remedy = option("adapt", True) if can_adapt else "`dkalign predict --adapt`"
        warn(
            f"The model has no map for {listed(map(str, new))}, so those rows get the pooled "
            f"target's, which may not suit them. To fit their own, use {remedy}."
        )


def names_of(batch: Batch) -> Names | None:
    if batch.sample_domain is None or not len(batch):
        return None
    return read_names(batch.sample_domain, "sample_domain", len(batch))


def code_of(roster: Roster, name: Any) -> int | None:
    """A name on both sides means the target. None if the model has seen no row of it."""
    if name is None or (name == POOLED and roster.rows[TARGET]):
        return TARGET
    code = roster.find(name, source=False)
    return roster.find(name, source=True) if code is None else code


def new_names(roster: Roster, names: Names) -> list[Any]:
    return [name for name in names.distinct if code_of(roster, name) is None]


def rows_named(names: Names, chosen: set[Any]) -> Array:
    return np.array([name in chosen for name in names.distinct])[names.in_memory]


def part_of(batch: Batch, chosen: Array) -> Batch:
    """The rows where `chosen` is true, which must be some. Lazy rows stay where they are."""
    if chosen.all():
        return batch
    columns = {name: getattr(batch, name) for name in ("X", "ids", "labels", "sample_domain")}
    parts: Any = {
        name: selected(each, chosen) for name, each in columns.items() if each is not None
    }
    return replace(batch, **parts)


def _all_named(batch: Batch, name: Any) -> Batch:
    count, value = len(batch), np.array(name, object)
    names = constant(count, value) if isinstance(batch.X, Rows) else np.full(count, value)
    return replace(batch, sample_domain=names)
