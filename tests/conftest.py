import gc
import os
import uuid
from contextlib import nullcontext
from pathlib import Path

import dask
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

# Under Dask's own settings an idle worker takes 7% of a core, and several outlive most tests.
QUIET_DASK = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.tick.interval": "500ms",
    "distributed.worker.memory.monitor-interval": "500ms",
}


@pytest.fixture(scope="session", autouse=True)
def quiet_dask():
    with dask.config.set(QUIET_DASK):
        yield


def pytest_collection_finish():
    gc.freeze()  # What the imports made is never garbage, and searching it is slow.


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("DKALIGN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set DKALIGN_DATA to the folder of real data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback."""
    from distributed import LocalCluster

    environment = dict(os.environ)
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as local:
        os.environ.clear()
        os.environ.update(environment)
        yield local


@pytest.fixture
def client(cluster):
    from distributed import Client

    with Client(cluster) as connected:
        yield connected


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    from seaweed import Seaweed

    with Seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


@pytest.fixture
def s3_folder(seaweed):
    """The URL of an empty folder on a real S3 server, with keys for its bucket alone."""
    with seaweed.folder() as url:
        yield url


@pytest.fixture(params=["in memory", "in pieces"])
def either_way(request):
    from sample_files import in_pieces

    with in_pieces(2048) if request.param == "in pieces" else nullcontext():
        yield


@pytest.fixture(scope="module")
def bucket():
    from s3_server import s3_bucket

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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "seaweed" in getattr(item, "fixturenames", ()):
            item.add_marker("s3")
        uses_cluster = "cluster" in getattr(item, "fixturenames", ())
        if uses_cluster or item.get_closest_marker("s3"):
            item.add_marker("processes")
        if item.get_closest_marker("processes") or item.get_closest_marker("long"):
            item.add_marker("slow")
