"""MP4 fragments, which are read with the initialization segment in their directory."""

import os
import shutil

import av
import pytest

from tests.support import build_video_indexes, decode_frame_number, run_ffmpeg
from tests.video.recorder_files import read_frame_numbers, write_fragments, write_recording
from vadflow.core.errors import VadflowError
from vadflow.video.clips import FrameRange, write_clips
from vadflow.video.collection import collect_videos
from vadflow.video.indexer import index_videos
from vadflow.video.wall_clock import infer_recording_start


@pytest.fixture(scope="module")
def recording_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "a.mp4"
    return write_recording(path, 240, keyframe_interval=20, b_frame_count=2)


@pytest.fixture
def fragment_paths(recording_path, tmp_path):
    return write_fragments(recording_path, tmp_path / "gate", seconds=8)


def test_directory_yields_timed_fragments_and_no_error(fragment_paths):
    collection = collect_videos([fragment_paths[0].parent])
    indexes = list(collection.indexes.values())
    assert [infer_recording_start(index) for index in indexes] == [
        f"2026-11-03T14:00:{second}+00:00" for second in ("00", "08", "16")
    ]
    assert not collection.unreadable
    assert list(collection.skipped_files) == ["init.mp4"]
    for index in indexes:
        assert (index.frame_times[0], index.duration) == (0, 8)
        assert (index.is_partial, index.is_browser_playable) == (False, False)


def test_init_segment_passed_by_name_is_not_an_error(fragment_paths):
    collection = collect_videos(sorted(fragment_paths[0].parent.iterdir()))
    assert (len(collection.indexes), collection.unreadable) == (3, {})


def test_fragment_supports_seeking_and_clips(fragment_paths, tmp_path):
    (index,) = build_video_indexes(fragment_paths[1])
    assert read_frame_numbers(index, [0, 65, 79]) == [80, 145, 159]
    assert not write_clips([(FrameRange.from_seconds(index, 1, 2), tmp_path / "clip.mp4")])
    with av.open(tmp_path / "clip.mp4") as container:
        numbers = [decode_frame_number(frame.to_image()) for frame in container.decode(video=0)]
    assert numbers == list(range(90, 100))


def test_indexed_fragment_is_readable_after_init_segment_is_overwritten(fragment_paths):
    (original,) = build_video_indexes(fragment_paths[1])
    fragment_paths[1].with_name("init.mp4").write_bytes(b"")
    (index,) = build_video_indexes(fragment_paths[1])
    assert index.cache_key == original.cache_key
    assert read_frame_numbers(index, [5]) == [85]


def test_overwritten_fragment_is_reported_as_changed(fragment_paths):
    (index,) = build_video_indexes(fragment_paths[1])
    shutil.copy(fragment_paths[2], fragment_paths[1])
    with pytest.raises(VadflowError, match="changed while it was being read"):
        read_frame_numbers(index, [5])


def test_truncated_fragment_is_partial(fragment_paths):
    os.truncate(fragment_paths[1], fragment_paths[1].stat().st_size - 200)
    (index,) = build_video_indexes(fragment_paths[1])
    assert index.is_partial
    assert read_frame_numbers(index, [5]) == [85]


def test_missing_init_segment_is_reported_until_it_is_restored(fragment_paths, tmp_path):
    path = fragment_paths[1]
    moved_path = path.with_name("init.mp4").rename(tmp_path / "init.mp4")
    assert "copy its init.mp4" in index_videos([path])[1][path]
    moved_path.rename(path.with_name("init.mp4"))
    assert build_video_indexes(path)[0].frame_count == 80


def test_dash_fragments_use_the_init_segment_of_their_stream(recording_path, tmp_path):
    streams = "-map 0 -map 0 -s:v:1 64x32 -g 120 -sc_threshold 0 -seg_duration 12".split()
    run_ffmpeg("-i", recording_path, *streams, tmp_path / "list.mpd")
    indexes, errors = index_videos(tmp_path.glob("chunk-stream*-00002.m4s"))
    assert not errors
    assert [indexes[path].width for path in sorted(indexes)] == [128, 64]
    for index in indexes.values():
        assert read_frame_numbers(index, [3]) == [123]


def test_recording_that_ends_after_its_header_is_an_error(fragment_paths):
    directory = fragment_paths[0].parent
    shutil.copy(directory / "init.mp4", directory / "interrupted.mp4")
    assert list(collect_videos([directory]).unreadable) == ["interrupted.mp4"]
