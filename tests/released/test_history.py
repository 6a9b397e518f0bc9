"""Histories written by 0.3.0 load completely, and `watch` and `export` continue from them."""

import json
import shlex
import shutil
import sqlite3
from contextlib import closing

import av
import pytest

import vadflow
from tests.released.fixtures import (
    RECORDED_ROOT,
    RELEASE_0_3_0,
    format_stat_signature,
    read_csv_rows,
    read_json,
)
from vadflow.extraction import feature_cache
from vadflow.pipeline import poller
from vadflow.review.service import ReviewService
from vadflow.store import stored_videos
from vadflow.store.event_store import EventStore

pytestmark = pytest.mark.usefixtures("released_cache")

EXPECTED = {name: read_json(RELEASE_0_3_0 / name / "expected.json") for name in ("watch", "scan")}
SCAN_OPTIONS = {"find": ["a crowd walking", "someone standing outside"]}


@pytest.fixture(autouse=True)
def _disable_settle_delay(monkeypatch):
    monkeypatch.setattr(poller, "SETTLE_SECONDS", 0)


def restore_history(name, root, update_signatures=True):
    """Copy fixture `name` into `root`, and return its recorder and output directories.

    With `update_signatures`, the history has the copies' mtime and ctime, as after a scan.
    """
    directory = shutil.copytree(RELEASE_0_3_0 / name, root / name)
    recorder_directory, output_directory = directory / "recorder", directory / "output"
    with closing(sqlite3.connect(output_directory / "history.sqlite")) as database, database:
        for table, column in ("facts", "value"), ("videos", "origin"), ("contents", "recording"):
            query = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
            database.execute(query, (RECORDED_ROOT, str(root)))
        for path in recorder_directory.iterdir() if update_signatures else []:
            parameters = {"name": path.name, "stamp": format_stat_signature(path)}
            database.execute("UPDATE skipped SET stamp = :stamp WHERE name = :name", parameters)
            database.execute(
                "UPDATE videos SET stamp = :stamp, origin = json_set(origin, '$.stamp', :stamp) "
                "WHERE name = :name",
                parameters,
            )
    return recorder_directory, output_directory


def relocate_paths(value, root):
    return json.loads(json.dumps(value).replace(RECORDED_ROOT, str(root)))


def run_watch_with_hook(recorder_directory, output_directory):
    """Return the result of one `watch` pass, and the JSON objects that its hook received."""
    log_path = output_directory.with_name("calls.jsonl")
    log_path.write_text("")
    command = f"cat >> {shlex.quote(str(log_path))}"
    result = vadflow.watch(recorder_directory, output_directory, once=True, on_event=command)
    return result, [json.loads(line) for line in log_path.read_text().splitlines()]


def describe_verdict(example):
    """Return a verdict under 0.3.0's field names, with the current name of its video."""
    verdict = example.verdict
    return {
        "video": example.video_names[0] if example.video_names else verdict.video,
        "start": verdict.start,
        "end": verdict.end,
        "real": verdict.is_true_positive,
        "label": verdict.label,
        "note": verdict.note,
        "content": verdict.hash_prefix,
    }


def assert_events_match(events, expected_events):
    assert [event.id for event in events] == [expected["id"] for expected in expected_events]
    for event, expected in zip(events, expected_events, strict=True):
        actual = json.loads(json.dumps({name: getattr(event, name) for name in expected}))
        assert actual == expected | {"score": pytest.approx(expected["score"], abs=1e-3)}


@pytest.mark.parametrize("update_signatures", [True, False])
def test_watch_delivers_pending_events_once_without_rescoring(update_signatures, tmp_path):
    directories = restore_history("watch", tmp_path, update_signatures)
    result, calls = run_watch_with_hook(*directories)
    expected_calls = relocate_paths(EXPECTED["watch"]["pending_calls"], tmp_path)
    assert calls == [call | {"objects": ""} for call in expected_calls]
    assert 0 < len(calls) < len(EXPECTED["watch"]["library"]["events"])
    assert (result.videos, result.events, result.waiting) == ([], [], 0)
    # The unreadable file is retried only if its stat signature has changed.
    assert result.unfinished == ([] if update_signatures else ["ch02_20270103140300.mp4"])
    assert run_watch_with_hook(*directories)[1] == []


@pytest.mark.parametrize(("name", "options"), [("watch", {}), ("scan", SCAN_OPTIONS)])
def test_watch_rewrites_the_same_events_csv(name, options, tmp_path):
    recorder_directory, output_directory = restore_history(name, tmp_path)
    events_path = output_directory / "events.csv"
    # The scan's events.csv predates its verdicts, so expected.json has the rewritten rows.
    expected_rows = EXPECTED[name].get("rewritten_events") or read_csv_rows(events_path)
    events_path.unlink()
    assert vadflow.watch(recorder_directory, output_directory, once=True, **options).videos == []
    expected_rows = [row | {"objects": ""} for row in relocate_paths(expected_rows, tmp_path)]
    rows = read_csv_rows(events_path)
    assert rows == expected_rows
    assert list(rows[0])[-1] == "objects"


def test_watch_appends_new_video_to_history(tmp_path):
    recorder_directory, output_directory = restore_history("watch", tmp_path)
    previous_ids = {row["id"] for row in read_csv_rows(output_directory / "events.csv")}
    shutil.copy(RELEASE_0_3_0 / "watch/ch01_20270103140300.mp4", recorder_directory)
    result = vadflow.watch(recorder_directory, output_directory, once=True)
    assert result.videos == ["ch01_20270103140300.mp4"]
    # 0.3.0 included the new video in its own baseline, so its scores differ slightly.
    ((event,), (expected,)) = result.events, EXPECTED["watch"]["new_events"]
    assert (event.video, event.camera) == (expected["video"], expected["camera"])
    assert (event.start, event.end) == pytest.approx((expected["start"], expected["end"]), abs=0.5)
    event_ids = {row["id"] for row in read_csv_rows(output_directory / "events.csv")}
    assert event_ids == previous_ids | {event.id}


