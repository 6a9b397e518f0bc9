"""Finding new and changed files, at a cost that does not grow with the number of files."""

import os
from collections import Counter

import pytest

from vadflow.pipeline import directory_index, failures, poller
from vadflow.pipeline.directory_index import DirectoryIndex
from vadflow.pipeline.poller import FileQueuePoller
from vadflow.store.event_store import EventStore
from vadflow.store.file_states import FileState, FileStatus


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(directory_index, "MAX_CLOCK_SKEW_SECONDS", -1)
    monkeypatch.setattr(directory_index, "RECENT_FILE_COUNT", 5)
    monkeypatch.setattr(directory_index, "SWEEP_FILE_COUNT", 50)
    (tmp_path / "in/out").mkdir(parents=True)
    return tmp_path / "in"


def create_files(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def take_chunks(root):
    """Poll as a new process does, mark the queued files as scored, and return their names."""
    store = EventStore(root / "out")
    index, chunks = DirectoryIndex(root, store), []
    with store.reuse_connection():
        index.poll_changes()
        for chunk in FileQueuePoller(index, store.file_states).iter_chunks(0, False):
            store.file_states.set_files(f.mark_done(FileStatus.SCORED) for f in chunk.completed)
            chunks.append(list(map(index.get_video_name, chunk.completed)))
    return chunks


def test_backlog_comes_in_bounded_chunks_in_recording_order(root, monkeypatch):
    monkeypatch.setattr(poller, "MAX_CHUNK_FILE_COUNT", 2)
    names = [f"{camera}/2026110314{minute}00.mp4" for minute, camera in enumerate("babab", 10)]
    create_files(root, reversed(names))
    assert take_chunks(root) == [names[:2], names[2:4], names[4:]]
    assert take_chunks(root) == []


def test_new_file_takes_few_system_calls_in_a_large_tree(root, monkeypatch):
    directories = [f"2026-11-03/{hour}/gate" for hour in range(10, 20)]
    create_files(root, (f"{path}/{n:02d}.00.mp4" for path in directories for n in range(60)))
    take_chunks(root)
    create_files(root, [f"{directories[-1]}/59.10.mp4"])
    counts = Counter()
    for original in os.stat, os.scandir:

        def count_call(*arguments, function=original, **options):
            counts[function.__name__] += 1
            return function(*arguments, **options)

        monkeypatch.setattr(os, original.__name__, count_call)
    assert take_chunks(root) == [[f"{directories[-1]}/59.10.mp4"]]
    assert counts["stat"] < 300
    assert counts["scandir"] < 10


def test_sweep_finds_each_file_that_was_overwritten_in_place(root):
    names = [f"{directory}/{number:03d}.mp4" for directory in "ab" for number in range(70)]
    create_files(root, names)
    take_chunks(root)
    for name in names:
        (root / name).write_text("new")
    found_names = [name for _ in range(8) for chunk in take_chunks(root) for name in chunk]
    assert sorted(found_names) == names


@pytest.mark.parametrize(("skew_seconds", "sweep_count"), [(60, 0), (-1, 50)])
def test_file_is_found_though_the_mtime_of_its_directory_has_not_changed(
    root, monkeypatch, skew_seconds, sweep_count
):
    monkeypatch.setattr(directory_index, "_format_directory_signature", lambda _: "constant")
    monkeypatch.setattr(directory_index, "MAX_CLOCK_SKEW_SECONDS", skew_seconds)
    monkeypatch.setattr(directory_index, "SWEEP_FILE_COUNT", sweep_count)
    for name in "a.mp4", "b.mp4":
        create_files(root, [name])
        assert take_chunks(root) == [[name]]


def test_outputs_and_symlink_cycles_are_not_queued_and_skipped_files_are_counted(root):
    create_files(root, ["a.mp4", "a.idx", "sub/b.idx", ".hidden.mp4", "out/kept/e1.webm"])
    (root / "sub/loop").symlink_to(root)
    states = EventStore(root / "out").file_states
    assert take_chunks(root) == [["a.mp4"]]
    assert sum(states.count_skipped_files().values()) == 2
    (root / "sub").rename(root / ".trash")
    assert take_chunks(root) == []
    assert sum(states.count_skipped_files().values()) == 1


def test_image_sequence_is_queued_again_when_it_gains_a_frame(root):
    create_files(root, (f"frames/{number:03d}.jpg" for number in range(12)))
    assert [take_chunks(root), take_chunks(root)] == [[["frames"]], []]
    create_files(root, ["frames/012.jpg"])
    assert take_chunks(root) == [["frames"]]


@pytest.mark.parametrize(
    ("reason", "expected_delays", "final_status"),
    [
        (failures.READ_ERROR_MESSAGE, [10, 20, 40, 80, 160, 320, 600, 600], FileStatus.FAILED),
        ("the decoder crashed", [10, 20, 40, 80, 160, 320, 600, 460800], FileStatus.CORRUPT),
        ("it is not a readable video", [3600 * 2**n for n in range(8)], FileStatus.CORRUPT),
    ],
)
def test_retry_delays(reason, expected_delays, final_status):
    file, delays = FileState("", "a.mp4", "", 0, FileStatus.PENDING), []
    for _ in expected_delays:
        file = failures.schedule_retry(file, reason, now=0)
        delays.append(file.due_time)
    assert (delays, file.status) == (expected_delays, final_status)


def test_access_error_names_its_cause(tmp_path):
    (tmp_path / "a.mp4").symlink_to("a.mp4")
    assert failures.is_system_error(failures.find_access_error(tmp_path / "a.mp4"))
    assert failures.find_access_error(tmp_path) == ""
