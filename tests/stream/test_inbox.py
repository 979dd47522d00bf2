import os

import pytest

from dkalign.errors import AlignmentWarning, InputError
from dkalign.streaming.deliveries import Delivery
from dkalign.streaming.inbox import Inbox


class Watch:
    """An inbox that settles in two seconds, on a clock that the test sets."""

    def __init__(self, folder):
        self.folder, self.now = folder, 0.0
        self.inbox = Inbox({"batch": str(folder)}, 2, lambda _: False, clock=lambda: self.now)

    def write(self, *names):
        for name in names:
            (self.folder / name).parent.mkdir(exist_ok=True)
            with (self.folder / name).open("a") as file:
                file.write("1\n")

    def at(self, now):
        self.now = now
        self.ready = self.inbox.scan()
        return [delivery.name for delivery in self.ready]


@pytest.fixture
def watch(tmp_path):
    return Watch(tmp_path)


def test_files_come_in_name_order_once_settled(watch):
    watch.write("b.csv", "a.csv", ".hidden.csv", "c.csv.tmp", "D.TMP", "_SUCCESS", "_temporary/0")
    assert watch.at(0) == watch.at(1.9) == []
    assert watch.at(2) == ["a.csv", "b.csv"]


def test_an_old_timestamp_does_not_pass_for_settled(watch):
    watch.write("a.csv")
    os.utime(watch.folder / "a.csv", (0, 0))
    assert watch.at(0) == []


def test_files_that_arrive_together_keep_their_order(watch):
    watch.write("b.csv")
    watch.at(0)
    watch.write("a.csv")
    assert watch.at(0.5) == watch.at(2) == []
    assert watch.at(2.5) == ["a.csv", "b.csv"]


@pytest.mark.parametrize("growing", ["a.csv", "a/chunk"])
def test_a_growing_batch_waits_and_does_not_hold_up_the_rest(watch, growing):
    watch.write("b.csv")
    for now in range(5):
        watch.write(growing)
        ready = watch.at(now)
    assert ready == ["b.csv"]
    assert watch.at(6) == [growing.split("/")[0], "b.csv"]


def test_a_folder_waits_for_its_writer_and_is_named_if_that_never_ends(watch):
    watch.write("a/_temporary", "a/part-0.csv", "b/_temporary", "b/part-0.csv", "b/_SUCCESS")
    assert (watch.at(0), watch.at(100)) == ([], ["b"])
    with pytest.warns(AlignmentWarning, match="a is still being written"):
        watch.at(4000)
    (watch.folder / "a" / "_temporary").unlink()
    assert (watch.at(4001), watch.at(4005)) == (["b"], ["a", "b"])


def test_a_skipped_file_returns_only_if_it_changes(watch):
    watch.write("a.csv")
    watch.at(0)
    watch.at(2)
    (delivery,) = watch.ready
    watch.inbox.mark(delivery, taken=False)
    assert watch.at(10) == []
    watch.write("a.csv")
    assert not delivery.is_unchanged()
    assert (watch.at(11), watch.at(13)) == ([], ["a.csv"])


def test_a_change_to_any_taken_file_is_noticed_in_turn(tmp_path):
    asked = []
    for index in range(200):
        (tmp_path / f"{index}.csv").touch()
    inbox = Inbox({"batch": str(tmp_path)}, 0, lambda each: asked.append(each.name) or True)
    assert inbox.scan() == [] and len(asked) == 200
    (tmp_path / asked[-1]).write_text("more")
    assert not any(inbox.scan() for _ in range(10))
    assert asked[200:] == [asked[199]]


def test_removed_files_and_dead_links_are_forgotten(watch):
    watch.write("a.csv")
    (watch.folder / "link.csv").symlink_to("a.csv")
    watch.at(0)
    (watch.folder / "a.csv").unlink()
    assert watch.at(5) == watch.inbox.waiting == []


def test_a_vanished_inbox_is_an_error(tmp_path):
    with pytest.raises(InputError, match="Cannot list the inbox"):
        Watch(tmp_path / "gone").at(0)


def test_the_digest_follows_contents_and_not_names_or_times(tmp_path):
    for name, text in {"a": "1,2", "copy": "1,2", "other": "1,3"}.items():
        (tmp_path / name).write_text(text)
    first, copy, other = (
        Delivery("batch", name, tmp_path / name).digest() for name in ("a", "copy", "other")
    )
    assert first == copy != other


def test_a_batch_waits_for_labels_that_came_with_it(watch):
    folders = {"batch": str(watch.folder), "labels": str(watch.folder / "labels")}
    watch.write("a.csv", "labels/z.csv")
    watch.inbox = Inbox(folders, 2, lambda _: False, folders.values(), lambda: watch.now)
    watch.at(0)
    watch.write("labels/z.csv")
    assert watch.at(1) == watch.at(2) == []
    assert watch.at(3) == ["z.csv", "a.csv"]
