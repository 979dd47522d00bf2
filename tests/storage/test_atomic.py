import os
import signal
import subprocess
import sys

import fsspec
import numpy as np
import pytest
import zarr
from dask_processes import with_own_disk

from dkalign import InputError
from dkalign.storage import atomic
from dkalign.storage.atomic import atomic_output, check_output
from dkalign.storage.locations import absolute, entries, filesystem


def put(location, data):
    with fsspec.open(location, "wb") as file:
        file.write(data)


def get(location):
    system, path = filesystem(location)
    return system.cat_file(path)


def write_store(location, overwrite=False, **members):
    with atomic_output(location, "store", overwrite=overwrite) as staged:
        group = zarr.create_group(staged)
        for name, values in members.items():
            group.create_array(name, data=np.array(values), chunks=(2,))


def read_store(location):
    filesystem(location)
    return {name: array[:].tolist() for name, array in zarr.open_group(location, mode="r").arrays()}


def test_a_file_appears_only_when_it_is_whole(place):
    with atomic_output(f"{place}/new/out.csv", "file") as staged:
        put(staged, b"whole")
        assert "out.csv" not in entries(f"{place}/new")
    assert entries(f"{place}/new") == ["out.csv"]
    assert get(f"{place}/new/out.csv") == b"whole"


def test_bytes_replace_a_file_only_on_request(place):
    atomic.write_file(f"{place}/out", b"first")
    with pytest.raises(InputError, match="already exists"):
        atomic.write_file(f"{place}/out", b"second")
    atomic.write_file(f"{place}/out", b"third", overwrite=True)
    assert (get(f"{place}/out"), entries(place)) == (b"third", ["out"])


def test_a_failed_write_leaves_the_earlier_file(place):
    put(f"{place}/out.csv", b"earlier")
    with (
        pytest.raises(KeyboardInterrupt),
        atomic_output(f"{place}/out.csv", "file", overwrite=True) as staged,
    ):
        put(staged, b"half")
        raise KeyboardInterrupt
    assert entries(place) == ["out.csv"]
    assert get(f"{place}/out.csv") == b"earlier"


def test_a_replaced_store_keeps_nothing_of_the_earlier_one(place):
    name = "run [1] é.zarr"
    write_store(f"{place}/{name}", a=[1, 2, 3], b=[4])
    with pytest.raises(InputError, match="`overwrite=True`"):
        write_store(f"{place}/{name}", a=[5])
    write_store(f"{place}/{name}", overwrite=True, a=[5])
    assert read_store(f"{place}/{name}") == {"a": [5]}
    assert entries(place) == [name]


def test_a_store_is_replaced_where_folders_cannot_be_swapped(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "_exchange", lambda *_: False)
    write_store(tmp_path / "out", a=[1])
    write_store(tmp_path / "out", overwrite=True, b=[2])
    assert read_store(tmp_path / "out") == {"b": [2]}
    assert entries(tmp_path) == ["out"]


@pytest.mark.slow
def test_an_interrupted_copy_of_objects_does_not_open_and_can_be_repeated(bucket, monkeypatch):
    location = f"{bucket}/interrupted.zarr"
    write_store(location, a=[1, 2, 3])
    system = filesystem(location)[0]
    copy = system.cp_file

    def copy_all_but_the_root(source, target):
        if target.endswith("interrupted.zarr/zarr.json"):
            raise ConnectionError("link down")
        copy(source, target)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="link down"):
        patch.setattr(system, "cp_file", copy_all_but_the_root)
        write_store(location, overwrite=True, b=[4, 5, 6])
    with pytest.raises(FileNotFoundError):
        read_store(location)
    write_store(location, c=[7])
    assert read_store(location) == {"c": [7]}


@pytest.mark.parametrize("kind", ["file", "store", "model"])
def test_an_unrelated_folder_is_refused_even_with_overwrite(place, kind):
    put(f"{place}/thesis/chapter.txt", b"precious")
    with pytest.raises(InputError, match="folder with other contents"):
        check_output(f"{place}/thesis", kind, overwrite=True)


def test_an_output_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="exists"), atomic_output(tmp_path / "o", "file") as staged:
        put(staged, b"ours")
        put(tmp_path / "o", b"theirs")
    assert get(tmp_path / "o") == b"theirs"


def test_odd_destinations(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    put(tmp_path / "file", b"")
    for name, message in [("pipe", "not a regular file"), ("file/below", "file/below")]:
        with pytest.raises(InputError, match=message):
            check_output(tmp_path / name, "file", overwrite=True)
    with pytest.raises(InputError, match="nosuch"):
        check_output("nosuch://bucket/name", "file", overwrite=True)
    (tmp_path / "empty").mkdir()
    write_store(tmp_path / "empty", a=[1])
    (tmp_path / "link").symlink_to(tmp_path / "empty")
    write_store(f"file://{tmp_path}/link/", overwrite=True, a=[2])
    assert (tmp_path / "link").is_symlink()
    assert read_store(tmp_path / "empty") == {"a": [2]}


def test_paths_are_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert absolute("a/../b/") == absolute(f"file://{tmp_path}/b") == str(tmp_path / "b")
    assert absolute("s3://bucket/b/") == "s3://bucket/b"


WRITER = """
import os, sys
from dkalign.storage.atomic import atomic_output
out = sys.argv[1] + "/out"
open(out, "w").write("earlier")
try:
    with atomic_output(out, "file", overwrite=True) as staged, open(staged, "wb") as file:
        file.write(bytes(2**20))
        os.kill(os.getpid(), 9)
except ValueError as error:
    print(error, os.listdir(sys.argv[1]), open(out).read(), sep="\\n")
"""


@pytest.mark.processes
def test_the_next_write_clears_what_a_killed_one_left(tmp_path):
    assert subprocess.run([sys.executable, "-c", WRITER, tmp_path]).returncode == -signal.SIGKILL
    assert get(tmp_path / "out") == b"earlier"
    assert len(entries(tmp_path)) == 2
    with atomic_output(tmp_path / "out", "file", overwrite=True) as staged:
        put(staged, b"later")
    assert entries(tmp_path) == ["out"]


@pytest.mark.processes
def test_a_full_disk_is_a_message_and_loses_nothing(tmp_path):
    command = [*with_own_disk(tmp_path, "64k"), sys.executable, "-c", WRITER, tmp_path]
    message, names, contents = subprocess.check_output(command, text=True).splitlines()
    assert "disk is full" in message and str(tmp_path / "out") in message
    assert (names, contents) == ("['out']", "earlier")
