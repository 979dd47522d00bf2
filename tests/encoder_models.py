"""The real encoders that tests download, and a count of what they are given."""

from contextlib import contextmanager
from importlib.util import find_spec
from unittest import mock

import pytest

from dkalign.io.encoders import encoding

TEXT_ENCODER, PICTURE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
needs_encoders = pytest.mark.skipif(
    find_spec("sentence_transformers") is None, reason="needs pip install '.[encoders]'"
)


@contextmanager
def counting(fail_after=None):
    """Yield the list of the rows that are encoded in this process."""
    seen, embed = [], encoding.embed

    def counted(encoder, items):
        if fail_after is not None and len(seen) >= fail_after:
            raise KeyboardInterrupt
        seen.extend(items)
        return embed(encoder, items)

    with mock.patch.object(encoding, "embed", counted):
        yield seen
