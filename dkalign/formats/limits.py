"""What a file may hold. Anything larger is refused before memory is spent on it."""

from dkalign.errors import InputError

MAX_RECORD_BYTES = 16 * 2**20
"""One line, one quoted CSV record or one document."""
MAX_COLUMNS = 50_000
MAX_SPARSE_COLUMNS = 2**26
MAX_PIXELS = 80_000_000
MAX_CLASSES = 1_000
MAX_LABEL_CHARACTERS = 1_000


def check_width(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{name} has {count:,} columns, and a table may have {MAX_COLUMNS:,}. Store wide data "
            "as .npz, Zarr or svmlight."
        )


def too_long(subject: str) -> InputError:
    return InputError(
        f"{subject} is longer than the limit of {MAX_RECORD_BYTES >> 20} MiB. Shorten it, or check "
        "the file's format and quotes."
    )
