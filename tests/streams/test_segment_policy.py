import numpy as np
import pytest

from vadflow.streams.segment_policy import SegmentPolicy


def list_cut_times(active_seconds, keyframe_seconds=1, contrast=60, has_backlog=False):
    """Return the cuts in 45 s, in which a square moves at each of `active_seconds`."""
    policy, cut_times = SegmentPolicy(), [0]
    for seconds in range(0, 46, keyframe_seconds):
        image = np.full((3, 160, 240), 100, np.uint8)
        if seconds in active_seconds:
            image[0, 60:80, 4 * seconds : 4 * seconds + 20] += contrast
        if policy.should_end_segment(image, seconds - cut_times[-1], has_backlog):
            cut_times.append(seconds)
    return cut_times[1:]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"active_seconds": ()}, [15, 30, 45]),
        ({"active_seconds": range(8, 19)}, [9, 11, 17, 23, 38]),
        ({"active_seconds": range(8, 19), "keyframe_seconds": 2}, [8, 10, 16, 22, 38]),
        ({"active_seconds": range(15, 16)}, [16, 31]),
        ({"active_seconds": range(8, 19), "contrast": 8}, [15, 30, 45]),
        ({"active_seconds": range(8, 19), "has_backlog": True}, [20, 40]),
    ],
    ids=["quiet", "visit", "sparse keyframes", "onset at a quiet cut", "shadow", "backlog"],
)
def test_segments_are_short_when_something_appears(options, expected):
    assert list_cut_times(**options) == expected
