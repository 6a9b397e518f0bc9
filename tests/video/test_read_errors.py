"""Failures of the file system, which must not pass for damage, and names that are not UTF-8."""

import errno
import os
import sys
from pathlib import Path

import pytest

from tests.support import build_video_indexes, run_ffmpeg
from tests.video.recorder_files import (
    read_frame_numbers,
    write_fragments,
    write_images,
    write_recording,
)
from vadflow.core.errors import VadflowError
from vadflow.video.collection import collect_videos
from vadflow.video.diagnostics import format_unread_stream_warnings
from vadflow.video.probe import probe_video

pytestmark = pytest.mark.usefixtures("empty_cache")


def fail_reads_from(monkeypatch, min_offset):
    original_pread = os.pread

    def pread(descriptor, size, offset):
        if offset + size > min_offset:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return original_pread(descriptor, size, offset)

    monkeypatch.setattr(os, "pread", pread)


def deny_access(monkeypatch, denied_path):
    """Make opening `denied_path` fail. Permissions do not restrict root, which often runs tests."""
    original_open = open

    def open_unless_denied(path, *arguments, **options):
        if os.fspath(path) == os.fspath(denied_path):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
        return original_open(path, *arguments, **options)

    monkeypatch.setattr("builtins.open", open_unless_denied)
    monkeypatch.setattr("io.open", open_unless_denied)


@pytest.mark.parametrize("readable_fraction", [0, 0.8])
def test_io_error_is_neither_damage_nor_an_invalid_video(tmp_path, monkeypatch, readable_fraction):
    path = tmp_path / "a.avi"
    run_ffmpeg("-f", "lavfi", "-i", "testsrc=s=64x48:d=4", "-c:v", "rawvideo", path)
    (index,) = build_video_indexes(path)
    copy_path = tmp_path / "b.avi"
    copy_path.write_bytes(path.read_bytes() + b"\0")
    fail_reads_from(monkeypatch, readable_fraction * path.stat().st_size)
    with pytest.raises(VadflowError, match=r"^the operating system cannot read it \(Input/output"):
        list(probe_video(copy_path, 1))
    with pytest.raises(VadflowError, match="Input/output error"):
        read_frame_numbers(index, [99])


def test_permission_error_names_its_cause_and_a_retry_succeeds(tmp_path, monkeypatch):
    path = write_recording(tmp_path / "a.mp4", 5)
    with monkeypatch.context() as patch:
        deny_access(patch, path)
        with pytest.raises(VadflowError, match=r"cannot read it \(Permission denied\)$"):
            list(probe_video(path, 1))
    assert build_video_indexes(path)[0].frame_count == 5


def test_unreadable_image_is_not_replaced_by_its_neighbor(tmp_path, monkeypatch):
    write_images(tmp_path / "frames", [f"{number}.png" for number in range(3)])
    (index,) = build_video_indexes(tmp_path / "frames")
    deny_access(monkeypatch, tmp_path / "frames/1.png")
    with pytest.raises(VadflowError, match="Permission denied"):
        read_frame_numbers(index)


def test_zero_filled_cache_files_are_cache_misses(tmp_path, empty_cache):
    path = write_recording(tmp_path / "a.mp4", 5)
    (index,) = build_video_indexes(path)
    for cache_path in filter(Path.is_file, empty_cache.rglob("*")):
        cache_path.write_bytes(bytes(cache_path.stat().st_size))
    assert build_video_indexes(path)[0].cache_key == index.cache_key


@pytest.mark.skipif(sys.platform == "darwin", reason="APFS accepts only UTF-8 names")
def test_names_that_are_not_utf8_are_read_and_reported_as_valid_text(tmp_path):
    source_path, directory = write_recording(tmp_path / "a.mp4", 50), tmp_path / "in"
    stem = os.fsdecode("Tür|1".encode("latin-1"))
    write_fragments(source_path, directory / "gate")
    write_images(directory / f"{stem}_frames", [f"{stem}{number}.png" for number in range(10)])
    (directory / "gate").rename(directory / stem)
    streams = "-map 0 -map 0 -s:v:1 32x16".split()
    run_ffmpeg("-i", source_path, *streams, directory / f"{stem}.mkv")
    (directory / f"{stem}.mp4").write_text("not a video")

    collection = collect_videos([directory])
    (warning,) = format_unread_stream_warnings(collection.indexes)
    assert warning.endswith(r"T\xfcr|1.mkv#2 (32 x 16)")
    assert [read_frame_numbers(index, [7]) for index in collection.indexes.values()] == [[7]] * 3
    assert collection.unreadable == {
        r"T\xfcr|1.mp4": "it is not a readable video (Invalid data found when processing input)"
    }
