import numpy as np
import pytest
from streaming import Stream, day, small_model, two_classes

import dkalign
from dkalign import AlignedClassifier, AlignmentWarning
from dkalign.streaming.checkpoint import objects


def batches(*sizes):
    return [(index, two_classes(index, size, 0.7)[0]) for index, size in enumerate(sizes)]


@pytest.mark.parametrize(
    ("sizes", "half_life", "expected"),
    [
        ([199] * 13, None, [597, 597, 1194]),
        ([3000, *[199] * 14], None, [3000, 2587]),
        ([200, 300], None, [200, 300]),
        ([10, 20, 200, 5], None, [230]),
        ([40] * 7, 100, [120, 120]),
    ],
)
def test_adapts_when_enough_rows_have_gathered(stream, adapt_calls, sizes, half_life, expected):
    given = batches(*sizes)
    dkalign.stream(stream.model, given, stream.out, adapt=True, half_life=half_life)
    assert [len(rows) for rows, _ in adapt_calls] == expected
    every_row = np.vstack([rows for _, rows in given])
    assert np.array_equal(np.vstack([rows for rows, _ in adapt_calls]), every_row[: sum(expected)])
    assert stream.log()[-1]["gathered"] == sum(sizes) - sum(expected)
    assert sum(entry["adapted"] for entry in stream.log()) == len(expected)


def test_a_model_with_no_target_adapts_to_its_first_few_rows(tmp_path, adapt_calls):
    model = AlignedClassifier().fit(*two_classes(0, 120))
    dkalign.stream(model, batches(30, 30, 30, 30), tmp_path)
    assert [len(rows) for rows, _ in adapt_calls] == [30, 30, 60]


@pytest.mark.slow
def test_stopping_after_every_batch_changes_nothing(stream, tmp_path):
    given = [(number, day(number, 30)) for number in range(8)]
    options = {"adapt": True, "half_life": 100, "proba": True, "target_label": "label"}
    stopped = Stream(tmp_path, output="stopped")
    dkalign.stream(stream.model, given, stream.out, **options)
    for pair in given:
        dkalign.stream(stream.model, [pair], stopped.out, **options)
    assert stopped.outcome() == stream.outcome()


def test_gathered_rows_outlive_a_reused_buffer(stream, adapt_calls):
    def refilled(buffer):
        for name, rows in given:
            buffer[:] = rows
            yield name, buffer

    given = batches(30, 30)
    dkalign.stream(stream.model, refilled(np.empty((30, 4))), stream.out, adapt=True, half_life=60)
    assert np.array_equal(adapt_calls[0][0], np.vstack([rows for _, rows in given]))


def test_rows_that_cannot_be_adapted_to_do_not_block_later_ones(stream, monkeypatch):
    def refusing(self, Xt, *labels, **options):
        if (Xt > 1e6).any():
            raise np.linalg.LinAlgError("no convergence")
        return adapt(self, Xt, *labels, **options)

    adapt, given = AlignedClassifier.adapt, batches(30, 30, 30, 30)
    given[0][1][0] = 1e7
    monkeypatch.setattr(AlignedClassifier, "adapt", refusing)
    with pytest.warns(AlignmentWarning, match="could not adapt to the last 60 rows"):
        dkalign.stream(stream.model, given, stream.out, adapt=True, half_life=60)
    assert [entry["adapted"] for entry in stream.log()] == [False, False, False, True]


@pytest.mark.slow
def test_a_step_writes_only_what_changed(tmp_path, monkeypatch):
    def counted(location, contents):
        written[-1] += len(contents)
        write(location, contents)

    X, y = two_classes(0, 1500)
    stream = Stream(tmp_path, small_model(keep_rows=1500).fit(X, y, X + 0.5))
    written, write = [0], objects.write
    monkeypatch.setattr(objects, "write", counted)
    given = batches(200, 50, 200)
    dkalign.stream(
        stream.model, given, stream.out, adapt=True, callback=lambda _: written.append(0)
    )
    whole, small, changed = written[:3]
    assert small < 50 * 4 * 8 + 5000
    assert changed < whole
    pieces = [name for name in stream.files() if "pieces/" in name and "array-" not in name]
    names = [name.removeprefix("checkpoint/pieces/") for name in pieces]
    assert names == ["fits-1.npz", "fits-3.npz", "model-3.npz", "rows-1.npz", "rows-3.npz"]


def test_rows_that_stay_are_stored_once(tmp_path):
    X, y = two_classes(0, 1500)
    stream = Stream(tmp_path, small_model(keep_rows=1500).fit(X, y, X + 0.5))
    versions = []

    def note(_entry):
        arrays = (stream.out / "checkpoint" / "pieces").glob("rows-*")
        versions.append({(path.name, path.stat().st_mtime_ns) for path in arrays})

    dkalign.stream(stream.model, batches(200, 200, 200), stream.out, adapt=True, callback=note)
    assert versions[0] & versions[2], "the kept source rows were written again"
    assert versions[1] - versions[2], "the outdated target rows were not deleted"
