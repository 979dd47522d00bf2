import dask
import pytest
from cluster_jobs import run, write_domains
from dask_processes import Processes
from stage_gates import Gates


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A loaded machine must not trip the time limits, except in tests that set their own."""
    monkeypatch.setenv("DASK_DKALIGN__TIMEOUT", "60s")
    with dask.config.set({"dkalign.timeout": "60s"}):
        yield


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    """A scheduler with two workers. Tests must leave it as they found it."""
    with Processes(tmp_path_factory.mktemp("cluster"), workers=2) as processes:
        yield processes


@pytest.fixture(scope="session")
def fit(tmp_path_factory):
    """The arguments of a fit, without an output."""
    return ["fit", *write_domains(tmp_path_factory.mktemp("data"))]


@pytest.fixture(scope="session")
def local_model(fit, tmp_path_factory):
    model = tmp_path_factory.mktemp("local") / "model.zarr"
    run(*fit, "-o", model)
    return model


@pytest.fixture
def gates(tmp_path_factory):
    gates = Gates(tmp_path_factory.mktemp("gates"))
    gates.shut()
    return gates


@pytest.fixture
def gated(gates, tmp_path_factory):
    """A cluster to be harmed, whose workers stop at `gates`."""
    folder = tmp_path_factory.mktemp("cluster")
    with Processes(folder, workers=2, environment=gates.environment) as processes:
        yield processes
