from contextlib import nullcontext

import pytest
import zarr
from streaming import S3, Stream, day, small_model, two_classes

import dkalign
from dkalign import InputError
from dkalign.errors import StorageError
from dkalign.streaming import log
from dkalign.streaming.checkpoint import journal, objects
from dkalign.streaming.checkpoint.folder import OutputFolder
from dkalign.streaming.reading import reader
from dkalign.threads import for_each

ROWS = two_classes(2, 20, 0.5)[0]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["memory_folder", S3])
def test_a_stream_on_a_store_equals_one_on_a_disk(stream, place, request):
    stored = Stream(request.getfixturevalue(place), small_model())
    assert "holds nothing yet" in stored.once("--adapt")
    for each in (stream, stored):
        each.deliver("a [1].csv", day(0, 200).drop(columns="label"))
        each.deliver("a.csv.tmp", ROWS)
        each.once("--adapt", "--labels", each.labels)
        each.label("a.csv", day(0, 200))
        zarr.save_array(f"{each.inbox}/b.zarr", ROWS)
        each.once("--adapt", "--labels", each.labels)
    assert stored.outcome() == stream.outcome()
    assert stored.statuses() == [(name, "done") for name in ("a [1].csv", "a.csv", "b.zarr")]
    stored.deliver("a [1].csv", day(0, 200).drop(columns="label"))
    assert "changed" not in stored.once("--adapt")
    stored.deliver("a [1].csv", day(1, 200).drop(columns="label"))
    assert "has changed" in stored.once("--adapt", code=2)
    stored.out = stored.labels
    assert "holds other files" in stored.once(code=2)


def test_keys_for_one_prefix_and_a_listing_of_several_pages(seaweed):
    with seaweed.folder("prefix") as url:
        stream = Stream(url, small_model())
        for_each(objects.write, [f"{stream.inbox}/{n}.tmp" for n in range(1001)], [b"0"] * 1001)
        for name in ("a.csv", "b.csv"):
            stream.deliver(name, day(ord(name[0]), 200).drop(columns="label"))
            stream.label(name, day(ord(name[0]), 200))
            stream.once("--adapt", "--labels", stream.labels)
        assert [entry.get("labelled") for entry in stream.log()] == [None, 200, None, 200]
        assert dkalign.load(stream.adapted).summary()["adapted_batches"] == 4


def test_a_missing_bucket_is_no_empty_inbox(stream):
    stream.inbox = "memory://no-such-bucket/inbox"
    assert "Cannot use" in stream.once(code=2)


@pytest.mark.parametrize("place", ["tmp_path", "memory_folder"])
def test_where_locks_do_not_reach_the_newer_stream_takes_over(place, request, monkeypatch):
    def batches():
        yield "a", ROWS
        dkalign.stream(stream.model, [("a", ROWS), ("b", ROWS)], stream.out, adapt=True)
        yield "c", ROWS

    monkeypatch.setattr(journal, "locked", lambda *_: nullcontext())
    stream = Stream(request.getfixturevalue(place), small_model())
    with pytest.raises(InputError, match="taken over"):
        dkalign.stream(stream.model, batches(), stream.out, adapt=True)
    dkalign.stream(stream.model, [("c", ROWS)], stream.out, adapt=True)
    assert [entry["gathered"] for entry in stream.log()] == [20, 40, 60]


def test_a_long_log_is_kept_in_parts(memory_folder, monkeypatch):
    monkeypatch.setattr(log, "_OBJECT_BYTES", 1000)
    monkeypatch.setattr(journal, "_LOG_ENTRIES", 2)
    stream = Stream(memory_folder, small_model())
    for count in (7, 12):
        dkalign.stream(stream.model, enumerate([ROWS] * count), stream.out)
    assert len(stream.log()) < 5
    assert [entry["step"] for entry in OutputFolder(stream.out).entries()] == list(range(1, 13))


def test_a_store_out_of_reach_stops_the_stream_and_blames_no_file(stream, monkeypatch):
    def unreachable(*_, **__):
        raise StorageError("Cannot use the store.") from ConnectionError()

    stream.deliver("a.npy", ROWS)
    monkeypatch.setattr(reader, "open_batch", unreachable)
    assert "Cannot use the store" in stream.once(code=2)
    assert stream.log() == []
