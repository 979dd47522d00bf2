"""The workers of `--workers`, as the command's own process starts them."""

import json
import os
import subprocess
import sys

import pytest

PROGRAM = """
import json, os, signal, time
from dkalign.cluster.forking import start_importing

def state():
    import sys
    threads = os.environ["OPENBLAS_NUM_THREADS"]
    return os.getpid(), "dkalign.jobs.predict" in sys.modules, threads

if __name__ == "__main__":
    start_importing("predict")
    from dkalign.cluster.connect import connect

    with connect(workers=1) as client:
        first = client.submit(state, pure=False).result()
        os.kill(first[0], signal.SIGKILL)
        second = client.submit(state, pure=False).result()
    print(json.dumps([first[1:], second[1:], first[0] != second[0]]))
"""


@pytest.mark.processes
@pytest.mark.skipif(sys.platform != "linux", reason="Workers are forked only on Linux.")
@pytest.mark.parametrize("temporary", ["", "too long a path for a socket" * 4], ids=len)
def test_workers_start_and_are_replaced_whatever_lies_in_the_folders(tmp_path, temporary):
    (tmp_path / "program.py").write_text(PROGRAM)
    (working := tmp_path / "working").mkdir()
    (working / "scipy.py").write_text("raise SystemExit('a script of the user was imported')")
    environment = {k: v for k, v in os.environ.items() if k != "OPENBLAS_NUM_THREADS"}
    if temporary:
        (tmp_path / temporary).mkdir()
        environment["TMPDIR"] = str(tmp_path / temporary)
    command = [sys.executable, tmp_path / "program.py"]
    printed = subprocess.check_output(command, cwd=working, env=environment)
    first, second, is_replaced = json.loads(printed)
    assert is_replaced
    assert first == second
    assert first[1] == "1"
    assert first[0] or temporary
