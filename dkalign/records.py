"""Frozen dataclasses of plain data: what is saved, checkpointed and shipped to workers."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")

RECORDS: dict[str, type] = {}
"""The only classes that a stored file can name, by tag."""


@dataclass_transform(frozen_default=True, eq_default=False)
def record(tag: str) -> Callable[[type[T]], type[T]]:
    """Declare a storable dataclass.

    The tag and the field names are part of the format on disk: the class may move or be renamed,
    but a new field needs a default and any other change needs a migration. Fields hold None,
    numbers, strings, arrays, CSR arrays, other records, and tuples or dicts of these.
    """

    def declare(cls: type[T]) -> type[T]:
        cls.__getstate__ = field_values  # type: ignore[method-assign, assignment]
        cls.record_tag = tag  # type: ignore[attr-defined]
        RECORDS[tag] = dataclass(frozen=True, eq=False)(cls)
        return cls

    return declare


def field_values(instance: Any) -> dict[str, Any]:
    """A record's fields, without what its cached properties have added."""
    return {field.name: getattr(instance, field.name) for field in fields(instance)}
