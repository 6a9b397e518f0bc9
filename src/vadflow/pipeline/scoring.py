"""The first step of the pipeline: from videos with features to scores.

A scorer sees a camera's adjacent videos as one, so that where the files are cut changes nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from vadflow.cameras.continuity import group_into_recordings
from vadflow.core.errors import UnreadableVideoError
from vadflow.core.tracks import Track
from vadflow.events.scored_video import EncodedVideo
from vadflow.events.window import split_track
from vadflow.methods.interface import Footage
from vadflow.pipeline.context import ScoringContext
from vadflow.runtime.progress import create_progress_bar
from vadflow.tracking.activity_log import ActivityLog
from vadflow.training.model import ModelScorer

MAX_CHUNK_SECONDS = 3600  # Bounds the memory that a long recording needs.


@dataclass(frozen=True)
class RecordingChunk:
    """Consecutive videos that are scored together, and their neighbors, which give context."""

    videos: Sequence[EncodedVideo]
    before: Sequence[EncodedVideo] = ()
    after: Sequence[EncodedVideo] = ()
    activity_log: ActivityLog | None = None

    @property
    def snippet_range(self) -> tuple[int, int]:
        """The snippets of `videos`, counted from the start of `before`."""
        start = count_snippets(self.before)
        return start, start + count_snippets(self.videos)

    def load_scorer_input(self, context: ScoringContext) -> Footage:
        """Return all of `before`, `videos` and `after` as one video."""
        videos = *self.before, *self.videos, *self.after
        footage = Footage.concatenate([context.load_scorer_input(video) for video in videos])
        return replace(footage, activity_log=self.activity_log)

    def load_padded_input(self, context: ScoringContext) -> Footage:
        """Return exactly the snippets that `score_chunks` passes to the scorer."""
        footage = self.load_scorer_input(context)
        return slice_with_context(footage, *self.snippet_range, context.context_snippet_count)


def count_snippets(videos: Sequence[EncodedVideo]) -> int:
    return sum(len(video.timeline) for video in videos)


def split_into_chunks(videos: Sequence[EncodedVideo], context_count: int) -> list[RecordingChunk]:
    """Group `videos` into recordings, and split those into chunks of whole videos.

    Each chunk has at least `context_count` snippets of neighbors on each side, where they exist.
    """
    videos_by_name = {video.name: video for video in videos}
    chunks = []
    for names in group_into_recordings({video.name: video.metadata for video in videos}):
        recording = [videos_by_name[name] for name in names]
        for start, stop in _iter_chunk_ranges(recording):
            before = _take_snippets(
                recording[max(start - context_count, 0) : start][::-1], context_count
            )
            after = _take_snippets(recording[stop : stop + context_count], context_count)
            chunks.append(RecordingChunk(recording[start:stop], before[::-1], after))
    return chunks


def score_chunks(
    chunks: Sequence[RecordingChunk], scorer: ModelScorer, context: ScoringContext
) -> tuple[dict[str, Track], dict[str, str]]:
    """Return the scores of each video, and the error of each that the scorer could not decode."""
    tracks: dict[str, Track] = {}
    errors: dict[str, str] = {}

    def score_chunk(chunk: RecordingChunk) -> None:
        try:
            footage = chunk.load_scorer_input(context)
            track = score_range(
                scorer, footage, *chunk.snippet_range, context.context_snippet_count
            )
        except UnreadableVideoError as error:
            if len([*chunk.before, *chunk.videos, *chunk.after]) == 1:
                errors[chunk.videos[0].name] = str(error)
                return
            for video in chunk.videos:  # Scoring each video alone finds the unreadable one.
                score_chunk(RecordingChunk([video]))
            return
        if footage.partial:  # The damage may be in a neighbor.
            track = replace(track, partial=False)
        names = [video.name for video in chunk.videos]
        tracks.update(zip(names, split_track(track, chunk.videos), strict=True))

    video_count = sum(len(chunk.videos) for chunk in chunks)
    with create_progress_bar("Scoring", video_count, " videos") as progress_bar:
        for chunk in chunks:
            score_chunk(chunk)
            progress_bar.update(len(chunk.videos))
    return tracks, errors


def score_range(
    scorer: ModelScorer, footage: Footage, start: int, stop: int, context_count: int
) -> Track:
    """Score the snippets [`start`, `stop`), with up to `context_count` more on each side."""
    track = scorer(slice_with_context(footage, start, stop, context_count))
    padding = min(start, context_count)
    return track.slice_snippets(padding, padding + stop - start)


def pad_snippet_range(footage: Footage, start: int, stop: int, count: int) -> tuple[int, int]:
    """Return the range with `count` more snippets on each side, as far as `footage` has them."""
    return max(start - count, 0), min(stop + count, len(footage.timeline))


def slice_with_context(footage: Footage, start: int, stop: int, context_count: int) -> Footage:
    return footage.slice_snippets(*pad_snippet_range(footage, start, stop, context_count))


def _iter_chunk_ranges(recording: Sequence[EncodedVideo]) -> Iterator[tuple[int, int]]:
    start, seconds = 0, 0.0
    for stop, video in enumerate(recording, start=1):
        seconds += video.metadata.duration
        if seconds >= MAX_CHUNK_SECONDS or stop == len(recording):
            yield start, stop
            start, seconds = stop, 0.0


def _take_snippets(videos: Sequence[EncodedVideo], snippet_count: int) -> list[EncodedVideo]:
    """Return the fewest leading `videos` that have `snippet_count` snippets, or else all."""
    selected = []
    for video in videos:
        if snippet_count <= 0:
            break
        selected.append(video)
        snippet_count -= len(video.timeline)
    return selected
