"""Columns that are named after the points of a spectrum, and interpolation between two such grids.

Only names tell a spectrum from other numbered columns. Bare numbers that could count something,
such as 0, 1, 2, ages or years, are no grid; a unit makes them one.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dkalign.linalg.arrays import Array

_NAME = re.compile(
    r"(?:x|(a|abs|absorbance|r|refl|reflectance|nir|spc|spec|spectra|spectrum|band"
    r"|w|wl|wn|wv|wave|wavelength|wavenumber|lambda|λ|nm)|)(?:(?<=\w)[ _.:-]*)?"
    r"(-?\d+(?:,\d{3})*(?:[.,]\d+)?(?:e[+-]?\d+)?)"
    r"[ _.(\[]*(nm|[uμ]m|cm[ ^._-]*1|1/cm|ppm|[km]?hz|k?ev|)[.)\]]*"
)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})*(\.\d+)?")
_FEWEST_POINTS = 8
_WHOLE_NUMBERS = (100, 100_000)  # Below are counters and ages; above, dates and ids.
_YEARS = (1700, 2100)
_EVEN_STEPS = 0.8
_HOLE = 3.5  # A step so many times its neighbour's is a band that was cut out.
_SAME = 1e-6  # Of a point's value: names may have been written in single precision.
_STENCIL = 4


@dataclass(frozen=True)
class Grid:
    """Rising `points`, and the position of each among the `columns`."""

    points: Array
    columns: Array
    prefix: str
    unit: str

    @property
    def may_be_years(self) -> bool:
        return bool(not self.unit and _YEARS[0] <= self.points[0] <= self.points[-1] <= _YEARS[1])

    def __str__(self) -> str:
        span = f"{self.points[0]:g} to {self.points[-1]:g} {self.unit}".strip()
        return f"{len(self.points):,} points from {span}"


def grid_of(names: Sequence[str]) -> Grid | None:
    """The largest set of names that are numbers in even steps, with the same prefix and unit."""
    groups = defaultdict(list)
    for at, name in enumerate(names):
        plain = unicodedata.normalize("NFKC", name).casefold().replace("−", "-").strip()
        if found := _NAME.fullmatch(plain):
            unit = "cm-1" if "cm" in found[3] else found[3].replace("u", "μ")
            groups[found[1] or "", unit].append((at, found[2]))
    affixes = max(groups, key=lambda each: len(groups[each]), default=("", ""))
    if len(groups[affixes]) < _FEWEST_POINTS:
        return None
    columns, numbers = zip(*groups[affixes], strict=True)
    points = _values(numbers)
    order = np.argsort(points)
    grid = Grid(points[order], np.array(columns)[order], *affixes)
    return grid if _is_spectral(grid) else None


def grids_of(wanted: Sequence[str], held: Sequence[str]) -> tuple[Grid, Grid] | None:
    """Both sides' grids, if they can be compared."""
    if (ours := grid_of(wanted)) is None or (theirs := grid_of(held)) is None:
        return None
    affixes = ((ours.prefix, theirs.prefix), (ours.unit, theirs.unit))
    differ = any(first and second and first != second for first, second in affixes)
    return None if differ or (ours.may_be_years and theirs.may_be_years) else (ours, theirs)


def interpolation(held: Array, wanted: Array, reach: bool) -> sp.csr_array:
    """Weights of shape (wanted, held): the cubic through the four nearest points.

    A row is empty where `held` does not cover the point. With `reach`, a point that is up to one
    step beyond an end takes the end's value.
    """
    steps = np.diff(held)
    beside = np.minimum(np.r_[np.inf, steps[:-1]], np.r_[steps[1:], np.inf])
    stretches = np.split(np.arange(len(held)), np.flatnonzero(steps > _HOLE * beside) + 1)
    nearest = np.searchsorted(held[:-1] + steps / 2, wanted)
    tolerance = np.minimum(_SAME * np.abs(wanted), steps.min() / 100)
    done = np.abs(held[nearest] - wanted) <= tolerance
    entries = [(np.ones(done.sum()), np.flatnonzero(done), nearest[done])]
    for own in (each for each in stretches if len(each) >= _STENCIL):
        points = held[own]
        low, high = points[[0, -1]] + reach * (points[[0, -1]] - points[[1, -2]])
        rows = np.flatnonzero(~done & (low <= wanted) & (wanted <= high))
        at = wanted[rows].clip(points[0], points[-1])
        first = (np.searchsorted(points, at) - _STENCIL // 2).clip(0, len(own) - _STENCIL)
        stencil = own[first[:, None] + np.arange(_STENCIL)]
        entries.append((_lagrange(held[stencil], at), rows.repeat(_STENCIL), stencil))
        done[rows] = True
    values, *places = (np.concatenate(part, axis=None) for part in zip(*entries, strict=True))
    return sp.csr_array((values, tuple(places)), (len(wanted), len(held)))


def _lagrange(nodes: Array, at: Array) -> Array:
    own = np.eye(nodes.shape[1], dtype=bool)
    above = np.where(own, 1, (at[:, None] - nodes)[:, None, :])
    below = np.where(own, 1, nodes[:, :, None] - nodes[:, None, :])
    return np.prod(above / below, axis=2)


def _values(numbers: Sequence[str]) -> Array:
    """A comma is a decimal mark, unless it can stand for thousands in every name."""
    comma = "" if all(map(_THOUSANDS.fullmatch, numbers)) else "."
    texts = (number.replace(",", comma) for number in numbers)
    return np.array([float(text) if text.count(".") < 2 else np.nan for text in texts])


def _is_spectral(grid: Grid) -> bool:
    points = grid.points
    if not np.isfinite(points).all() or not (steps := np.diff(points)).all():
        return False
    if np.mean(np.abs(np.diff(np.log2(steps))) <= 1) < _EVEN_STEPS:  # Ids, or peaks.
        return False
    least = -np.inf if np.any(points % 1) else _WHOLE_NUMBERS[0]
    return bool(grid.unit or least <= points[0] <= points[-1] < _WHOLE_NUMBERS[1])
