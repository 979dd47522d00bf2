"""Zarr reads a missing chunk as zeros. An array that a worker cannot see must never do so."""

import shutil
import sys

import dask.array as da
import numpy as np
import pytest
import zarr
from dask_processes import Processes, with_own_disk
from distributed import Client

from dkalign import InputError
from dkalign.blocks.passes import collect
from dkalign.blocks.sources import as_rows

pytestmark = pytest.mark.processes

ROWS = np.arange(1200.0).reshape(300, 4)
ROWS[100:200] = 0  # Zarr leaves this chunk unwritten.

forms = pytest.mark.parametrize(
    "form",
    [lambda a: a, da.from_zarr, lambda a: da.from_zarr(a, inline_array=True)[:, ::-1][:, ::-1]],
    ids=["zarr", "dask", "dask, inlined"],
)


def stored(place, rows=ROWS, **layout):
    return zarr.create_array(place, data=rows, chunks=(100, 4), **layout)


def read(array):
    return collect("rows", as_rows(array))


@pytest.fixture
def elsewhere(healthy, tmp_path, monkeypatch):
    """A client whose working directory is not its workers'."""
    monkeypatch.chdir(tmp_path)
    with Client(healthy.address) as client:
        yield client


@forms
@pytest.mark.parametrize(
    "layout", [{}, {"zarr_format": 2}, {"shards": (200, 4)}, {"name": "in/a/group"}], ids=str
)
def test_a_relative_path_is_found(elsewhere, form, layout):
    np.testing.assert_array_equal(read(form(stored("rows.zarr", **layout))), ROWS)


@forms
def test_a_store_in_memory_is_shipped(elsewhere, form):
    np.testing.assert_array_equal(read(form(stored({}))), ROWS)


@forms
def test_this_processs_memory_file_system_is_refused(elsewhere, form, tmp_path):
    with pytest.raises(InputError, match="cannot see the Zarr array"):
        read(form(stored(f"memory://{tmp_path.name}")))


def test_a_disk_that_a_later_worker_lacks_is_refused(tmp_path):
    private = tmp_path / "private"
    private.mkdir()
    array = stored(private / "rows.zarr")
    with Processes(tmp_path / "cluster") as processes, Client(processes.address):
        planned = [as_rows(array), as_rows(da.from_zarr(array))]
        processes.add_worker(python=[*with_own_disk(private), sys.executable])
        for rows in planned:
            with pytest.raises(InputError, match=f"cannot see the Zarr array at .*{private}/rows"):
                collect("rows", rows)


def test_a_deleted_array_or_a_shorter_namesake_is_refused(tmp_path):
    array = stored(tmp_path / "rows.zarr")
    shutil.rmtree(tmp_path / "rows.zarr")
    with pytest.raises(InputError, match="cannot see"):
        read(array)
    stored(tmp_path / "rows.zarr", ROWS[:100])
    with pytest.raises(InputError, match="cannot see"):
        read(array)
