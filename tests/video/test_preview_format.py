"""The H.264 files that are encoded for browsers, and the saved clip of a growing event."""

import io
from dataclasses import replace

import av
import numpy as np
import pytest

from tests.support import (
    build_video_indexes,
    decode_frame_number,
    generate_numbered_frames,
    run_ffmpeg,
    write_video,
)
from vadflow.core.events import Event
from vadflow.events.media import EventMedia, save_event_media
from vadflow.video.joined_index import join_indexes
from vadflow.video.transcoder import encode_previews_with_heartbeat

FPS = 10
FRAMES_PER_FILE = 20
EVENT = Event("gate.mp4", "fire", 2.3, 3, 0.9, 2.5, 25, (0, 1), id="e1")


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    """The indexes of four files of 2 s, whose frames are numbered throughout."""
    directory = tmp_path_factory.mktemp("segments")
    frames = list(generate_numbered_frames(4 * FRAMES_PER_FILE))
    paths = [
        write_video(directory / f"{start}.mp4", frames[start : start + FRAMES_PER_FILE], FPS)
        for start in range(0, len(frames), FRAMES_PER_FILE)
    ]
    return build_video_indexes(*paths)


def assert_plays_on_phones(data):
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(io.BytesIO(data)) as container:
        codec = container.streams.video[0].codec_context
        assert "mp4" in container.format.name
        assert (codec.name, codec.profile) == ("h264", "Constrained Baseline")
        assert codec.pix_fmt == "yuv420p"
        assert codec.width % 2 == codec.height % 2 == 0


def assert_has_frames(path, expected_numbers):
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    assert [decode_frame_number(frame.to_image()) for frame in frames] == list(expected_numbers)
    assert [frame.time for frame in frames] == pytest.approx(np.arange(len(frames)) / FPS)


@pytest.mark.parametrize(
    ("size", "conversion", "codec_options"),
    [
        ("64x48", "format=yuv420p", "-c:v libx264"),
        ("64x48", "out_color_matrix=bt709,format=yuv420p", "-c:v libx264 -colorspace bt709"),
        ("64x48", "out_range=pc,format=yuvj420p", "-c:v libx264"),
        ("65x49", "format=yuv444p10le", "-c:v libx264"),
        ("65x49", "format=rgb24", "-c:v png"),
    ],
)
def test_preview_is_h264_with_the_source_colors(tmp_path, size, conversion, codec_options):
    separator = "," if conversion.startswith("format") else ":"
    source = f"color=0x20E040:{size}:d=0.5,format=rgb24,scale={size}{separator}{conversion}"
    run_ffmpeg("-f", "lavfi", "-i", source, *codec_options.split(), tmp_path / "a.mkv")
    (index,) = build_video_indexes(tmp_path / "a.mkv")
    (preview,) = filter(None, encode_previews_with_heartbeat(index, [(0, 0.5)], 1))
    assert_plays_on_phones(preview)
    with av.open(io.BytesIO(preview)) as container:
        color = next(container.decode(video=0)).to_ndarray(format="rgb24").mean((0, 1))
    assert color == pytest.approx([0x20, 0xE0, 0x40], abs=5)


def test_growing_event_decodes_only_the_new_file(parts, tmp_path):
    media = save_event_media(tmp_path, EVENT, join_indexes(parts[:2]))
    for file_count in (3, 4):
        # Reading an earlier file again would fail. The snapshot is cached.
        earlier_parts = [replace(part, path=tmp_path / "gone") for part in parts[: file_count - 1]]
        index = join_indexes([*earlier_parts, parts[file_count - 1]])
        media = save_event_media(tmp_path, replace(EVENT, end=2 * file_count), index, 0, media.span)
        assert media.span == (0.3, 2 * file_count)
    assert media.clip_path == tmp_path / "kept/e1.mp4"
    assert_plays_on_phones(media.clip_path.read_bytes())
    assert_has_frames(media.clip_path, range(3, 80))


@pytest.mark.parametrize("fault", ["truncated", "empty", "uncommitted", "earlier start"])
def test_clip_that_cannot_be_continued_is_encoded_again(parts, tmp_path, fault):
    media = save_event_media(tmp_path, EVENT, join_indexes(parts[:2]))
    event, data = replace(EVENT, end=8), media.clip_path.read_bytes()
    if fault == "uncommitted":  # The watch was killed after writing a clip, but before its span.
        save_event_media(tmp_path, event, join_indexes(parts[:3]), 0, media.span)
    elif fault == "earlier start":
        event = replace(event, start=2)
    else:
        media.clip_path.write_bytes(data[:-3] if fault == "truncated" else b"")
    media = save_event_media(tmp_path, event, join_indexes(parts), 0, media.span)
    assert_has_frames(media.clip_path, range(0 if fault == "earlier start" else 3, 80))


def test_webm_clip_is_kept_until_its_event_grows(parts, tmp_path):
    index = join_indexes(parts[:2])
    media = save_event_media(tmp_path, EVENT, index)
    webm_path = media.clip_path.rename(tmp_path / "kept/e1.webm")
    assert EventMedia.from_event_id(tmp_path, "e1", media.span).clip_path == webm_path
    assert save_event_media(tmp_path, EVENT, index, 0, media.span).clip_path == webm_path

    media = save_event_media(tmp_path, replace(EVENT, end=8), join_indexes(parts), 0, media.span)
    assert sorted(path.name for path in webm_path.parent.iterdir()) == ["e1.jpg", "e1.mp4"]
    assert_has_frames(media.clip_path, range(3, 80))
