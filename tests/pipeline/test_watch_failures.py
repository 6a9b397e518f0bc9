"""How `watch` retries and reports files, hooks and verdicts that fail."""

import errno
import json
import os
import shutil
from functools import partial
from pathlib import Path

import pytest

import vadflow
from tests.pipeline.recorder_support import read_event_rows, run_command
from tests.pipeline.watch_support import is_process_running, render_short_video, wait_until
from vadflow.notifications import hook
from vadflow.pipeline import watch_loop
from vadflow.pipeline.incremental import IncrementalScanner
from vadflow.review.service import ReviewService
from vadflow.runtime.workers import TaskFinished
from vadflow.video import indexer

NAMES = [f"gate_2026110314{minute:02d}00.mp4" for minute in range(3)]


@pytest.fixture(scope="module")
def rendered_paths(tmp_path_factory):
    """One video for each of `NAMES`, with an event from 1 s to 3 s."""
    directory = tmp_path_factory.mktemp("rendered")
    return [render_short_video(directory / name, has_event=True) for name in NAMES]


@pytest.fixture
def add_video(rendered_paths, tmp_path, monkeypatch):
    def copy_video(index, name=None):
        return Path(shutil.copy(rendered_paths[index], tmp_path / "in" / (name or NAMES[index])))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(watch_loop, "INCOMPLETE_FILE_SECONDS", 0)
    Path("in").mkdir()
    return copy_video


@pytest.fixture
def watch_once(gray_scene):
    return partial(vadflow.watch, "in", "out", once=True, model=gray_scene.model_path)


@pytest.fixture
def run_watch(gray_scene):
    options = "--out", "out", "--once", "--model", gray_scene.model_path
    return partial(run_command, "watch", "in", *options)


def read_history():
    return ReviewService(Path("out").absolute()).get_review().history


def fail_probes(monkeypatch, name, reasons):
    """Make the decoder fail on the file `name`, once for each of `reasons`."""
    stream_task_results = indexer.stream_task_results

    def stream_with_failures(function, tasks, threads):
        names = [task[0].name for task in tasks]
        failed_index = names.index(name) if reasons and name in names else None
        if failed_index is not None:
            yield failed_index, TaskFinished(reasons.pop())
        results = stream_task_results(function, tasks, threads)
        yield from (item for item in results if item[0] != failed_index)

    monkeypatch.setenv("VADFLOW_CACHE", os.path.abspath("cache"))
    monkeypatch.setattr(indexer, "stream_task_results", stream_with_failures)


def raise_for_file(monkeypatch, name, error):
    process_files = IncrementalScanner.process_files

    def process_or_raise(scanner, paths):
        if name in [path.name for path in paths]:
            raise error
        yield from process_files(scanner, paths)

    monkeypatch.setattr(IncrementalScanner, "process_files", process_or_raise)


def test_file_without_permission_fails_each_run_until_it_can_be_read(
    add_video, run_watch, monkeypatch
):
    add_video(0)
    # Permissions do not restrict root, which often runs tests.
    denials = ["the operating system cannot read it (Permission denied)"] * 2
    fail_probes(monkeypatch, NAMES[0], denials)
    for result in run_watch(), run_watch():
        assert result.exit_code == 1
        assert f"Not scanned: {NAMES[0]}" in result.stderr
    assert run_watch().exit_code == 0
    assert [(row["start"], row["end"]) for row in read_event_rows(Path("out"))] == [("1.0", "3.0")]
    assert read_history().unreadable == {}


def test_decoder_crash_is_retried_before_later_files(add_video, watch_once, monkeypatch):
    for index in range(3):
        add_video(index)
    fail_probes(monkeypatch, NAMES[1], ["the decoder crashed"])
    result = watch_once()
    assert (result.videos, result.unreadable) == (NAMES, {})


def test_corrupt_file_fails_one_run_and_is_listed_until_it_is_deleted(add_video, watch_once):
    add_video(0)
    path = Path("in", os.fsdecode(b"T\xfcr.mp4"))
    path.write_bytes(b"corrupt" * 1000)
    assert list(watch_once().unreadable) == [r"T\xfcr.mp4"]
    result = watch_once()
    assert (result.unreadable, result.unfinished) == ({}, [])
    assert list(read_history().unreadable) == [r"T\xfcr.mp4"]
    path.unlink()
    watch_once()
    assert read_history().unreadable == {}


def test_file_that_raises_blocks_no_other_and_is_retried(add_video, watch_once, monkeypatch):
    for index in range(3):
        add_video(index)
    with monkeypatch.context() as patch:
        raise_for_file(patch, NAMES[1], ValueError("a bug"))
        result = watch_once()
    assert result.videos == [NAMES[0], NAMES[2]]
    assert result.unreadable == {NAMES[1]: "scoring it failed (ValueError: a bug)"}
    assert watch_once().videos == [NAMES[1]]


