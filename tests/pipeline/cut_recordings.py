"""Cutting a recording into files as a recorder does, and comparing the events found in them."""

import json
import math
import shutil
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import vadflow
from tests.pipeline.recorder_support import read_event_rows
from tests.support import build_video_indexes, run_ffmpeg

RECORDING_START = datetime(2027, 1, 3, 14)


class RecordedFile(NamedTuple):
    """A file with a recorder's name, which starts `offset_seconds` into its recording."""

    path: Path
    offset_seconds: float


def format_recorder_name(offset_seconds, suffix=".mp4", camera="gate"):
    """Return a name with the start time, truncated to whole seconds as recorders do."""
    time = RECORDING_START + timedelta(seconds=math.floor(offset_seconds + 1e-6))
    return f"{camera}_{time:%Y%m%d%H%M%S}{suffix}"


def choose_cut_frames(path, generator, min_seconds=2, max_seconds=60):
    """Return random keyframes, such that the lengths between them are log-uniform in the range."""
    (index,) = build_video_indexes(path)
    keyframe_times = index.frame_times[index.keyframe_indices]
    cut_frames, previous_seconds = [], 0
    while True:
        length = math.exp(generator.uniform(math.log(min_seconds), math.log(max_seconds)))
        choice = keyframe_times.searchsorted(previous_seconds + length)
        if choice == len(keyframe_times) or keyframe_times[choice] > index.duration - min_seconds:
            return cut_frames
        if keyframe_times[choice] - previous_seconds <= max_seconds:
            cut_frames.append(int(index.keyframe_indices[choice]))
            previous_seconds = keyframe_times[choice]


def cut_recording(path, cut_frames, directory):
    """Split `path` at keyframes without re-encoding, and return the files in order."""
    directory.mkdir(parents=True)
    (index,) = build_video_indexes(path)
    frames = ",".join(map(str, [*cut_frames, index.frame_count + 1]))
    segment_options = "-f", "segment", "-segment_frames", frames, "-reset_timestamps", "1"
    run_ffmpeg("-i", path, "-an", "-c", "copy", *segment_options, directory / "%04d.mp4")
    files = []
    for part, frame in zip(sorted(directory.iterdir()), [0, *cut_frames], strict=True):
        seconds = float(index.frame_times[frame])
        files.append(RecordedFile(part.rename(directory / format_recorder_name(seconds)), seconds))
    return files


def read_recording_intervals(output_directory, files):
    """Return the sorted (start, end) of the events in events.csv, in seconds of the recording."""
    offsets = {file.path.name: file.offset_seconds for file in files}
    return sorted(
        tuple(round(offsets[row["video"]] + float(row[key]), 3) for key in ("start", "end"))
        for row in read_event_rows(output_directory)
    )


def watch_arriving_files(files, directory, after_each=None, **options):
    """Run a watch after each file arrives in `directory`/in. Return the hook's payloads."""
    (directory / "in").mkdir(parents=True, exist_ok=True)
    calls_path = directory / "calls.jsonl"
    calls_path.touch()
    for file in files:
        shutil.copy(file.path, directory / "in")
        hook = f"cat >> '{calls_path}'"
        vadflow.watch(directory / "in", directory / "out", once=True, on_event=hook, **options)
        if after_each:
            after_each(file)
    return [json.loads(line) for line in calls_path.read_text().splitlines()]
