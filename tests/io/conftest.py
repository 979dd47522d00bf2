import uuid
from contextlib import nullcontext

import pytest
from s3_server import s3_bucket
from sample_files import in_pieces


@pytest.fixture(params=["in memory", "in pieces"])
def either_way(request):
    with in_pieces(2048) if request.param == "in pieces" else nullcontext():
        yield


@pytest.fixture(scope="module")
def bucket():
    with s3_bucket() as url:
        yield url


@pytest.fixture(params=["disk", "memory", "s3"])
def place(request, tmp_path):
    """An empty folder, as a string."""
    if request.param == "disk":
        return str(tmp_path)
    if request.param == "memory":
        return f"memory://{uuid.uuid4().hex}"
    return f"{request.getfixturevalue('bucket')}/{uuid.uuid4().hex}"