def test_running_watch_outlasts_errors_and_logs_each_once(
    add_video, watch_once, monkeypatch, caplog
):
    def sleep_or_stop(_):
        sleep_calls.append(None)
        if len(sleep_calls) == 3:
            patch.undo()
        elif len(sleep_calls) == 4:
            raise KeyboardInterrupt

    add_video(0)
    sleep_calls, patch = [], pytest.MonkeyPatch()
    raise_for_file(patch, NAMES[0], OSError(errno.ENOSPC, "No space left on device"))
    monkeypatch.setattr(watch_loop, "time", type("Time", (), {"sleep": sleep_or_stop}))
    monkeypatch.setattr(watch_loop.logger, "handlers", [caplog.handler])
    monkeypatch.setattr(watch_loop.logger, "propagate", False)
    with pytest.raises(KeyboardInterrupt):
        watch_once(once=False)
    patch.undo()
    assert caplog.text.count("No space left on device") == 1
    assert [event.video for event in ReviewService(Path("out")).get_review().events] == [NAMES[0]]


def test_latin1_name_survives_a_chmod_and_reaches_the_hook_as_its_real_path(add_video, watch_once):
    path = add_video(0, os.fsdecode(b"T\xfcr_20261103140000.mp4"))
    assert watch_once(on_event="cat > call").waiting == 0
    assert json.loads(Path("call").read_bytes().decode("ascii"))["path"] == str(path)
    path.chmod(0o664)
    add_video(1)
    assert watch_once().videos == [NAMES[1]]


def test_hook_receives_the_real_path_of_an_overwritten_video(add_video, watch_once):
    path = add_video(0, "ring.mp4")
    assert watch_once(on_event="exit 1").waiting == 1
    path.unlink()
    render_short_video(path)
    watch_once()
    assert watch_once(on_event="cat > call").waiting == 0
    payload = json.loads(Path("call").read_text())
    assert (payload["video"], payload["path"]) == ("ring.mp4 (overwritten 1)", str(path))


def test_hook_that_times_out_leaves_no_process(add_video, watch_once, monkeypatch):
    add_video(0)
    monkeypatch.setattr(hook, "TIMEOUT_SECONDS", 1)
    assert watch_once(on_event="sleep 100 & echo $! > pid; wait").waiting == 1
    wait_until(lambda: not is_process_running(int(Path("pid").read_text())))


def test_hook_does_not_block_scoring(add_video, watch_once, monkeypatch):
    add_video(0)
    assert watch_once(on_event="exit 1").waiting == 1
    add_video(1)
    monkeypatch.setattr(hook, "TIMEOUT_SECONDS", 60)
    # The pending event's call can end only after the next video has been scored.
    command = f"until grep -q {NAMES[1]} out/events.csv; do sleep 0.05; done; cat >> calls"
    assert watch_once(on_event=command).waiting == 0
    calls = map(json.loads, Path("calls").read_text().splitlines())
    assert sorted(call["video"] for call in calls) == NAMES[:2]


def test_invalid_verdict_is_reported_and_the_others_apply(add_video, run_watch):
    add_video(0), add_video(1)
    Path("out").mkdir()
    rows = f"{NAMES[0]},1,3,flase\n{NAMES[1]},1,3,false\n"
    Path("out/verdicts.csv").write_text(f"video,start,end,verdict\n{rows}")
    result = run_watch()
    assert (result.exit_code, result.stderr.count("row 2: verdict is 'flase'")) == (0, 1)
    assert "2 new video(s)" in result.stdout
    assert NAMES[1] not in [row["video"] for row in read_event_rows(Path("out"))]
    assert "flase" in Path("out/report.html").read_text()


def test_scan_reports_an_invalid_verdict_and_goes_on(add_video, gray_scene):
    add_video(0)
    Path("out").mkdir()
    Path("out/verdicts.csv").write_text(f"video,start,end,verdict\n{NAMES[0]},1,3,flase\n")
    result = run_command("scan", "in", "--out", "out", "--model", gray_scene.model_path)
    assert (result.exit_code, result.stderr.count("row 2: verdict is 'flase'")) == (0, 1)
    assert len(read_event_rows(Path("out"))) == 1
    assert "flase" in Path("out/report.html").read_text()


def test_copy_is_processed_once_and_counted_in_the_report(add_video, watch_once, monkeypatch):
    add_video(0)
    watch_once()
    Path("in/backup").mkdir()
    add_video(0, f"backup/{NAMES[0]}")
    assert watch_once().videos == []
    monkeypatch.delattr(IncrementalScanner, "__init__")
    assert watch_once().unreadable == {}
    assert "copies of scored files: 1" in Path("out/report.html").read_text()
