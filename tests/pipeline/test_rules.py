"""Rules through `scan` and `watch`, on a synthetic recording that is cut into files."""

import shutil
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

import vadflow
from tests.pipeline.cut_recordings import cut_recording
from tests.pipeline.recorder_support import read_event_rows
from tests.support import write_video
from tests.synthetic_objects import Sprite, render_sprite_frames
from tests.synthetic_scene import FPS
from vadflow.core.errors import VadflowError
from vadflow.extraction.recipe import Recipe
from vadflow.pipeline import context, model_loading, poller
from vadflow.pipeline.options import ScanOptions
from vadflow.review.service import ReviewService
from vadflow.store.event_store import EventStore

SECONDS = 36
CUT_SECONDS = 2, 4, 12, 20, 28
SPRITES = [
    # It stands still in the lower half from 5 s to 17 s.
    Sprite("person", [(1, 5, 110), (5, 100, 110), (17, 100, 110), (20, 200, 110)]),
    Sprite("car", [(0, 190, 60), (SECONDS, 190, 60)], (36, 20)),
    Sprite("person", [(32, 5, 10), (36, 120, 10)]),
]
CAMERAS = """
gate:
  files: "gate_*"
  zones: {Driveway: [[0, 0.5], [1, 0.5], [1, 1], [0, 1]]}
  rules:
    - {name: visitor, objects: People, hours: 1pm-3pm, days: weekend}
    - {name: loitering, objects: [person], zone: driveway, min_seconds: 14}
    - {name: night visitor, objects: person, hours: 22-6}
    - {name: vehicle, objects: vehicle}
"""


class ScannedRecording(NamedTuple):
    files: list
    cameras_path: Path
    output_directory: Path
    result: vadflow.ScanResult


