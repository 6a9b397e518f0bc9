"""Adjacent videos of one recording, from which events are extracted as from a single video."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby, pairwise

import numpy as np

from vadflow.cameras.continuity import measure_pre_roll
from vadflow.core.events import Event
from vadflow.core.tracks import Offset, Track
from vadflow.events.scored_video import EncodedVideo, ScoredVideo
from vadflow.methods.interface import Footage
from vadflow.video.index import VideoIndex
from vadflow.video.joined_index import join_indexes
from vadflow.video.metadata import add_camera_and_time

TIME_RESOLUTION_SECONDS = 0.001  # Event times are rounded to this.


def split_track(track: Track, videos: Sequence[EncodedVideo]) -> list[Track]:
    """Return the part of `track`, which covers all of `videos`, that belongs to each video."""
    # A method that decodes frames can find damage that is not known, but cannot say where.
    has_unknown_damage = track.partial and not any(video.metadata.is_partial for video in videos)
    tracks, start = [], 0
    for video in videos:
        stop = start + len(video.timeline)
        part = track.slice_snippets(start, stop)
        is_partial = video.metadata.is_partial or has_unknown_damage
        tracks.append(replace(part, timeline=video.timeline, partial=is_partial))
        start = stop
    return tracks


class VideoWindow:
    """Consecutive scored videos. *Window time* counts from the start of the first one.

    Attributes:
        offsets: Where each video starts in the window, by name.
    """

    def __init__(self, videos: Sequence[ScoredVideo]) -> None:
        self.videos = videos
        *starts, self.length = accumulate(
            (video.timeline.length for video in videos), initial=Offset()
        )
        self.offsets = {video.name: start for video, start in zip(videos, starts, strict=True)}

    @property
    def name(self) -> str:
        """The video that events in window time refer to."""
        return self.videos[0].name

    def join_videos(self) -> ScoredVideo:
        """Return all videos as one, with the name of the first. Each keeps its thresholds."""
        videos = self.videos
        if len(videos) == 1:
            return videos[0]
        track = Track.concatenate([video.track for video in videos])
        return replace(
            videos[0],
            index=join_indexes([video.index for video in videos]),
            timeline=track.timeline,
            load_footage=lambda: Footage.concatenate([video.load_footage() for video in videos]),
            track=track,
            thresholds=videos[-1].thresholds,
            snippet_thresholds={
                query: np.concatenate([video.get_snippet_thresholds(query) for video in videos])
                for query in videos[-1].thresholds
            },
            pre_rolls={
                self.offsets[video.name].snippets: seconds
                for previous, video in pairwise(videos)
                if (seconds := measure_pre_roll(previous.metadata, video.metadata))
            },
        )

    def join_existing_files(self) -> tuple[VideoIndex, float]:
        """Return the index of the run of files around the new videos, and its start in the window.

        The features of a stored video can outlive its file.
        """

        def has_file(video: ScoredVideo) -> bool:
            return not video.is_stored or video.has_unchanged_file()

        runs = (list(run) for has_files, run in groupby(self.videos, has_file) if has_files)
        videos = next(run for run in runs if not all(video.is_stored for video in run))
        return join_indexes([video.index for video in videos]), self.offsets[videos[0].name].seconds

    def convert_to_video_time(self, event: Event) -> Event:
        """Return an event in window time as an event of the video in which it starts."""
        end_seconds = event.end - TIME_RESOLUTION_SECONDS
        touched_videos = [
            video
            for video in self.videos
            if self.offsets[video.name].snippets + len(video.timeline) > event.rows[0]
            and self.offsets[video.name].seconds < end_seconds
        ]
        owner = touched_videos[0] if touched_videos else self.videos[-1]
        is_partial = any(video.metadata.is_partial for video in touched_videos)
        event = replace(event.rebase(owner.name, self.offsets[owner.name]), partial=is_partial)
        return add_camera_and_time(event, owner.metadata)
