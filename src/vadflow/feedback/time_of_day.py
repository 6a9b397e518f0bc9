"""Interpreting the `start` and `end` of a hand-written verdict as times of day."""

from dataclasses import replace
from datetime import datetime

from vadflow.feedback.verdicts import SECONDS_PER_DAY, Verdict
from vadflow.video.metadata import VideoMetadata

SECONDS_PER_HOUR = 3600


def resolve_time_of_day(verdict: Verdict, metadata: VideoMetadata) -> Verdict:
    """Return `verdict` in seconds from the start of the video that `metadata` describes.

    A timecode is an offset if it lies within the video. Otherwise it is a time of day if, as such,
    it lies within the video, or if it is too large to be a plausible offset.
    """
    if not (verdict.time_of_day and metadata.start_time) or verdict.start < metadata.length:
        return verdict
    start_time = datetime.fromisoformat(metadata.start_time)
    midnight = start_time.replace(hour=0, minute=0, second=0, microsecond=0)
    start, end = verdict.time_of_day
    offset = (start - (start_time - midnight).total_seconds()) % SECONDS_PER_DAY
    if offset >= metadata.length:
        if verdict.start < SECONDS_PER_HOUR:
            return verdict
        if offset > SECONDS_PER_DAY / 2:
            offset -= SECONDS_PER_DAY
    return replace(verdict, start=offset, end=offset + end - start, time_of_day=None)
