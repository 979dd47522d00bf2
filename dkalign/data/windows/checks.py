"""What is wrong with an array of windows, in the user's words."""

import numpy as np

from dkalign.errors import InputError, warn
from dkalign.linalg.arrays import Array

_SHORTEST = 8
_SWAP = "Windows are rows x channels x time; X.swapaxes(1, 2) turns rows x time x channels so."


def require_shape(name: str, shape: tuple[int, ...], known: tuple[int, ...]) -> None:
    """`known` is the channels and the length of the source's windows."""
    if shape[1:] == known:
        return
    if len(shape) != 3:
        raise InputError(
            f"The {name} has shape {shape}, but the source holds windows of {known[0]:,} channels "
            f"x {known[1]:,} samples. Pass rows x channels x time; one window is X[None]."
        )
    if shape[1:] == known[::-1]:
        raise InputError(
            f"The {name} has shape {shape}, but the source's windows are {known[0]:,} x "
            f"{known[1]:,}: the last two axes are swapped. {_SWAP}"
        )
    if shape[1] != known[0]:
        raise InputError(
            f"The {name} has {shape[1]:,} channels, but the source has {known[0]:,}. Give both "
            "the same channels, in the same order."
        )
    raise InputError(
        f"The {name} has windows of {shape[2]:,} samples, but the source's have {known[1]:,}. Cut "
        "both to one length, at one sampling rate."
    )


def require_time_last(name: str, windows: Array) -> None:
    """Channels differ in level or in size far more than the moments of a window do."""
    _, channels, length = windows.shape
    holds = f"The {name} holds windows of {channels:,} channels x {length:,} samples"
    if length < _SHORTEST:
        raise InputError(
            f"{holds}, and a window needs {_SHORTEST}. {_SWAP} Pass what is no recording as "
            "X.reshape(len(X), -1)."
        )
    if channels > 2 * length and _unevenness(windows, 1) > _unevenness(windows, 2):
        raise InputError(f"{holds}, whose last two axes seem to be swapped. {_SWAP}")
    if channels > length:
        warn(f"{holds}. Check that time is the last axis.")


def require_no_gaps(name: str, windows: Array, rows: Array | range) -> None:
    """The `windows` are these `rows` of the input."""
    if windows.dtype.kind == "f" and not np.isfinite(windows).all():
        at, channel, sample = np.argwhere(~np.isfinite(windows))[0]
        what = "a gap (NaN)" if np.isnan(windows[at, channel, sample]) else "infinity"
        raise InputError(
            f"The {name} has {what} in window {rows[at]}, channel {channel}, at sample {sample}, "
            "counting from 0. Interpolate over it, or drop that window."
        )


def _unevenness(windows: Array, pooled: int) -> float:
    """How far the places along one axis differ, with the `pooled` axis taken together."""
    means, sizes = windows.mean(axis=(0, pooled)), windows.std(axis=(0, pooled))
    return float(means.var() + sizes.var())
