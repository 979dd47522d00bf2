"""The store that `dkalign convert` writes, and the temporary stores behind every large input."""

import json
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest
import scipy.sparse as sp
import zarr
from sample_files import articles, held, in_pieces, plants, quietly

from dkalign import InputError, read_domains
from dkalign.blocks.passes import Observer, observed_by
from dkalign.jobs.convert import convert
from dkalign.storage import zarr_writing as stores

RELEASED = Path(__file__).parent / "converted-v1"


def features(source, target, **options):
    with quietly(), read_domains(source, target, **options) as domains:
        rows = sp.vstack([sp.csr_array(held(domains.X)), sp.csr_array(held(domains.Xt))])
        return (
            rows.indptr.tolist(),
            rows.indices.tolist(),
            rows.data.round(6).tolist(),
            list(held(domains.y)),
        )


def converted(path, **options):
    convert(str(path), f"{path}.zarr", **options)
    return Path(f"{path}.zarr")


@pytest.fixture
def table(tmp_path):
    plants().to_csv(tmp_path / "plants.csv", index=False)
    return tmp_path / "plants.csv"


@pytest.mark.slow
@pytest.mark.parametrize("make", [plants, articles])
def test_a_store_gives_what_its_file_gives(make, tmp_path, either_way, monkeypatch):
    monkeypatch.setattr(stores, "_TASK_ROWS", 57 if make is plants else 2003)
    source, target = tmp_path / "source.csv", tmp_path / "target.csv"
    make().to_csv(source, index=False)
    make(40, seed=1).drop(columns="label").iloc[:, ::-1].to_csv(target, index=False)
    expected, first, second = features(source, target), converted(source), converted(target)
    assert features(first, second) == features(first, target) == expected
    assert list(zarr.open_array(first / "id")[:]) == list(make().id)


def test_a_store_that_holds_a_flag_as_a_category_still_serves(tmp_path):
    """That is how format 1 was first written."""
    plants().assign(tall=[True, False, None] * 30).to_csv(path := tmp_path / "t.csv", index=False)
    assert features(path, converted(path, categorical=("tall",))) == features(path, path)


def test_arrays_become_a_plain_group(tmp_path):
    X, y = np.arange(24.0).reshape(8, 3), np.arange(8) % 2
    np.savez(tmp_path / "d.npz", X=X, y=y)
    group = zarr.open_group(converted(tmp_path / "d.npz"), mode="r")
    np.testing.assert_array_equal(group["X"], X)
    np.testing.assert_array_equal(group["y"], y)


def test_a_table_of_format_1_still_reads():
    path = RELEASED / "table.csv"
    assert features(f"{path}.zarr", path) == features(path, path)


def test_a_table_of_format_2_still_reads_as_its_file_did(tmp_path):
    shutil.unpack_archive(RELEASED.with_name("converted-v2.zip"), tmp_path)
    path, store = tmp_path / "table.csv", tmp_path / "table.zarr"
    options = {"header": False, "label": "column 4", "date": "column 1"}
    assert features(store, store) == features(path, path, **options)
    with quietly(), read_domains(store, store) as domains:
        assert domains.encoding.columns.file_options("target") == {"header": False}


def test_a_table_text_and_cells_of_format_3_still_read(tmp_path):
    shutil.unpack_archive(RELEASED.with_name("converted-v3.zip"), tmp_path)
    roles = {"date": "when", "by": "person", "weight": "share", "unlabelled": "Unknown"}
    for name, options in {"table": roles, "text": {"text": "review", "numeric": "stars"}}.items():
        path, store = tmp_path / f"{name}.csv", tmp_path / f"{name}.zarr"
        assert features(store, store) == features(path, path, **options)
    with read_domains(tmp_path / "cells.zarr", tmp_path / "cells.zarr") as domains:
        np.testing.assert_array_equal(held(domains.X).toarray(), np.arange(36).reshape(12, 3) % 4)
        assert list(held(domains.y)) == ["B", "T"] * 6


def flip_a_bit(store):
    data = bytearray((store / "X/c/0/0").read_bytes())
    data[len(data) // 2] ^= 1
    (store / "X/c/0/0").write_bytes(data)


def raise_the_version(store):
    metadata = json.loads((store / "zarr.json").read_text())
    metadata["attributes"]["dkalign_data"]["format_version"] += 1
    (store / "zarr.json").write_text(json.dumps(metadata))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (flip_a_bit, "damaged"),
        (lambda store: (store / "y/c/0").unlink(), "lacks a chunk"),
        (lambda store: shutil.rmtree(store / "totals"), "damaged"),
        (raise_the_version, "newer dkalign"),
    ],
)
def test_damage_is_noticed(harm, message, table):
    harm(store := converted(table))
    with pytest.raises(InputError, match=message):
        features(store, table)


def test_roles_can_be_repeated_but_not_changed(table):
    store = converted(table)
    assert features(store, table, label="Label", id="id") == features(table, table)
    with pytest.raises(InputError, match="not made by `dkalign convert --label site"):
        features(store, table, label="site")


def test_a_large_input_is_parsed_once_and_its_store_removed(table, tmp_path):
    names, scratch = [], tmp_path / "scratch"

    class Names(Observer):
        def around(self, stage, compute):
            names.append(stage.name)
            return compute()

    with (
        in_pieces(2048),
        observed_by(Names()),
        pytest.raises(KeyboardInterrupt),
        read_domains(table, table, scratch=scratch) as domains,
    ):
        np.testing.assert_array_equal(held(domains.X), held(domains.X))
        assert len(list(scratch.glob("*/*"))) > 4
        raise KeyboardInterrupt
    assert names.count("parsing") == 2
    assert not list(scratch.iterdir())


def test_a_small_input_builds_no_graph(table):
    class NoPasses(Observer):
        def around(self, stage, compute):
            raise AssertionError(stage.name)

    with observed_by(NoPasses()), read_domains(table, table) as domains:
        assert isinstance(domains.X, np.ndarray)


def test_inputs_stores_and_scratch_may_be_urls(table, either_way):
    memory, root = fsspec.filesystem("memory"), f"memory://{table.parent.name}"
    memory.pipe(f"{root}/in/plants.csv", table.read_bytes())
    convert(f"{root}/in", f"{root}/plants.zarr", scratch=f"{root}/scratch")
    assert features(f"{root}/plants.zarr", f"{root}/in/*.csv") == features(table, table)
    assert not memory.find(f"{root}/scratch")


def test_workers_parse_and_must_see_the_scratch_folder(table, client):
    expected = features(table, table)
    with in_pieces(2048):
        assert features(table, table) == expected
        # Each process has a memory file system of its own, like a disk that is not shared.
        with pytest.raises(InputError, match=r"cannot write to.*`scratch=`"):
            features(table, table, scratch="memory://private")
