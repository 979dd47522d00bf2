import ssl
from contextlib import contextmanager

import dask
import numpy as np
import pandas as pd
import pytest
import zarr
from cluster_jobs import assert_same_model, run, submit, wait, write_domains
from dask_processes import Processes, eventually, kill
from distributed import Client, Security

from dkalign.storage.locations import filesystem

pytestmark = pytest.mark.processes


def certificates(folder):
    """Dask's configuration for a new self-signed certificate, as environment variables."""
    security = Security.temporary()
    folder.mkdir()
    (folder / "cert.pem").write_text(security.tls_ca_file)
    (folder / "key.pem").write_text(security.tls_client_key)
    settings = {"CA_FILE": "cert"}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"{role}__CERT": "cert", f"{role}__KEY": "key"}
    return {
        f"DASK_DISTRIBUTED__COMM__TLS__{name}": f"{folder}/{file}.pem"
        for name, file in settings.items()
    }


@contextmanager
def configured(environment):
    ours = {
        name.removeprefix("DASK_").lower().replace("__", "."): value
        for name, value in environment.items()
    }
    with dask.config.set(ours):
        yield


def test_a_job_runs_over_tls_and_strangers_are_turned_away(fit, local_model, tmp_path):
    trusted, foreign = certificates(tmp_path / "trusted"), certificates(tmp_path / "foreign")
    authority = "DASK_DISTRIBUTED__COMM__TLS__CA_FILE"
    with Processes(tmp_path / "cluster", 1, "tls", trusted) as processes:
        with configured(trusted):
            wait(submit(processes, *fit, "-o", tmp_path / "model.zarr"))
        assert_same_model(tmp_path / "model.zarr", local_model)

        plain = processes.address.replace("tls://", "tcp://")
        for address, environment, message in [
            (processes.address, {}, "needs a certificate"),
            (processes.file, {authority: trusted[authority]}, "needs a certificate"),
            (processes.address, foreign | {authority: trusted[authority]}, "that it trusts"),
            (plain, {}, "tls://"),
        ]:
            with configured(environment), dask.config.set({"dkalign.timeout": "1s"}):
                assert message in run("status", "--scheduler", address, code=2).stderr

        # The refusal is the scheduler's own, and not only our check.
        anonymous = ssl.create_default_context(cafile=trusted[authority])
        anonymous.check_hostname = False
        with pytest.raises(OSError):
            Client(processes.address, security=_Anonymous(anonymous), timeout=1)


class _Anonymous(Security):
    def __init__(self, context):
        super().__init__()
        self.context = context

    def get_connection_args(self, role):
        return {"ssl_context": self.context}


def test_a_job_reads_resumes_and_writes_on_s3(s3_folder, gates, fit, local_model, tmp_path):
    with Processes(tmp_path / "cluster", workers=1, environment=gates.environment) as processes:
        nowhere = [*fit, "-o", "s3://no-such-bucket/model.zarr"]
        assert run(*nowhere, code=2).stderr.startswith("Error: Cannot use s3://no-such-bucket")

        model, target = f"{s3_folder}/model.zarr", f"{s3_folder}/target.zarr"
        job = submit(processes, "fit", *write_domains(s3_folder), "-o", model)
        gates.let_go(eventually(gates.held))
        eventually(gates.held)
        kill(processes.workers[0])
        gates.open()
        processes.add_worker()
        assert wait(job)["result"]["resumed_passes"] > 0
        assert_same_model(model, local_model)

        wait(submit(processes, "predict", model, target, "-o", f"{s3_folder}/out.parquet"))
        run(
            "predict",
            model,
            target,
            "-o",
            f"{s3_folder}/out.zarr",
            "--scheduler",
            processes.address,
        )
        run("predict", local_model, target, "-o", tmp_path / "out.csv")
        expected = pd.read_csv(tmp_path / "out.csv").prediction
        np.testing.assert_array_equal(
            pd.read_parquet(f"{s3_folder}/out.parquet").prediction, expected
        )
        stored = zarr.open_group(f"{s3_folder}/out.zarr", mode="r")["prediction"][:]
        np.testing.assert_array_equal(stored, expected)
        system, path = filesystem(s3_folder)  # Objects only: SeaweedFS also lists emptied folders.
        assert not [name for name in system.find(path) if name.startswith(f"{path}/.")]
