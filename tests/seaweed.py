"""A real S3 server, SeaweedFS, on loopback, with made-up keys for one bucket or one prefix."""

import json
import re
import shutil
import socket
import subprocess
import threading
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest
from dask_processes import eventually, kill, listening_hosts
from s3_server import s3_environment

BUCKET, OTHER_BUCKET = "ours", "theirs"
PREFIX = "team"
_ACTIONS = ("Read", "Write", "List")
_KEYS = {
    "admin": ["Admin", *_ACTIONS],
    "bucket": [f"{action}:{BUCKET}" for action in _ACTIONS],
    "prefix": [f"{action}:{BUCKET}/{PREFIX}/*" for action in _ACTIONS],
}
_SERVICES = ("master", "volume", "filer", "s3")
_REFUSAL = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"  # No retry.


class Seaweed:
    """Leaving the context kills the server."""

    def __init__(self, folder):
        self._folder = folder
        self._ports = _free_ports([f"{s}.port{kind}" for s in _SERVICES for kind in ("", ".grpc")])
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"

    def __enter__(self):
        if not shutil.which("weed"):
            pytest.skip("needs SeaweedFS (`weed`) on PATH; .ci/seaweedfs installs it")
        self._start()
        try:
            eventually(self._takes_writes)
            assert listening_hosts(self._process.pid) == {"127.0.0.1"}
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        kill(self._process)
        for service in _SERVICES:  # No option puts these in our folder.
            port = self._ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)

    @contextmanager
    def folder(self, key="bucket"):
        """The URL of an empty folder. This process and its children get `key` by environment."""
        with s3_environment(self.endpoint, key, f"{key}-secret"):
            yield f"s3://{BUCKET}/{PREFIX}/{uuid.uuid4().hex}"

    @contextmanager
    def hanging_up(self, fatal):
        """The connection is lost after the headers of PUT number `fatal`, as when its sender is
        killed, and nothing later arrives. Yields a list of the PUTs that were begun."""
        puts = []

        def relay(client):
            with client, client.makefile("rb") as requests:
                head = b"".join(iter(requests.readline, b"\r\n")) + b"Connection: close\r\n\r\n"
                if len(puts) <= fatal:
                    puts.extend([head] * head.startswith(b"PUT"))
                    answer = self._forward(head, requests, client, is_cut=len(puts) > fatal)
                client.sendall(answer if len(puts) <= fatal else _REFUSAL)

        def serve():
            with suppress(OSError):
                while True:
                    relay(listener.accept()[0])

        with socket.create_server(("127.0.0.1", 0)) as listener:
            threading.Thread(target=serve, daemon=True).start()
            endpoint = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with s3_environment(endpoint, "bucket", "bucket-secret"):
                yield puts
            listener.shutdown(socket.SHUT_RDWR)

    def _forward(self, head, requests, client, is_cut):
        with socket.create_connection(("127.0.0.1", self._ports["s3.port"])) as server:
            server.sendall(head)
            length = re.search(rb"Content-Length: ([1-9]\d*)", head)
            if length and b"100-continue" in head:
                client.sendall(server.recv(4096))
            if is_cut:
                server.shutdown(socket.SHUT_WR)
            elif length:
                server.sendall(requests.read(int(length[1])))
            return b"".join(iter(lambda: server.recv(65536), b""))

    def _start(self):
        identities = [
            {
                "name": key,
                "credentials": [{"accessKey": key, "secretKey": f"{key}-secret"}],
                "actions": actions,
            }
            for key, actions in _KEYS.items()
        ]
        (self._folder / "keys.json").write_text(json.dumps({"identities": identities}))
        options = {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",  # Spares the wait for an election.
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "volume.minFreeSpace": "100MiB",
            "dir": ".",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "keys.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
            **self._ports,
        }
        self._log = self._folder / "server.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                ["weed", "-logtostderr", "server", *(f"-{k}={v}" for k, v in options.items())],
                executable=shutil.which("weed"),
                env={"HOME": str(self._folder)},
                cwd=self._folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _takes_writes(self):
        import s3fs

        assert self._process.poll() is None, self._log.read_text()[-3000:]
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", self._ports["s3.port"])).close()
            with self.folder("admin"):
                system = s3fs.S3FileSystem()
                for bucket in (BUCKET, OTHER_BUCKET):
                    system.makedirs(bucket, exist_ok=True)
                    # The first write waits 15 s, for volume servers that a restart may have lost.
                    system.pipe_file(f"{bucket}/private.csv", b"x,label\n1,a\n")
            return True
        return False


def _free_ports(names):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: each.getsockname()[1] for name, each in zip(names, sockets, strict=True)}
