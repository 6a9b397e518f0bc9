"""Time-of-day findings in `scan`, `watch` and trained models, on synthetic video."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import vadflow
from tests.support import write_video
from tests.synthetic_objects import Sprite, render_sprite_frames, write_sprite_video
from tests.synthetic_scene import FPS
from vadflow.methods.recommended.one_class.schedule import visits
from vadflow.store.event_store import EventStore

UNUSUAL_HOUR = "a person at an hour when there is usually nobody"
WALKER = Sprite("person", [(1, 40, 60), (4, 130, 60)])

pytestmark = pytest.mark.usefixtures("tiny_default_encoder")


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    return {
        "empty": write_sprite_video(directory / "empty.mp4", 4, []),
        "person": write_sprite_video(directory / "person.mp4", 4, [WALKER]),
        # A scan excludes normal files that have the same bytes as a scanned one.
        "visitor": write_sprite_video(directory / "visitor.mp4", 4.5, [WALKER]),
    }


@pytest.fixture
def short_idle_time(monkeypatch):
    """Three empty clips exceed `min_idle_seconds`, and the finding exceeds other signals."""
    constants = replace(visits.SCHEDULE, min_idle_seconds=11, scores=(0.999, 0.999))
    monkeypatch.setattr(visits, "SCHEDULE", constants)


def format_name(day, time):
    return f"gate_202611{day:02}_{time}.mp4"


def copy_clips(clips, directory, clips_by_name):
    directory.mkdir(exist_ok=True)
    for name, clip in clips_by_name.items():
        shutil.copyfile(clips[clip], directory / name)
    return directory


def list_visit_events(events):
    return [event for event in events if "usually nobody" in event.why or "first" in event.why]


def list_visit_videos(result):
    return [event.video for event in list_visit_events(result.events)]


USUAL_DAYS = {
    format_name(day, time): clip
    for day in (2, 3, 4, 5)
    for time, clip in [("030000", "empty"), ("120000", "person")]
}
NIGHT_NAME = format_name(6, "030000")
# The night visit lasts for five minutes, in two recordings.
LAST_DAY = {format_name(6, time): "visitor" for time in ("030000", "030500", "120000")}


@pytest.mark.parametrize("has_normal", [False, True])
def test_scan_reports_night_visit_once_and_noon_visit_never(clips, tmp_path, has_normal):
    videos = copy_clips(clips, tmp_path / "videos", LAST_DAY)
    baseline_directory = copy_clips(
        clips, tmp_path / "normal" if has_normal else videos, USUAL_DAYS
    )
    result = vadflow.scan(
        videos, tmp_path / "out", normal=baseline_directory if has_normal else None
    )
    (event,) = list_visit_events(result.events)
    assert (event.video, event.why, event.objects) == (NIGHT_NAME, UNUSUAL_HOUR, ("person",))
    left = np.interp(event.peak, (1, 4), (40, 130))
    assert event.box == pytest.approx((left, 60, left + 12, 90), abs=4)


@pytest.mark.parametrize("first_command", ["scan", "watch"])
def test_watch_continues_the_stored_log(clips, tmp_path, first_command):
    videos, output_directory = copy_clips(clips, tmp_path / "videos", USUAL_DAYS), tmp_path / "out"
    options = {"once": True} if first_command == "watch" else {}
    assert not list_visit_videos(
        getattr(vadflow, first_command)(videos, output_directory, **options)
    )
    copy_clips(clips, videos, LAST_DAY)
    assert list_visit_videos(vadflow.watch(videos, output_directory, once=True)) == [NIGHT_NAME]


def test_model_applies_its_schedule_only_to_its_own_camera(clips, tmp_path, recipe):
    features = vadflow.features(
        copy_clips(clips, tmp_path / "normal", USUAL_DAYS), model=recipe.model
    )
    vadflow.fit(features, alarming=()).save(tmp_path / "model")
    videos = copy_clips(clips, tmp_path / "videos", {NIGHT_NAME: "person"})
    copy_clips(clips, videos, {format_name(6, "120000"): "person"})
    write_sprite_video(videos / "yard_20261106_030000.mp4", 4, [WALKER], background_seed=5)
    tracks = vadflow.Model.load(tmp_path / "model").score(videos)
    names = [name for name, track in tracks.items() if UNUSUAL_HOUR in track.details["why"]]
    assert names == [NIGHT_NAME]


@pytest.mark.usefixtures("short_idle_time")
@pytest.mark.parametrize("command", ["scan", "watch"])
def test_idle_time_accumulates_across_undated_files(clips, tmp_path, command):
    sequence = ["empty", "empty", "empty", "person", "person"]
    clips_by_name = {f"cam1_{index}.mp4": clip for index, clip in enumerate(sequence)}
    videos = copy_clips(clips, tmp_path / "videos", clips_by_name)
    options = {"once": True} if command == "watch" else {}
    result = getattr(vadflow, command)(videos, tmp_path / "out", **options)
    assert list_visit_videos(result) == ["cam1_3.mp4"]


@pytest.mark.usefixtures("short_idle_time")
def test_empty_normal_footage_counts_as_idle_time(clips, tmp_path):
    clips_by_name = {f"cam1_{index}.mp4": "empty" for index in range(3)}
    normal = copy_clips(clips, tmp_path / "normal", clips_by_name)
    clips_by_name = {"cam1_3.mp4": "person", "cam1_4.mp4": "person"}
    videos = copy_clips(clips, tmp_path / "videos", clips_by_name)
    result = vadflow.scan(videos, tmp_path / "out", normal=normal)
    assert list_visit_videos(result) == ["cam1_3.mp4"]


@pytest.mark.usefixtures("short_idle_time")
def test_normal_footage_gets_no_finding(tmp_path):
    late_walker = Sprite("person", [(11, 40, 60), (14, 130, 60)])
    path = write_sprite_video(tmp_path / "videos" / "cam1.mp4", 14, [late_walker])
    assert list_visit_videos(vadflow.scan(path, tmp_path / "bare")) == ["cam1.mp4"]
    track = vadflow.scan(path, tmp_path / "out", normal=path).scores["cam1.mp4"]
    assert not any("first" in reason for reason in track.details["why"])


def test_events_do_not_depend_on_file_boundaries(clips, tmp_path):
    """The two detections that confirm the visit are in different files."""
    videos, output_directory = copy_clips(clips, tmp_path / "videos", USUAL_DAYS), tmp_path / "out"
    frames = list(render_sprite_frames(4, [WALKER]))
    events = []
    for index, time in enumerate(["030000", "030002"]):
        write_video(videos / format_name(6, time), frames[2 * FPS * index :][: 2 * FPS], FPS)
        events += vadflow.watch(videos, output_directory, once=True).events
    (event,) = list_visit_events(events)
    assert event.time == "2026-11-06T03:00:01"


@pytest.mark.parametrize("name", ["cam1.mp4", NIGHT_NAME])
def test_growing_file_is_recorded_once(tmp_path, name):
    path, output_directory = tmp_path / "videos" / name, tmp_path / "out"
    for seconds in 4, 6:
        write_sprite_video(path, seconds, [])
        vadflow.watch(path.parent, output_directory, once=True)
    store = EventStore(output_directory)
    (camera,) = store.videos.list_cameras()
    log = store.activity_logs.get_log(camera, name == NIGHT_NAME).log
    assert np.diff(log.get_intervals("recorded")).sum() == pytest.approx(6)
