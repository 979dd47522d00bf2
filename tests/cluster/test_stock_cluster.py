"""Workers with Dask's own settings."""

import platform
from unittest.mock import patch

import numpy as np
import pytest
from distributed import Client

from dkalign.blocks.passes import collect
from dkalign.blocks.sources import as_rows

pytestmark = pytest.mark.processes


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="The setting is glibc's.")
def test_a_pass_has_the_worker_reuse_its_memory():
    def page_faults():
        import resource

        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        for _ in range(100):
            np.ones(2**17)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with patch.dict("os.environ"), Client(n_workers=1, threads_per_worker=1, **loopback) as client:
        before = client.submit(page_faults, pure=False).result()
        collect("rows", as_rows(np.ones((10, 2))))
        assert client.submit(page_faults, pure=False).result() < before / 10
