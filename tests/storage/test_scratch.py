"""Temporary folders: who may delete them, and what they ask of an object store."""

import ntpath
import os
import subprocess
import sys
from pathlib import PureWindowsPath
from types import SimpleNamespace

import numpy as np
import pytest

from dkalign import InputError
from dkalign.blocks import scratch
from dkalign.blocks.scratch import Scratch
from dkalign.formats import discovery
from dkalign.storage.locations import entries, filesystem


@pytest.mark.parametrize("array", [np.arange(12.0).reshape(4, 3), np.array([*"aé\n字"], object)])
def test_kept_rows_come_back_and_are_deleted(place, array):
    with Scratch(place) as space:
        kept = space.shared.keep(array)
        assert kept[1:3].tolist() == array[1:3].tolist() and len(kept[2:2]) == 0
    assert entries(place) == []


def test_no_bucket_is_made_and_nothing_is_deleted_in_bulk(bucket, monkeypatch):
    for call in ("makedirs", "mkdir", "rm"):
        monkeypatch.setattr(filesystem(bucket)[0], call, lambda *_, **__: pytest.fail("asked"))
    with Scratch(f"{bucket}/limited") as space:
        space.shared.write(b"rows")
    assert entries(f"{bucket}/limited") == []


@pytest.mark.processes
def test_only_what_a_process_of_this_container_left_is_deleted(tmp_path, monkeypatch):
    ended = int(subprocess.check_output([sys.executable, "-c", "import os; print(os.getpid())"]))
    with monkeypatch.context() as patch:
        patch.setattr(os, "readlink", lambda _: "pid:[1]")
        neighbour = scratch._process_table()
    owners = [
        f"{scratch._TABLE}-{ended}",
        f"{scratch._TABLE}-{os.getpid()}",
        f"{neighbour}-{ended}",
    ]
    names = [f".dkalign-scratch.{owner}-00000000.tmp" for owner in owners]
    for name in names:
        (tmp_path / name).mkdir()
    with Scratch(tmp_path) as space:
        space.shared.write(b"")
    assert entries(tmp_path) == sorted(names[1:])


def test_an_output_that_holds_an_input_is_refused_on_windows(monkeypatch):
    monkeypatch.setattr(discovery, "PurePath", PureWindowsPath)
    monkeypatch.setattr(discovery, "absolute", ntpath.normpath)
    monkeypatch.setattr(discovery, "os", SimpleNamespace(path=SimpleNamespace(realpath=str)))
    discovery.check_apart(r"C:\data\out", [r"C:\data\outer.csv"])
    with pytest.raises(InputError, match="would replace the input"):
        discovery.check_apart(r"C:\data\out", [r"c:\Data\out\in.csv"])
