import uuid

import fsspec
import pytest
from streaming import Stream, small_model

from dkalign.estimators.fitted import Fitted


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """Only a power cut would show the difference, and a stream syncs dozens of files a step."""
    monkeypatch.setattr("os.fsync", lambda _descriptor: None)


@pytest.fixture
def stream(tmp_path):
    return Stream(tmp_path, small_model())


@pytest.fixture
def memory_folder():
    """An object store in this process."""
    url = f"memory://{uuid.uuid4().hex}"
    fsspec.filesystem("memory").mkdir(url)
    yield url
    fsspec.filesystem("memory").rm(url, recursive=True)


@pytest.fixture
def adapt_calls(monkeypatch):
    """The rows and the labels of each `adapt` that has any rows."""

    def recorded(self, Xt, yt=None, **options):
        if Xt.shape[0]:
            calls.append((Xt, yt))
        return adapt(self, Xt, yt, **options)

    calls, adapt = [], Fitted.adapt
    monkeypatch.setattr(Fitted, "adapt", recorded)
    return calls
