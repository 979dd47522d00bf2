from contextlib import nullcontext

import pytest
from sample_files import in_pieces


@pytest.fixture(params=["in memory", "in pieces"])
def either_way(request):
    with in_pieces(2048) if request.param == "in pieces" else nullcontext():
        yield
