"""The error and the warning that users see."""

import sys
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)


class InputError(ValueError):
    """Data, a file or a parameter cannot be used. The message names the place and the remedy."""


class AlignmentWarning(UserWarning):
    """The result is valid, but may not be what was wanted."""


def warn(message: str) -> None:
    """Issue an `AlignmentWarning` that points at the first caller outside the package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, AlignmentWarning, stacklevel=level)
