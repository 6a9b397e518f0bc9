import time

import pytest

from vadflow.cameras.continuity import group_into_recordings, is_continuation
from vadflow.video.metadata import VideoMetadata


def describe_video(start_time, duration=10, camera="gate"):
    return VideoMetadata(duration, [], camera=camera, start_time=start_time)


@pytest.fixture
def _berlin_time_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [(0, False), (4, False), (7, True), (10, True), (11, True), (12, False)],
)
def test_video_continues_one_that_ends_within_the_rounding_or_pre_roll(seconds, expected):
    following = describe_video(f"2027-01-03T14:00:{seconds:02}")
    assert is_continuation(describe_video("2027-01-03T14:00:00"), following) == expected


@pytest.mark.usefixtures("_berlin_time_zone")
@pytest.mark.parametrize(
    ("start_time", "next_start_time", "expected"),
    [
        ("2027-03-28T01:59:50", "2027-03-28T03:00:00", True),
        ("2027-10-31T02:59:50", "2027-10-31T02:00:00", True),
        ("2027-03-27T01:59:50", "2027-03-27T03:00:00", False),
        ("2027-01-03T14:59:50+01:00", "2027-01-03T14:00:00+00:00", True),
    ],
)
def test_clock_change_is_no_gap(start_time, next_start_time, expected):
    assert is_continuation(describe_video(start_time), describe_video(next_start_time)) == expected


def test_recordings_separate_cameras_gaps_copies_and_untimed_clips():
    videos = {
        "b": describe_video("2027-01-03T14:00:10"),
        "a": describe_video("2027-01-03T14:00:00"),
        "b copy": describe_video("2027-01-03T14:00:10"),
        "yard": describe_video("2027-01-03T14:00:20", camera="yard"),
        "later": describe_video("2027-01-03T14:00:30"),
        "loose": describe_video(""),
    }
    assert group_into_recordings(videos) == [["a", "b"], ["b copy"], ["yard"], ["later"], ["loose"]]
