"""Polled folder watchers through E2B's Python SDK."""

import pytest
from e2b import FileNotFoundException, InvalidArgumentException, RateLimitException


def changes(watch):
    return [(event.type.value, event.name) for event in watch.get_new_events()]


def test_an_upload_shows_no_trace_of_its_draft(box):
    watch = box.files.watch_dir(".")
    box.files.write("f", "one", metadata={"k": "v"})
    assert changes(watch) == [("create", "f"), ("chmod", "f"), ("write", "f")]
    box.files.write("f", "two")
    assert changes(watch) == [("write", "f")]
    assert changes(watch) == []
    watch.stop()


def test_each_kind_of_change_is_reported(box, sh):
    box.files.make_dir("w")
    watch = box.files.watch_dir("w")
    sh("cd w; echo > a; chmod 600 a; mv a b; rm b; mkdir sub; touch sub/unseen; rm -r ../w")
    assert changes(watch) == [
        ("create", "a"),
        ("write", "a"),
        ("chmod", "a"),
        ("rename", "a"),
        ("create", "b"),
        ("remove", "b"),
        ("create", "sub"),
        ("remove", "sub"),
        ("remove", "."),
    ]


def test_a_recursive_watch_follows_folders_as_they_come_move_and_go(box, sh):
    box.files.make_dir("w/old")
    watch = box.files.watch_dir("w", recursive=True)
    sh("mkdir -p w/new/inner; echo > w/new/inner/f")
    assert changes(watch) == [
        ("create", "new"),
        ("create", "new/inner"),
        ("create", "new/inner/f"),
        ("write", "new/inner/f"),
    ]
    sh("mv w/new w/renamed; rm w/renamed/inner/f; mv w/old outside; touch outside/unseen")
    assert changes(watch) == [
        ("rename", "new"),
        ("create", "renamed"),
        ("remove", "renamed/inner/f"),
        ("rename", "old"),
    ]


@pytest.mark.full
def test_a_tree_deeper_than_any_path_is_watched_as_far_as_paths_go(box):
    watch = box.files.watch_dir(".", recursive=True)
    box.run_code("import os\nfor _ in range(2100): os.mkdir('d'); os.chdir('d')\nos.chdir('/')")
    assert len(changes(watch)) > 2000
    watch.stop()
    box.files.remove("d")
    assert box.files.list(".") == []


def test_events_carry_entries_on_request(box):
    watch = box.files.watch_dir(".", include_entry=True, allow_network_mounts=True)
    box.files.write("f", "12345")
    assert {(event.entry.path, event.entry.size) for event in watch.get_new_events()} == {
        ("/home/user/f", 5)
    }
    box.files.remove("f")
    assert [event.entry for event in watch.get_new_events()] == [None]


@pytest.mark.namespaces
def test_lost_events_are_reported_and_the_watch_goes_on(box, sh):
    limit = int(sh("touch a b; cat /proc/sys/fs/inotify/max_queued_events"))
    watch = box.files.watch_dir(".")
    box.run_code(f"import os\nfor n in range({limit} + 10): os.utime('ab'[n % 2])")
    assert len(watch.get_new_events()) == limit
    with pytest.raises(RateLimitException, match="some were lost"):
        watch.get_new_events()
    box.files.remove("a")
    assert changes(watch) == [("remove", "a")]


def test_only_a_folder_can_be_watched(box):
    with pytest.raises(FileNotFoundException):
        box.files.watch_dir("missing")
    box.files.write("file", "")
    with pytest.raises(InvalidArgumentException, match="Not a directory"):
        box.files.watch_dir("file")
