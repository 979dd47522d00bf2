"""Folders and files that go on being written after a stream has seen them."""

import io

import pandas as pd
import pytest
from streaming import S3, Stream, day, small_model

import dkalign
from dkalign.streaming.checkpoint import objects


def parquet(table):
    table.to_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def ids(stream, *names):
    return [id for name in names for id in stream.table(name).id]


@pytest.mark.parametrize("place", ["tmp_path", "memory_folder", S3])
def test_a_folder_waits_for_its_writer_and_its_late_parts_are_taken(place, request):
    def write(name, contents):
        objects.write(f"{stream.inbox}/day/{name}", contents)

    stream, table = Stream(request.getfixturevalue(place), small_model()), day(0, 50)
    write("_temporary/0", b"")
    write("part-0.parquet", parquet(table[:10]))
    assert "day is still being written" in stream.once()
    write("part-1.parquet", parquet(table[10:20]))
    write("_SUCCESS", b"")
    stream.once()
    write("part-2.parquet", parquet(table[20:30])[:-20])
    write("part-3.parquet", parquet(table[30:40]))
    write("part-4.parquet", parquet(table[40:]))
    assert "inbox/day/part-2.parquet is damaged" in stream.once(code=2)
    write("part-2.parquet", parquet(table[20:30]))
    stream.once()
    assert "0 done" in stream.once()
    assert stream.statuses() == [
        ("day", "done"),
        ("day.2.part", "done"),
        ("day.3.part", "skipped"),
        ("day.3.part", "done"),
    ]
    assert ids(stream, "day", "day.3.part", "day.2.part") == table.id.tolist()
    write("part-0.parquet", parquet(table[:9]))
    assert "part-0.parquet has changed" in stream.once(code=2)


def test_a_part_that_is_only_renamed_is_not_taken_again(stream):
    stream.deliver("day/a.csv", day(0, 5))
    stream.once()
    (stream.inbox / "day/a.csv").rename(stream.inbox / "day/b.csv")
    assert "0 done, 0 skipped" in stream.once()


@pytest.mark.parametrize("name", ["a.csv", "day/a.csv", "a.jsonl"])
@pytest.mark.parametrize("cut", [-25, -1, 0])
def test_lines_that_are_added_to_a_file_are_taken_once(stream, name, cut):
    """The first version ends inside a line, before its line end, or after it."""
    table = day(0, 20)
    is_csv = name.endswith(".csv")
    text = table.to_csv(index=False) if is_csv else table.to_json(orient="records", lines=True)
    end = len("".join(text.splitlines(keepends=True)[: 10 + is_csv])) + cut
    for version in (text[:end], text):
        objects.write(f"{stream.inbox}/{name}", version.encode())
        stream.once()
    entry = name.split("/")[0]
    assert ids(stream, entry, f"{entry}.2.part") == table.id.tolist()
    assert [each["rejected"] for each in stream.log()] == [cut < -1, 0]


def test_late_parts_of_labels(stream):
    table = day(0, 20)
    stream.deliver("a.csv", table.drop(columns="label"))
    for number in range(2):
        stream.label(f"day/{number}.csv", table[number::2])
        stream.once("--labels", stream.labels)
    assert stream.log()[-1]["overall_labelled"] == 20


@pytest.mark.slow
def test_documents_that_come_late_keep_their_paths(tmp_path):
    texts = pd.DataFrame({"text": ["a good day", "a bad day"] * 10, "label": ["+", "-"] * 10})
    with dkalign.read_domains(texts, texts[["text"]], text="text") as domains:
        stream = Stream(
            tmp_path, domains.fit(dkalign.AlignedClassifier(dkalign.KOT(1, solver="exact")))
        )
    for documents in (
        {"x/1.txt": b"good", "2.txt": b"bad", "3.txt": bytes(9)},
        {"x/4.txt": b"bad"},
    ):
        for name, contents in documents.items():
            objects.write(f"{stream.inbox}/mail/{name}", contents)
        assert "mail/3.txt holds zero bytes" in stream.once(code=2)
    assert ids(stream, "mail", "mail.2.part") == ["2.txt", "x/1.txt", "x/4.txt"]