@pytest.mark.parametrize(("has_files", "expected_minutes"), [(True, "123"), (False, "3")])
def test_watch_encodes_only_the_latest_stored_videos_again(
    has_files, expected_minutes, tmp_path, monkeypatch
):
    """No stored video has the object outputs, and the limit here covers one video.

    That is minute 1, which was stored last. Minute 2 precedes the new video, which is minute 3.
    """
    monkeypatch.setattr(stored_videos, "MAX_REENCODED_SECONDS", 1)
    encoded_names = []
    original_populate_cache = feature_cache.populate_cache

    def record_encoded_videos(missing, *arguments):
        encoded_names.extend(index.path.name for index, _ in missing)
        return original_populate_cache(missing, *arguments)

    monkeypatch.setattr(feature_cache, "populate_cache", record_encoded_videos)
    recorder_directory, output_directory = restore_history("watch", tmp_path)
    previous_ids = {row["id"] for row in read_csv_rows(output_directory / "events.csv")}
    for path in [] if has_files else recorder_directory.iterdir():
        path.unlink()
    shutil.copy(RELEASE_0_3_0 / "watch/ch01_20270103140300.mp4", recorder_directory)
    result = vadflow.watch(recorder_directory, output_directory, once=True)
    assert result.videos == ["ch01_20270103140300.mp4"]
    expected_names = {f"ch01_20270103140{minute}00.mp4" for minute in expected_minutes}
    assert set(encoded_names) == expected_names
    assert previous_ids <= {row["id"] for row in read_csv_rows(output_directory / "events.csv")}


def test_watch_raises_for_queries_that_differ_from_the_history(tmp_path):
    with pytest.raises(vadflow.VadflowError, match="a crowd walking"):
        vadflow.watch(*restore_history("scan", tmp_path), once=True, find="a dog")


@pytest.mark.parametrize("name", EXPECTED)
def test_export_cuts_real_events(name, tmp_path):
    """The watch has one real event whose source was overwritten, so its saved clip is used."""
    _, output_directory = restore_history(name, tmp_path)
    export_directory = vadflow.export(output_directory, tmp_path / "export")
    rows = read_csv_rows(export_directory / "clips.csv")
    for row, expected in zip(rows, EXPECTED[name]["export"], strict=True):
        # The clip's bytes depend on the FFmpeg build, and the remark's wording may change.
        # 0.3.0 had neither `source_checksums` nor `objects`.
        assert row == expected | {"objects": ""} | {
            key: row[key] for key in ("clip_sha256", "remark", "source_checksums")
        }
        assert bool(row["remark"]) == bool(expected["remark"])
        with av.open(export_directory / row["clip"]) as clip:
            duration = float(row["clip_end"]) - float(row["clip_start"])
            assert len(list(clip.decode())) / 10 == pytest.approx(duration, abs=0.2)


@pytest.mark.parametrize("name", EXPECTED)
def test_history_loads_events_verdicts_masks_and_media(name, tmp_path):
    _, output_directory = restore_history(name, tmp_path)
    review, expected = ReviewService(output_directory).get_review(), EXPECTED[name]["library"]
    history = review.history
    assert_events_match(review.events, expected["events"])
    assert_events_match(review.ranking.near_misses, expected["closest"])
    is_true_positive = {key: item.is_true_positive for key, item in review.event_verdicts.items()}
    assert is_true_positive == expected["event_verdicts"]
    assert list(map(describe_verdict, review.feedback.examples)) == expected["verdicts"]
    assert json.loads(json.dumps(history.masks)) == expected["areas"]
    assert {key: list(item.span) for key, item in history.media.items()} == expected["kept_spans"]
    for media in history.media.values():
        assert media.snapshot_path.is_file()
        assert media.clip_path.is_file()
    cameras = {key: record.metadata.camera for key, record in history.videos.items()}
    assert cameras == expected["cameras"]
    assert history.unreadable == expected["unreadable"]


def test_history_loads_without_videos_or_cached_features(tmp_path):
    for name in "history.sqlite", "verdicts.csv":
        shutil.copy(RELEASE_0_3_0 / name, tmp_path)
    review = ReviewService(tmp_path).get_review()
    expected = read_json(RELEASE_0_3_0 / "expected.json")
    events = [
        [event.id, event.start, event.end, event.time, list(event.box), event.why]
        for event in review.events
    ]
    assert events == expected["events"]
    is_true_positive = [verdict.is_true_positive for verdict in review.event_verdicts.values()]
    assert is_true_positive == expected["real"] == [True, False]
    texts = [(verdict.label, verdict.note) for verdict in review.verdicts]
    assert texts == [("runner", "a note"), ("", "a note")]
    assert list(review.history.masks) == [review.events[0].camera]


def test_migration_does_not_join_two_channels_that_were_one_camera(tmp_path):
    _, output_directory = restore_history("watch", tmp_path)
    with closing(sqlite3.connect(output_directory / "history.sqlite")) as database, database:
        database.execute("UPDATE videos SET camera = 'camera 1'")
        database.execute(
            "UPDATE contents SET recording = replace(recording, 'T14:02:00', 'T14:02:10') "
            "WHERE video = (SELECT number FROM videos WHERE name LIKE 'ch02%0200.mp4')"
        )
    name = "ch01_20270103140200.mp4"
    assert EventStore(output_directory).recordings.find_videos_around(name, 0, 20) == {name: 0}
