"""Renders files as recorders write them. Each frame shows its index in the original recording."""

import numpy as np
from PIL import Image

from tests.support import (
    decode_frame_number,
    generate_numbered_frames,
    read_frame_images,
    run_ffmpeg,
    write_video,
)

FPS = 10
FIRST_FRAGMENT_TIME = 1793714400  # 2026-11-03T14:00:00Z
# At the full rate for 1 s after 0 s, 7 s and 24 s, and otherwise once in 5 s.
IDLE_FRAME_SELECTION = "lt(n,10)+between(n,73,82)+gte(n,240)+not(mod(n,50))"
IDLE_FRAME_NUMBERS = [*range(10), 50, *range(73, 83), 100, 150, 200, *range(240, 250)]


def write_recording(path, frame_count=250, keyframe_interval=50, b_frame_count=0):
    options = {"g": str(keyframe_interval), "bf": str(b_frame_count), "sc_threshold": "0"}
    return write_video(path, generate_numbered_frames(frame_count), FPS, **options)


def write_fragments(source_path, directory, seconds=5):
    """Split a video into `init.mp4` and fragments named after Unix times. Return the fragments."""
    directory.mkdir(parents=True, exist_ok=True)
    options = f"-c copy -f hls -hls_time {seconds} -hls_list_size 0 -hls_segment_type fmp4".split()
    playlist_path = directory / "list.m3u8"
    segment_pattern = directory / "%03d.m4s"
    run_ffmpeg("-i", source_path, *options, "-hls_segment_filename", segment_pattern, playlist_path)
    playlist_path.unlink()
    return [
        path.rename(directory / f"{FIRST_FRAGMENT_TIME + seconds * int(path.stem)}.m4s")
        for path in sorted(directory.glob("*.m4s"))
    ]


def drop_leading_packets(source_path, path, packet_count):
    """Copy a video without its first packets, so that it starts between two keyframes."""
    cut_path = path.with_name(".cut.ts")  # Its timestamps are shifted to 0 by the second copy.
    options = "-c", "copy", "-copyinkf"
    run_ffmpeg(
        "-i", source_path, *options, "-bsf:v", f"noise=drop=lt(n\\,{packet_count})", cut_path
    )
    run_ffmpeg("-i", cut_path, *options, path)
    cut_path.unlink()
    return path


def drop_idle_frames(source_path, path, *encoder_options):
    """Encode only the frames `IDLE_FRAME_NUMBERS` of a recording, at their original times."""
    options = "-vf", f"select='{IDLE_FRAME_SELECTION}'", "-fps_mode", "vfr", *encoder_options
    run_ffmpeg("-i", source_path, *options, path)
    return path


def write_images(directory, names):
    directory.mkdir(parents=True, exist_ok=True)
    for name, pixels in zip(names, generate_numbered_frames(len(names)), strict=True):
        Image.fromarray(pixels.copy()).save(directory / name)


def read_frame_numbers(index, frame_indices=None):
    """Return the numbers that are drawn in the frames at `frame_indices`, by default in all."""
    if frame_indices is None:
        frame_indices = np.arange(index.frame_count)
    return [decode_frame_number(image) for image in read_frame_images(index, frame_indices)]
