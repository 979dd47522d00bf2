import pytest
from cluster_jobs import run, status, submit, wait
from dask_processes import Processes, eventually, kill
from streaming import Stream, day, small_model

pytestmark = pytest.mark.processes
FLAGS = ("--adapt", "--half-life=100", "--proba", "--target-label=label")


def deliver(stream, numbers):
    for number in numbers:
        stream.deliver(f"{number:02}.csv", day(number, 60))


def test_it_gives_a_local_streams_predictions_after_its_worker_is_killed(tmp_path):
    stream, local = (Stream(tmp_path / name, small_model()) for name in ("submitted", "local"))
    with Processes(tmp_path / "cluster", workers=2) as cluster:
        deliver(stream, range(12))
        job = submit(cluster, *stream.arguments(*FLAGS))
        driver = eventually(lambda: status(job)["worker"])
        eventually(stream.log)
        kill(next(worker for worker in cluster.workers if worker.address == driver))
        deliver(stream, range(12, 15))
        eventually(lambda: len(stream.log()) == 15)
        eventually(lambda: "on 900 rows" in run("status", job).stdout)
        assert (status(job)["state"], status(job)["attempts"]) == ("running", 2)
        again = run("submit", *stream.arguments(*FLAGS), "--scheduler", cluster.address, code=2)
        assert f"{job} is already writing" in again.stderr
        assert f"{job} cancelled: So far: accuracy" in run("cancel", job).stdout

        deliver(stream, [15])
        done = wait(submit(cluster, *stream.arguments(*FLAGS, "--once")))
        assert (done["state"], done["result"]["rows"]) == ("done", 60)
        found = stream.outcome()
        (stream.inbox / "bad.csv").write_text("not,a\nbatch\n")
        failed = wait(submit(cluster, *stream.arguments(*FLAGS, "--once")), code=2)
        assert "1 skipped" in failed["error"]

    deliver(local, range(16))
    local.once(*FLAGS)
    expected = local.outcome()
    assert all(found[key] == expected[key] for key in ("files", "predictions", "model"))
