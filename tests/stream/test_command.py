import errno
import json
import shutil
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner
from streaming import Stream, small_model, two_classes

from dkalign import KOT, load
from dkalign.blocks.engine import active_client
from dkalign.blocks.passes import Observer, observed_by
from dkalign.cli.main import cli
from dkalign.storage import workspace
from dkalign.store.saving import fingerprint
from dkalign.streaming import steps

ROWS = two_classes(2, 200, 0.5)[0]


@pytest.mark.parametrize("adapt", [False, True])
def test_equals_the_same_steps_in_python(stream, adapt):
    batches = {"1.npy": ROWS, "2.npy": ROWS + 3, "3.npy": ROWS[:1], "4.npy": ROWS[:0]}
    for name in reversed(batches):
        stream.deliver(name, batches[name])
    model, before = load(stream.model), fingerprint(stream.model)
    stream.once(*["--adapt", "--half-life=100"] * adapt)
    for (name, rows), entry in zip(batches.items(), stream.log(), strict=True):
        assert (entry["file"], entry["rows"]) == (name, len(rows))
        assert entry["drift"] == (pytest.approx(model.drift(rows).score) if len(rows) else None)
        if adapt and len(rows) > 1:  # A single row waits for more.
            model.adapt(rows, half_life=100)
        assert stream.predictions(name) == model.predict(rows).tolist()
    assert [entry["flagged"] for entry in stream.log()[:2]] == [False, True]
    assert fingerprint(stream.model) == before
    assert stream.adapted.exists() == adapt
    if adapt:
        np.testing.assert_allclose(
            load(stream.adapted).predict_proba(ROWS), model.predict_proba(ROWS)
        )


def test_bad_files_are_skipped_logged_once_and_retried_when_replaced(stream):
    (stream.inbox / "a.npy").write_bytes(b"\x93NUMPY garbage")
    stream.deliver("b.npy", ROWS[:, :3])
    stream.deliver("c.npy", ROWS * np.inf)
    stream.deliver("d" * 250 + ".npy", ROWS)
    (stream.inbox / "e.csv").touch()
    stream.deliver("f.npy", ROWS)
    names = sorted(path.name for path in stream.inbox.iterdir())
    for _ in range(2):
        assert stream.once("--adapt", code=2).count("Skipped") == 5
        assert stream.statuses() == [*((n, "skipped") for n in names[:5]), ("f.npy", "done")]
    assert sorted(path.name for path in stream.inbox.iterdir()) == names
    assert load(stream.adapted).summary()["adapted_batches"] == 1
    stream.deliver("b.npy", ROWS)
    assert "1 done, 4 skipped" in stream.once("--adapt", code=2)
    assert stream.statuses()[6:] == [("b.npy", "done")]
    assert sorted(path.name for path in stream.out.glob("*.csv")) == ["b.npy.csv", "f.npy.csv"]


def test_parquet_holds_what_csv_does_and_may_be_chosen_at_a_restart(stream):
    for name, flags in {"a.npy": [], "b.npy": ["--format=parquet"]}.items():
        stream.deliver(name, ROWS)
        stream.once("--proba", *flags)
    found = pd.read_parquet(stream.out / "b.npy.parquet")
    pd.testing.assert_frame_equal(found, pd.read_csv(stream.out / "a.npy.csv"))
    assert found.prediction.tolist() == load(stream.model).predict(ROWS).tolist()


def test_a_batch_is_never_taken_twice(stream):
    stream.deliver("a.npy", ROWS)
    stream.once("--adapt")
    for consumed in ("a.npy.csv", "log.jsonl"):
        (stream.out / consumed).unlink()
    stream.deliver("a.npy", ROWS)
    assert "changed" not in stream.once("--adapt")
    stream.deliver("a.npy", ROWS + 1)
    for _ in range(2):
        assert "a.npy has changed" in stream.once("--adapt", code=2)
        assert stream.statuses() == [("a.npy.2.part", "skipped")]
    assert load(stream.adapted).summary()["adapted_batches"] == 1


def test_a_file_that_changes_while_it_is_read_is_read_again(stream, monkeypatch):
    def write_and_grow(*arguments, **options):
        write(*arguments, **options)
        monkeypatch.undo()
        stream.deliver("a.npy", ROWS)

    write = steps.write_results
    monkeypatch.setattr(steps, "write_results", write_and_grow)
    stream.deliver("a.npy", ROWS[:10])
    stream.once("--adapt")
    assert [entry["rows"] for entry in stream.log()] == [200]
    assert load(stream.adapted).summary()["target_rows"] == 120 + 200


