"""The domains that a model knows. Inside the library a domain is its position here: its code."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from dkalign.errors import InputError
from dkalign.linalg.arrays import Array
from dkalign.records import record

SOURCE, TARGET = 0, 1
"""The codes of all sources pooled and of all targets pooled. An only source or target has these."""
MAX_DOMAINS = 100_000
"""Of sources, and of targets."""
TOO_MANY = (
    f"There are more than {MAX_DOMAINS:,} domains on one side, which is the limit. If these are "
    "the ids of rows, name each row's person, batch or instrument instead."
)

_SPACES = str.maketrans("\xa0\u2007\u2009\u202f\u3000", 5 * " ", "\u200b\ufeff")
_FRACTION = re.compile(r"^(-?\d+)[.,]00?$")


@record("roster")
class DomainIndex:
    """By code: a domain's name or None, its side, and how many of its rows have been seen.

    Names are compared as text, so 7 and "7" are one. A source and a target may share a name.
    """

    names: tuple[Any, ...]
    is_source: Array
    rows: Array

    @classmethod
    def empty(cls) -> DomainIndex:
        return cls((None, None), np.array([True, False]), np.zeros(2, np.int64))

    def __len__(self) -> int:
        return len(self.names)

    def find(self, name: Any, source: bool) -> int | None:
        return self._codes.get((source, _key(name)))

    def side(self, source: bool) -> Array:
        """The codes of the sources, or of the targets, that have rows of their own."""
        return np.flatnonzero((self.is_source == source) & (self.rows > 0))

    def name(self, code: int) -> Any:
        unnamed = "source" if self.is_source[code] else "target"
        return unnamed if self.names[code] is None else self.names[code]

    def enrolled(
        self, names: Sequence[Any], counts: Array, source: bool
    ) -> tuple[DomainIndex, Array]:
        """With more rows of these domains, some of which may be new; and their codes."""
        pooled = SOURCE if source else TARGET
        known, codes = list(self.names), []
        if len(names) == 1 and not len(self.side(source)):
            known[pooled], codes = names[0], [pooled]
        for name in () if codes else names:
            if (code := pooled if name is None else self.find(name, source)) is None:
                code = len(known)
                known.append(name)
            codes.append(code)
        new = len(known) - len(self)
        rows = np.r_[self.rows, np.zeros(new, np.int64)]
        np.add.at(rows, codes, counts)
        sides = np.r_[self.is_source, np.full(new, source)]
        domain_index = replace(self, names=tuple(known), is_source=sides, rows=rows)
        if len(domain_index.side(source)) > MAX_DOMAINS:
            raise InputError(TOO_MANY)
        return domain_index, np.array(codes, np.int32)

    @cached_property
    def _codes(self) -> dict[tuple[bool, str], int]:
        named = enumerate(zip(self.is_source.tolist(), self.names, strict=True))
        return {(side, _key(name)): code for code, (side, name) in named if name is not None}


def tidy_name(name: str) -> str:
    """With plain spaces, and 7 for the "7.0" that pandas makes of it beside a gap."""
    return _FRACTION.sub(r"\1", name.translate(_SPACES).strip())


@lru_cache(maxsize=MAX_DOMAINS, typed=True)
def _key(name: Any) -> str:
    return str(tidy_name(name) if isinstance(name, str) else name)
