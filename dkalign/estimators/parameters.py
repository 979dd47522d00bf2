"""Checks of constructor parameters. "auto" becomes None."""

from collections.abc import Sequence
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np

from dkalign.errors import InputError


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def choice(name: str, value: Any, allowed: Sequence[str | None]) -> Any:
    if not (value is None or isinstance(value, str)) or value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")
    return None if is_auto(value) else value


def whole_number(name: str, value: Any, least: int = 1) -> int | None:
    if is_auto(value) or value is None:
        return None
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f'{name} must be "auto" or an integer of {least} or more, not {value!r}.')
    return int(value)


def number(name: str, value: Any, *, zero: bool = False, below: float = inf) -> float | None:
    """A number above 0 (or, with `zero`, from 0) and under `below`."""
    if is_auto(value) or value is None:
        return None
    real = isinstance(value, Real) and not isinstance(value, bool)
    if not (real and (value >= 0 if zero else value > 0) and value < below):
        bounds = ("of 0 or more" if zero else "above 0") + (
            f" and below {below:g}" if below < inf else ""
        )
        raise InputError(f"{name} must be a finite number {bounds}, not {value!r}.")
    return float(value)


def seed_of(random_state: Any) -> int:
    """None is seed 0, so that a fit can be repeated and resumed unless asked otherwise."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or (isinstance(random_state, Integral) and int(random_state) >= 0):
        return int(random_state or 0)
    raise InputError(
        "random_state must be None, an integer of 0 or more or a NumPy generator, not "
        f"{random_state!r}."
    )