@pytest.fixture(scope="module", autouse=True)
def _use_tiny_encoder_and_short_context(recipe):
    """With 4 s of neighbors, an event of the rule `loitering` starts before its window."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(model_loading, "Recipe", partial(Recipe, model=recipe.model))
        monkeypatch.setattr(context, "CONTEXT_SNIPPETS", 4)
        monkeypatch.setattr(poller, "SETTLE_SECONDS", 0)
        yield


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rules")
    frames = render_sprite_frames(SECONDS, SPRITES)
    path = write_video(directory / "all.mp4", frames, FPS, preset="ultrafast", crf="10", g="20")
    files = cut_recording(path, [seconds * FPS for seconds in CUT_SECONDS], directory / "in")
    cameras_path = directory / "cameras.yaml"
    cameras_path.write_text(CAMERAS)
    result = vadflow.scan(directory / "in", directory / "out", cameras=cameras_path)
    return ScannedRecording(files, cameras_path, directory / "out", result)


def read_rule_rows(output_directory):
    rows = read_event_rows(output_directory)
    rule_rows = [row for row in rows if row["label"] != "anomaly"]
    return sorted(rule_rows, key=lambda row: (row["label"], row["time"]))


def list_rule_intervals(output_directory, files):
    offsets = {file.path.name: file.offset_seconds for file in files}
    return [
        (row["label"], *(offsets[row["video"]] + float(row[key]) for key in ("start", "end")))
        for row in read_rule_rows(output_directory)
    ]


def watch_files(files, directory, cameras_path):
    """Add `files` to `directory`/in, and return the new events of rules that a watch reports."""
    (directory / "in").mkdir(exist_ok=True)
    for file in files:
        shutil.copy(file.path, directory / "in")
    result = vadflow.watch(directory / "in", directory / "out", once=True, cameras=cameras_path)
    return [event for event in result.events if event.rule]


def write_cameras_file(directory, settings):
    path = directory / "cameras.yaml"
    path.write_text(f'gate: {{files: "gate_*", {settings}}}')
    return path


def test_scan_lists_one_event_per_visit(recording):
    assert list_rule_intervals(recording.output_directory, recording.files) == [
        ("loitering", pytest.approx(2, abs=1), pytest.approx(20, abs=1)),
        ("visitor", pytest.approx(2, abs=1), pytest.approx(20, abs=1)),
        ("visitor", pytest.approx(33, abs=1), SECONDS),
    ]
    row = read_rule_rows(recording.output_directory)[0]
    assert (row["objects"], row["camera"]) == ("person", "gate")
    assert row["why"] == "a person in driveway for 14 s or more"
    assert [int(row[side]) for side in ("top", "bottom")] == pytest.approx([110, 140], abs=2)
    assert "loitering" in recording.result.report.read_text()


def test_scan_records_the_zones_for_the_app(recording):
    rules = EventStore(recording.output_directory).rules
    polygon = (0, 0.5), (1, 0.5), (1, 1), (0, 1)
    assert rules.get_configured_zones() == {"gate": {"Driveway": polygon}}
    assert rules.get_zone_references() == {"gate": {"Driveway": ["loitering"]}}


def test_watch_that_restarts_for_each_file_agrees_with_scan(recording, tmp_path):
    events_by_file = [
        watch_files([file], tmp_path, recording.cameras_path) for file in recording.files
    ]
    labels_by_file = [[event.label for event in events] for events in events_by_file]
    assert labels_by_file == [["visitor"], [], [], ["loitering"], [], ["visitor"]]
    rows = read_rule_rows(tmp_path / "out")
    assert rows == read_rule_rows(recording.output_directory)
    reported_ids = [event.id for events in events_by_file for event in events]
    assert sorted(reported_ids) == sorted(row["id"] for row in rows)
    for row in rows:
        assert len(list((tmp_path / "out/kept").glob(f"{row['id']}.*"))) == 2


def test_late_file_joins_two_events_under_the_earlier_id(recording, tmp_path):
    cameras_path = write_cameras_file(tmp_path, "rules: {name: visitor}")
    first, second, late, fourth = recording.files[:4]
    earlier, _ = watch_files([first, second, fourth], tmp_path, cameras_path)
    assert watch_files([late], tmp_path, cameras_path) == []
    (row,) = read_rule_rows(tmp_path / "out")
    assert (row["id"], float(row["end"])) == (earlier.id, pytest.approx(20, abs=1))


def test_new_rule_with_a_drawn_zone_applies_only_to_new_footage(recording, tmp_path):
    watch_files(recording.files[:4], tmp_path, write_cameras_file(tmp_path, ""))
    cameras_path = write_cameras_file(tmp_path, "rules: [{name: visitor, zone: frame}]")
    polygon = (0, 0), (1, 0), (1, 1), (0, 1)
    EventStore(tmp_path / "out").zones.set_zones("gate", {"Frame": polygon})
    (event,) = watch_files(recording.files[4:], tmp_path, cameras_path)
    assert event.video == recording.files[-1].path.name
    assert [row["id"] for row in read_rule_rows(tmp_path / "out")] == [event.id]


def test_rules_change_no_other_result(recording, tmp_path):
    paths = [file.path for file in recording.files]
    result = vadflow.scan(paths, tmp_path, cameras=write_cameras_file(tmp_path, ""))
    assert result.events == [event for event in recording.result.events if not event.rule]
    assert result.closest == recording.result.closest
    for name, track in result.scores.items():
        assert track.score.tolist() == recording.result.scores[name].score.tolist()


def test_false_verdict_dismisses_only_its_event_also_after_a_rescan(recording, tmp_path):
    shutil.copytree(recording.output_directory, tmp_path / "out")
    event = next(event for event in recording.result.events if event.rule == "loitering")
    verdicts = ReviewService(tmp_path / "out").verdicts
    verdicts.add_verdict(event.video, event.start, event.end, False, event_id=event.id)
    source_directory = recording.files[0].path.parent
    result = vadflow.scan(source_directory, tmp_path / "out", cameras=recording.cameras_path)
    assert result.events == [other for other in recording.result.events if other != event]


def test_search_applies_the_rules(recording, tmp_path):
    cameras_path = write_cameras_file(tmp_path, "rules: {name: fire}")
    result = vadflow.scan(recording.files[0].path, tmp_path, find="fire", cameras=cameras_path)
    assert [event.objects for event in result.events if event.rule] == [("person",)]


def test_utc_file_time_is_converted_to_the_timezone(recording, tmp_path):
    path = shutil.copy(recording.files[0].path, tmp_path / "gate_2027-01-03T14-00-00Z.mp4")
    rules = "[{name: utc, hours: 14-15}, {name: local, hours: 3-4, days: mon}]"
    cameras_path = write_cameras_file(tmp_path, f"timezone: pacific/auckland, rules: {rules}")
    result = vadflow.scan(path, tmp_path / "out", cameras=cameras_path)
    times = [(event.rule, event.time) for event in result.events if event.rule]
    assert times == [("local", "2027-01-04T03:00:01+13:00")]


def test_timezone_applies_to_the_learned_time_of_day(recording, tmp_path):
    path = shutil.copy(recording.files[0].path, tmp_path / "gate_2027-01-03T14-00-00Z.mp4")
    options = ScanOptions(cameras=write_cameras_file(tmp_path, "timezone: Asia/Tokyo"))
    scoring_context = context.ScoringContext(options, tmp_path / "out")
    _, (video,) = scoring_context.encode_videos(scoring_context.open_videos([path]))
    assert scoring_context.load_scorer_input(video).wall_clock_times[0] % 86400 == 23 * 3600


def test_find_rule_matches_with_normal_footage(recording, tmp_path):
    cameras_path = write_cameras_file(tmp_path, "rules: {name: visitor, find: a person}")
    paths = [file.path for file in recording.files]
    result = vadflow.scan(paths[:2], tmp_path, normal=paths[4], cameras=cameras_path)
    (event,) = [event for event in result.events if event.rule]
    assert (event.why, bool(event.box)) == ("looks like a person", True)


def test_hours_without_a_time_of_day_give_a_warning(recording, tmp_path, caplog):
    path = shutil.copy(recording.files[0].path, tmp_path / "gate_clip.mp4")
    result = vadflow.scan(path, tmp_path / "out", cameras=recording.cameras_path)
    assert not any(event.rule for event in result.events)
    assert "'visitor' of gate is not applied to videos with no time of day" in caplog.text
    assert "is not applied to videos with no time of day" in result.report.read_text()


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        ("objects: deer", {}, "unknown object 'deer'. Valid categories: person, .* bear, bed"),
        ("zone: lawn", {}, "unknown zone 'lawn'. Valid zones: porch"),
        ("objects: person", {"detector": None}, "needs a detector. Omit --detector none"),
    ],
)
def test_rule_that_cannot_match_is_an_error(tmp_path, rule, options, message):
    settings = f"zones: {{porch: [[0, 0], [1, 0], [1, 1]]}}, rules: {{name: a, {rule}}}"
    cameras_path = write_cameras_file(tmp_path, settings)
    with pytest.raises(VadflowError, match=message):
        vadflow.scan(tmp_path, tmp_path / "out", cameras=cameras_path, **options)
    with pytest.raises(VadflowError, match=message):
        vadflow.watch(tmp_path, tmp_path / "out", once=True, cameras=cameras_path, **options)


def test_model_without_a_detector_is_an_error(recording, gray_scene, tmp_path):
    options = {"model": gray_scene.model_path, "cameras": recording.cameras_path}
    with pytest.raises(VadflowError, match="'visitor' of gate matches objects, but the model"):
        vadflow.scan(tmp_path, tmp_path / "out", **options)