def test_a_full_disk_stops_the_stream_and_blames_no_file(stream, monkeypatch):
    def no_room(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    stream.deliver("a.npy", ROWS)
    with monkeypatch.context() as patch:
        patch.setattr(steps, "write_results", no_room)
        assert "No space" in stream.once(code=1)
    stream.once()
    assert stream.statuses() == [("a.npy", "done")]


def test_a_restart_must_be_the_same_stream(stream):
    stream.deliver("a.npy", ROWS)
    stream.once("--adapt")
    assert "started with --adapt" in stream.once(code=2)
    assert "started without --half-life" in stream.once("--adapt", "--half-life=5", code=2)
    stream.model = stream.model.rename(stream.model.with_name("moved.zarr"))
    stream.once("--adapt")
    shutil.rmtree(stream.adapted)
    stream.once("--adapt")
    assert load(stream.adapted).summary()["adapted_batches"] == 1
    small_model(C=7).save(stream.model, overwrite=True)
    assert "another model" in stream.once("--adapt", code=2)
    (stream.out / "checkpoint" / "stream.json").write_text(json.dumps({"format_version": 4}))
    assert "format version 4" in stream.once("--adapt", code=2)


def test_unsuitable_folders_are_refused_untouched(stream, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "a.npy.csv").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    outputs = ["thesis", "thesis/a.npy.csv", "inbox", "model.zarr", "model.zarr/out", "."]
    for stream.out in (tmp_path / name for name in outputs):
        assert "-o" in stream.once(code=2)
    stream.out, stream.inbox = tmp_path / "out", tmp_path / "missing"
    assert "not a folder" in stream.once(code=2)
    assert sorted(tmp_path.rglob("*")) == before


def test_the_inbox_may_hold_the_output(stream):
    stream = Stream(stream.inbox.parent, output="inbox/out")
    stream.deliver("a.npy", ROWS)
    stream.once()
    assert stream.statuses() == [("a.npy", "done")]


def test_a_model_that_keeps_no_rows_adapts_but_an_aligner_predicts_nothing(tmp_path):
    stream = Stream(tmp_path, small_model(keep_rows=0))
    stream.deliver("a.npy", ROWS)
    stream.once("--adapt")
    assert stream.log()[0]["adapted"] and stream.log()[0]["drift"] > 0
    assert len(stream.predictions("a.npy")) == len(ROWS)
    KOT(2, solver="exact").fit(ROWS, Xt=ROWS + 1).save(stream.model, overwrite=True)
    assert "predicts nothing" in stream.once(code=2)


@pytest.mark.slow
def test_text_files_keep_their_ids_and_flag_a_new_topic(tmp_path):
    rng = np.random.default_rng(0)

    def documents(path, count, topic=0):
        labels = np.arange(count) % 2
        words = rng.zipf(1.3, (count, 30)) + 500 * topic
        texts = [
            " ".join([*(f"w{w}" for w in row), ["bad", "good"][y]])
            for row, y in zip(words, labels, strict=True)
        ]
        ids = [f"{index:03}" for index in range(count)]
        pd.DataFrame({"id": ids, "text": texts, "label": labels}).to_csv(path, index=False)
        return str(path)

    stream = Stream(tmp_path)
    domains = [documents(tmp_path / name, 300) for name in ("source.csv", "target.csv")]
    fit = ["fit", *domains, "--text=text", "--id=id", "--method=kot", "-o", str(stream.model)]
    assert CliRunner().invoke(cli, fit).exit_code == 0
    for name, topic in {"a.csv": 0, "b.csv.gz": 0, "c.csv": 1}.items():
        documents(stream.inbox / name, 200, topic)
    stream.once()
    assert [entry["flagged"] for entry in stream.log()] == [False, False, True]
    assert (stream.out / "b.csv.gz.csv").read_text().startswith("id,prediction\n000,")


@pytest.mark.processes
def test_only_large_batches_go_to_the_cluster(stream, cluster):
    class Places(Observer):
        def around(self, stage, compute):
            on_cluster.append(active_client() is not None)
            return compute()

    large = two_classes(3, 6000, 0.5)[0]
    zarr.save_array(stream.inbox / "large.zarr.tmp", large)
    stream.deliver("a.npy", ROWS)
    for expected in (False, True):
        on_cluster = []
        with observed_by(Places()), patch.object(workspace, "SMALL_BYTES", 2**16):
            stream.once("--adapt", "--scheduler", cluster.scheduler_address)
        assert any(on_cluster) == expected
        shutil.move(next(stream.inbox.glob("large*")), stream.inbox / "large.zarr")
    assert stream.predictions("large.zarr") == load(stream.adapted).predict(large).tolist()


def test_a_change_in_the_middle_of_a_taken_file_is_noticed(stream):
    rows = two_classes(3, 20_000)[0]
    stream.deliver("a.npy", rows)
    stream.once()
    rows[10_000] *= -1
    stream.deliver("a.npy", rows)
    assert "a.npy has changed" in stream.once(code=2)


def test_control_characters_in_names_do_not_reach_the_terminal(stream):
    escape = "\x1b]0;title\x07\x9b2J"
    stream.deliver(f"good{escape}.npy", ROWS)
    stream.deliver(f"bad{escape}.npy", ROWS[:, :1])
    shown = stream.once(code=2)
    stream.deliver(f"good{escape}.npy", ROWS + 1)
    shown += stream.once(code=2)
    assert all(word in shown for word in ("Skipped bad", "200 rows", "has changed"))
    assert shown.replace("\n", "").isprintable()


@pytest.mark.parametrize("pattern", ["state.json", "pieces/model-*", "pieces/unlabelled-*"])
def test_a_damaged_checkpoint_is_named(stream, pattern):
    stream.deliver("a.npy", ROWS)
    stream.deliver("b.npy", ROWS[:50])
    stream.once("--adapt")
    (path,) = (stream.out / "checkpoint").glob(pattern)
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 3] ^= 0x80
    path.write_bytes(contents)
    assert f"{path.name} is damaged" in stream.once("--adapt", code=2)
    path.unlink()
    assert f"{path.name} is missing" in stream.once("--adapt", code=2)
