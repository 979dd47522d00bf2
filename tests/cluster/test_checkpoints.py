import os
import subprocess
import sys
from contextlib import suppress
from functools import partial
from operator import add

import numpy as np
import pytest
from s3_server import s3_bucket

from dkalign import InputError
from dkalign.blocks.passes import Observer, Reduction, observed_by, run
from dkalign.blocks.sources import as_rows
from dkalign.cluster.resuming import checkpoints
from dkalign.cluster.resuming.checkpoints import FinishedPasses, checkpoint_folder
from dkalign.errors import StorageError
from dkalign.storage.locations import filesystem

ROWS = np.arange(12.0).reshape(6, 2)


class Computed(Observer):
    def __init__(self):
        self.names = []

    def around(self, stage, compute):
        self.names.append(stage.name)
        return compute()


def weighted_sum(weights, _start, block):
    return block.sum(axis=0) * weights


@pytest.fixture
def fit(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/part").write_text("rows")

    def fit(weights=(1, 2, 3), ending=None, seed=0, local_seconds=0):
        """One pass a weight, the second of which writes. Returns the names of those computed."""
        monkeypatch.setattr(checkpoints, "_LOCAL_SECONDS", local_seconds)
        checkpoint = FinishedPasses(tmp_path / "model", [tmp_path / "data"], {"seed": seed})
        computed = Computed()
        with suppress(ending or ()), checkpoint.in_use(), observed_by(computed):
            for name, weight in zip("abc", weights, strict=False):
                reduction = Reduction(partial(weighted_sum, np.full(2, weight)), add, as_rows(ROWS))
                (result,) = run(name, reduction, writes=name == "b")
                np.testing.assert_array_equal(result, ROWS.sum(axis=0) * weight)
            if ending:
                raise ending
        return "".join(computed.names)

    return fit


@pytest.mark.parametrize("ending", [KeyboardInterrupt, StorageError])
def test_only_passes_that_write_are_repeated(fit, tmp_path, ending):
    assert fit(ending=ending) == "abc"
    assert fit() == "b"
    assert os.listdir(tmp_path) == ["data"]


def test_nothing_is_reused_after_the_fit_takes_another_course(fit):
    fit(ending=KeyboardInterrupt)
    assert fit(weights=(1, 5, 3)) == "bc"


def test_other_parameters_or_data_are_refused(fit, tmp_path):
    fit(ending=KeyboardInterrupt)
    with pytest.raises(InputError, match=r"changed: seed.*--restart"):
        fit(seed=1)
    (tmp_path / "data/.hidden.tmp").touch()
    fit(ending=KeyboardInterrupt)
    (tmp_path / "data/part").write_text("ROWS")
    with pytest.raises(InputError, match="changed: data"):
        fit()


def test_a_damaged_pass_is_computed_again(fit, tmp_path):
    fit(weights=[1], ending=KeyboardInterrupt)
    (chunk,) = tmp_path.glob(".model.checkpoint/*/float64/c/0")
    chunk.write_bytes(b"\1" + chunk.read_bytes()[1:])
    assert fit() == "abc"


@pytest.mark.parametrize(
    "how", [{"ending": InputError}, {"ending": EOFError, "local_seconds": 1e6}]
)
def test_bad_input_and_quick_passes_leave_no_checkpoint(fit, tmp_path, how):
    fit(**how)
    assert not os.path.exists(checkpoint_folder(tmp_path / "model"))


@pytest.mark.processes
def test_an_objects_digest_does_not_depend_on_the_time_zone():
    script = """
import sys
from dkalign.cluster.resuming.fingerprints import digest_of_files
print(digest_of_files(sys.argv[1]), digest_of_files(sys.argv[1] + "/rows.csv"))
"""

    def digests(zone):
        command = [sys.executable, "-c", script, bucket]
        return subprocess.check_output(command, env={**os.environ, "TZ": zone})

    with s3_bucket() as bucket:
        system, path = filesystem(f"{bucket}/rows.csv")
        system.pipe_file(path, b"1")
        assert digests("UTC0") == digests("JST-9")


@pytest.mark.processes
def test_digests_agree_between_processes():
    script = """
import os, numpy as np, scipy.sparse as sp
from dkalign.cluster.resuming.fingerprints import digest_of_value
def closure(value): return lambda: value
for value in (1, 2):
    print(digest_of_value([{"a", "b", "c"}, f"/tmp/{os.getpid()}", closure(np.full(3, value)[::2]),
                           sp.eye_array(2, format="csr"), np.array(["x", None])]))
"""
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert first == second and len(set(first.split())) == 2
