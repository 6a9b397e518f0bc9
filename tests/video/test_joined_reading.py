"""Reading consecutive files, and saving an event's media from them, as if they were one file."""

import errno
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from tests.support import (
    build_video_indexes,
    decode_frame_number,
    generate_numbered_frames,
    write_video,
)
from vadflow.core.errors import VadflowError
from vadflow.core.events import Event
from vadflow.events.media import save_event_media
from vadflow.video.joined_index import join_indexes
from vadflow.video.reader import FrameReader

FPS = 4
FRAMES_PER_FILE = 40


@pytest.fixture
def parts(tmp_path):
    """The indexes of six files of 10 s, whose frames are numbered throughout."""
    frames = list(generate_numbered_frames(6 * FRAMES_PER_FILE))
    paths = [
        write_video(tmp_path / f"{start}.mp4", frames[start : start + FRAMES_PER_FILE], FPS)
        for start in range(0, len(frames), FRAMES_PER_FILE)
    ]
    return build_video_indexes(*paths)


def make_event(start, end, peak):
    return Event("gate.mp4", "fire", start, end, 0.9, peak, round(peak * FPS), (0, 1), id="e1")


def read_clip_frame_numbers(path):
    with av.open(path) as container:
        numbers = [decode_frame_number(frame.to_image()) for frame in container.decode(video=0)]
    return list(dict.fromkeys(numbers))


def test_frames_have_joined_indices_across_codecs_and_rates(tmp_path):
    frames = list(generate_numbered_frames(30))
    index = join_indexes(
        build_video_indexes(
            write_video(tmp_path / "a.mp4", frames[:10], 10),
            write_video(tmp_path / "b.avi", frames[10:20], 5, "mpeg4"),
            write_video(tmp_path / "c.mkv", frames[20:], 25, pixel_format="yuv444p"),
        )
    )
    for expected in ([0, 9, 10, 10, 19, 20, 29], [3, 25], [12]):
        read = list(filter(None, FrameReader(index).read_frames_with_heartbeat(np.array(expected))))
        assert [frame.frame_index for frame in read] == expected
        assert [decode_frame_number(frame.image) for frame in read] == expected


def test_replaced_part_raises(parts):
    parts[1].path.write_bytes(parts[2].path.read_bytes())
    with pytest.raises(VadflowError, match="changed"):
        list(FrameReader(join_indexes(parts)).read_frames_with_heartbeat(np.array([0, 45])))


def test_event_media_reach_into_both_neighbors(parts, tmp_path):
    media = save_event_media(tmp_path, make_event(1, 13, 11), join_indexes(parts), -10)
    assert media.span == (-1, 15)
    assert read_clip_frame_numbers(media.clip_path) == list(range(36, 100))
    assert decode_frame_number(Image.open(media.snapshot_path)) == 84


def test_open_event_is_encoded_until_its_clip_surrounds_the_peak(parts, tmp_path):
    span, inodes = None, []
    for file_count in range(1, 7):
        first = max(file_count - 3, 0)  # A watch passes only its latest files.
        event, index = make_event(4, 10 * file_count, 9), join_indexes(parts[first:file_count])
        media = save_event_media(tmp_path, event, index, 10 * first, span)
        span = media.span
        inodes.append((media.clip_path.stat().st_ino, media.snapshot_path.stat().st_ino))
    assert span == (2, 26)
    assert read_clip_frame_numbers(media.clip_path) == list(range(8, 104))
    assert len(set(inodes[2:])) == 1


def test_moved_peak_replaces_only_the_snapshot(parts, tmp_path):
    event, index = make_event(4, 8, 5), parts[0]
    media = save_event_media(tmp_path, event, index)
    clip_inode = media.clip_path.stat().st_ino
    assert save_event_media(tmp_path, replace(event, peak=7), index, 0, media.span) == media
    assert decode_frame_number(Image.open(media.snapshot_path)) == 28
    assert media.clip_path.stat().st_ino == clip_inode


def test_index_that_covers_less_keeps_the_clip(parts, tmp_path):
    event = make_event(4, 14, 5)
    media = save_event_media(tmp_path, event, join_indexes(parts))
    assert save_event_media(tmp_path, event, parts[0], 0, media.span) == media
    assert read_clip_frame_numbers(media.clip_path) == list(range(8, 64))


def test_full_disk_raises(parts, tmp_path, monkeypatch):
    def raise_no_space(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_no_space)
    with pytest.raises(OSError, match="No space"):
        save_event_media(tmp_path, make_event(4, 8, 5), parts[0])
