"""The timestamps of packets, and the start times of segments."""

from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from vadflow.cameras.continuity import is_continuation, measure_pre_roll
from vadflow.streams.packet_timing import TICKS_PER_SECOND, ReceivedPacket, assign_timestamps
from vadflow.streams.segment_clock import SegmentClock
from vadflow.streams.segments import format_segment_path
from vadflow.video.layouts import parse_path_timestamp
from vadflow.video.metadata import VideoMetadata

FRAME_TICKS = TICKS_PER_SECOND // 10
# Half an hour before daylight saving time ends in New York.
START_TIME = datetime(2026, 11, 1, 5, 30, tzinfo=UTC).timestamp()


def repair_frame_numbers(frame_numbers, arrival_times=None):
    """Return the repaired PTS in frames, and check that MP4 accepts the DTS."""
    arrival_times = arrival_times or [index / 10 for index in range(len(frame_numbers))]
    received = [
        ReceivedPacket(b"", False, time, None if number is None else number * FRAME_TICKS)
        for number, time in zip(frame_numbers, arrival_times, strict=True)
    ]
    packets = list(assign_timestamps(received, reorder_depth=0))
    assert all(earlier.dts < later.dts <= later.pts for earlier, later in pairwise(packets))
    return [packet.pts / FRAME_TICKS for packet in packets]


def test_first_packet_without_a_timestamp_precedes_reordered_frames():
    assert repair_frame_numbers([None, 54, 52, 51, 53, 55, 56]) == [0, 4, 2, 1, 3, 5, 6]


@pytest.mark.parametrize("jump", [-100_000, -20, 600, 100_000])
def test_timestamp_jump_is_removed(jump):
    assert repair_frame_numbers([*range(10), *range(10 + jump, 20 + jump)]) == list(range(20))


def test_constant_timestamps_still_increase():
    assert sorted(set(repair_frame_numbers([7] * 20))) == sorted(repair_frame_numbers([7] * 20))


def test_pause_that_the_arrival_times_confirm_stays_a_gap():
    numbers = [*range(10), *range(90, 100)]
    assert repair_frame_numbers(numbers, [number / 10 for number in numbers]) == numbers


@pytest.mark.parametrize("clock_rate", [0.998, 1.002])
@pytest.mark.parametrize("length_factor", [1, 1.0001, 1.037])
def test_names_follow_a_drifting_clock_as_one_recording_across_a_clock_change(
    clock_rate, length_factor
):
    clock, generator, zone = SegmentClock(), np.random.default_rng(0), ZoneInfo("America/New_York")
    true_time, videos = START_TIME, []
    for length in (generator.choice([2, 4, 16, 20], 300) * length_factor).tolist():
        start_time = clock.choose_start_time(true_time + generator.uniform(0, 0.5), True)
        clock.record_segment(start_time, length)
        path = format_segment_path(Path("segments/gate"), datetime.fromtimestamp(start_time, zone))
        start = parse_path_timestamp(path)
        assert start.timestamp() == pytest.approx(true_time, abs=2)
        videos.append(VideoMetadata(length, [], start_time=start.isoformat(), path=str(path)))
        true_time += length * clock_rate
    assert {video.start_time[-6:] for video in videos} == {"-04:00", "-05:00"}
    for previous, following in pairwise(videos):
        assert is_continuation(previous, following)
        assert measure_pre_roll(previous, following) == 0


@pytest.mark.parametrize(
    ("delay_seconds", "is_continued", "expected_seconds"),
    [(8, True, 1), (8, False, 8), (3600, True, 3600), (-3600, True, -3600), (-8, False, -1)],
)
def test_only_a_reconnection_or_a_clock_step_starts_a_new_recording(
    delay_seconds, is_continued, expected_seconds
):
    clock = SegmentClock()
    clock.record_segment(10_000, 10)
    start_time = clock.choose_start_time(10_010 + delay_seconds, is_continued)
    assert start_time == 10_010 + expected_seconds
