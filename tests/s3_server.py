"""An imitation of S3 on loopback, with made-up credentials. `seaweed.py` has a real server."""

import logging
import os
import uuid
from contextlib import contextmanager
from unittest import mock

import pytest


@contextmanager
def s3_environment(endpoint, key, secret):
    """This process and its children use that endpoint and those keys, and look for no others."""
    s3fs = pytest.importorskip("s3fs")
    environment = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }
    kept = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with mock.patch.dict(os.environ, kept | environment, clear=True):
        s3fs.S3FileSystem.clear_instance_cache()
        try:
            yield
        finally:
            s3fs.S3FileSystem.clear_instance_cache()


@contextmanager
def s3_bucket():
    """Yield the URL of an empty bucket. This process and its children find it by environment."""
    s3fs = pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server.start()
    try:
        with s3_environment("http://{}:{}".format(*server.get_host_and_port()), "test", "test"):
            bucket = f"bucket-{uuid.uuid4().hex}"
            s3fs.S3FileSystem().mkdir(bucket)
            yield f"s3://{bucket}"
    finally:
        server.stop()
