"""MATLAB's .mat: which variable holds the rows, which way round, and what names its columns."""

import math
import re

import numpy as np
import scipy.sparse as sp

from dkalign.errors import InputError, warn
from dkalign.formats.arrays.matlab_variables import Variables, variables_of
from dkalign.formats.arrays.stored import USUAL_NAMES, Members, Stored, find_members, in_memory
from dkalign.formats.column_names import Header, listed, name_key
from dkalign.formats.files import File
from dkalign.linalg.arrays import Array, Block

_WAVELENGTHS = re.compile(
    r".*(wavel|wavenum|ramanshift).*|(wl|wn|wv|wvl|wave|lambda|nm|freq|frequency|frequencies|ppm"
    r"|x?axis|axisscale)s?(nm|cm)?\d*"
)


def arrays(file: File, members: Members) -> dict[str, Stored]:
    variables = variables_of(file)
    header = Header(list(variables), file.name, noun="variable")
    chosen = find_members(header, members)
    # Labels show which way round the matrix is, even where they are not wanted.
    beside = {*find_members(header, {"y": None, "id": None}).values(), *chosen.values()}
    axes = {name for name, value in variables.items() if _is_axis(name, value)} - beside
    layer = members.get("layer")
    name = header.names[header.require(layer)] if layer else None
    name = name or _matrix_name(variables, beside | axes, file)
    rows = _required(variables, name, file)
    others = {key: value for key, value in variables.items() if key != name and value is not None}
    turned = rows.ndim == 2 and _is_turned(rows.shape, others, beside, axes, file)
    found = {"X": in_memory(rows := rows.T if turned else rows)}
    for axis in sorted(axis for axis in axes if _length(variables[axis]) == rows.shape[-1])[:1]:
        found["X"] = found["X"]._replace(names=_names(variables[axis]))
    for role, key in chosen.items():
        values = _required(variables, key, file)
        found[role] = in_memory(_for_each_row(values, rows.shape[0], turned))
    return found


def _length(value: Block) -> int:
    """Of a vector, which to MATLAB is a matrix of one row or column. Otherwise 0."""
    return size if (size := math.prod(value.shape)) == max(value.shape, default=0) else 0


def _is_numeric(value: Block | None) -> bool:
    return value is not None and value.dtype.kind in "biuf" and math.prod(value.shape) > 1


def _is_axis(name: str, value: Block | None) -> bool:
    return bool(_is_numeric(value) and _length(value) and _WAVELENGTHS.fullmatch(name_key(name)))


def _matrix_name(variables: Variables, taken: set[str], file: File) -> str:
    """X; else a matrix of a usual name, or the only one; else likewise a vector: one sample."""
    if "X" in variables:
        return "X"
    free = {k: v for k, v in variables.items() if _is_numeric(v) and k not in taken}
    usual = [k for name in USUAL_NAMES["X"] for k in free if name_key(k) == name_key(name)]
    matrices = [k for k, v in free.items() if v.ndim == 2 and not _length(v)]
    if named := [name for name in usual if name in matrices]:
        return named[0]
    if len(candidates := matrices or usual or list(free)) == 1:
        return candidates[0]
    raise InputError(
        f"{file.name} must hold its rows under the name 'X'. It holds {listed(variables)}."
    )


def _is_turned(
    shape: tuple[int, ...], others: Variables, beside: set[str], axes: set[str], file: File
) -> bool:
    """Whether samples are columns: by labels or ids, else by wavelengths, else by any vector."""

    def lengths(names: set[str]) -> set[int]:
        known = [others[name] for name in names & set(others)]
        return {n for each in known for n in ([_length(each)] if _length(each) else each.shape)}

    height, width = shape
    for fitting, (ours, theirs) in ((lengths(beside), shape), (lengths(axes), (width, height))):
        if (ours in fitting) != (theirs in fitting):
            return theirs in fitting
    vectors = {_length(v): k for k, v in others.items() if _length(v) > 1 and k not in axes}
    if turned := width in vectors and height not in vectors and height > 1:
        warn(
            f"{file.name}: took the {width:,} columns for samples, because {vectors[width]!r} has "
            "as many entries. If it describes the features, name it 'wavelengths' or leave it out."
        )
    return turned


def _required(variables: Variables, name: str, file: File) -> Block:
    if variables[name] is None:
        raise InputError(
            f"{name!r} in {file.name} is a MATLAB string, struct or object, which cannot be read. "
            "Save numbers with double() or table2array(), and text with cellstr()."
        )
    return variables[name]


def _names(wavelengths: Block) -> tuple[str, ...]:
    """Each in the fewest digits that tell it from its neighbours in its own precision."""
    values = wavelengths.toarray() if sp.issparse(wavelengths) else wavelengths
    return tuple(np.format_float_positional(value, trim="-") for value in values.ravel())


def _for_each_row(value: Block, count: int, turned: bool) -> Array:
    """MATLAB has no vectors and stores 1 as 1.0. Its text is padded, or lies in cells."""
    value = value.toarray() if sp.issparse(value) else value
    if value.dtype == object:
        value = np.array([np.ravel(cell)[0] if np.size(cell) else "" for cell in value.ravel()])
    if value.size == count or value.ndim != 2:
        value = value.ravel()
    elif value.shape[1] == count and (turned or value.shape[0] != count):
        value = value.T
    if value.dtype.kind == "f" and np.all(value == np.round(value)) and np.all(abs(value) < 2**53):
        return value.astype(np.int64)
    return np.strings.strip(value) if value.dtype.kind == "U" else value
