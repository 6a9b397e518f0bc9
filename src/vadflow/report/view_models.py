"""What a page shows, whether it is written as report.html or served by the app."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from vadflow.core.events import Event
from vadflow.core.tracks import Offset
from vadflow.events.media import EventMedia
from vadflow.events.score_curve import ScoreCurve
from vadflow.video.index import VideoIndex
from vadflow.video.metadata import VideoMetadata


@dataclass(frozen=True)
class VideoView:
    """One video on a page: a file, or `file_count` consecutive files under the first one's name.

    `curves` and `thresholds` are by query. The video begins `start` seconds into its `recording`,
    in that recording's hour number `hour`, and lasts `clock_seconds` by the recorder's clock.

    With annotations, `label` lists the annotated classes and `annotated_spans` has the annotated
    events as [start, end] in seconds.
    """

    metadata: VideoMetadata
    curves: Mapping[str, ScoreCurve]
    thresholds: Mapping[str, float | None]
    label: str = ""
    annotated_spans: Sequence[Sequence[float]] = ()
    recording: str = ""
    start: float = 0
    file_count: int = 1
    last_file_name: str = ""
    clock_seconds: float = 0
    hour: int = 0


class FileView(NamedTuple):
    """A file of the page's video `video`. `offset` counts from the start of its recording."""

    metadata: VideoMetadata
    video: str
    offset: Offset
    frame_count: int = 0


class PageTotals(NamedTuple):
    """Aggregates of all scanned files, including those that the page omits."""

    video_count: int
    duration: float
    has_partial_video: bool
    has_assumed_fps: bool


@dataclass(frozen=True)
class EventOutcome:
    """`name` is hit, miss or false alarm. `classes` are the classes annotated at the event."""

    name: str
    classes: Sequence[str] = ()


@dataclass(frozen=True)
class ColumnView:
    """The heading of a table's metric column."""

    name: str
    unit: str
    description: str


@dataclass(frozen=True)
class CellView:
    """A table cell. `uncertainty` is a number's standard deviation and confidence interval."""

    text: str
    uncertainty: str = ""
    is_best: bool = False


@dataclass(frozen=True)
class TableView:
    """A results table. Each row has a cell per text column, then one per metric column.

    `note_references` has, for each row, the numbers of the `notes` that apply to it.
    """

    title: str
    text_columns: Sequence[str]
    metric_columns: Sequence[ColumnView]
    rows: Sequence[Sequence[CellView]]
    note_references: Sequence[str]
    notes: Sequence[str]


@dataclass(frozen=True)
class Page:
    """The content of a report or of the review app.

    Attributes:
        unreadable: The error of each file that could not be scanned, by name.
        video_indexes: The videos whose files still exist. A lookup may read the file.
        media: The saved snapshots and clips, by event id.
        misses: The annotated events that were not detected.
        outcomes: With annotations, the outcome of each event and miss, by id.
        files: Some files of `videos`, by name. Every event's file is here or is a video itself.
        totals: None if `videos` has all files.
        status_event_ids: The events about a camera's state, which may lie outside its footage.
    """

    title: str
    videos: Mapping[str, VideoView]
    events: Sequence[Event]
    notes: Sequence[str] = ()
    unreadable: Mapping[str, str] = field(default_factory=dict)
    tables: Sequence[TableView] = ()
    figures: Sequence[Path] = ()
    near_misses: Sequence[Event] = ()
    video_indexes: Mapping[str, VideoIndex] = field(default_factory=dict)
    media: Mapping[str, EventMedia] = field(default_factory=dict)
    misses: Sequence[Event] = ()
    outcomes: Mapping[str, EventOutcome] = field(default_factory=dict)
    files: Mapping[str, FileView] = field(default_factory=dict)
    totals: PageTotals | None = None
    status_event_ids: Collection[str] = frozenset()

    @cached_property
    def all_files(self) -> dict[str, FileView]:
        """`files`, and the file of each video that has only one."""
        single_files = {
            name: FileView(video.metadata, name, Offset(video.start))
            for name, video in self.videos.items()
            if video.file_count == 1
        }
        return single_files | dict(self.files)

    def get_totals(self) -> PageTotals:
        if self.totals:
            return self.totals
        videos = [video.metadata for video in self.videos.values()]
        return PageTotals(
            len(videos),
            sum(video.duration for video in videos),
            any(video.is_partial for video in videos),
            any(video.assumed_fps for video in videos),
        )

    def find_files_around(self, name: str, start: float, end: float) -> dict[str, float]:
        """Return the files that overlap an interval in seconds of the file `name`, in order.

        Each value is the time at which that file starts, also in seconds of `name`.
        """
        file = self.all_files[name]
        origin, recording = file.offset.seconds, self.videos[file.video].recording
        items = self._files_by_recording[recording] if recording else [(origin, name)]
        first, stop = (
            bisect_right(items, origin + seconds, key=lambda item: item[0])
            for seconds in (start, end)
        )
        return {
            other: offset - origin
            for offset, other in items[max(first - 1, 0) : stop]
            if offset - origin + self.all_files[other].metadata.length > start
        }

    def get_snapshot_frame(self, event: Event) -> int:
        """Return `event.frame`, or the last frame of its file if a status event lies after that."""
        if event.id not in self.status_event_ids:
            return event.frame
        return max(min(event.frame, self.all_files[event.video].frame_count - 1), 0)

    def find_peak_frame(self, event: Event) -> tuple[str, int] | None:
        """Return the file that has the event's snapshot, and the frame's index in that file."""
        file = self.all_files.get(event.video)
        if file is None:
            return None
        frame = self.get_snapshot_frame(event)
        if not file.frame_count or frame < file.frame_count:
            return event.video, frame
        for name in self.find_files_around(event.video, event.peak - 1, event.peak + 1):
            other = self.all_files[name]
            index = frame + file.offset.frames - other.offset.frames
            if 0 <= index < other.frame_count:
                return name, index
        return None

    @cached_property
    def _files_by_recording(self) -> dict[str, list[tuple[float, str]]]:
        """The (offset in seconds, name) of each recording's files, in order."""
        files = defaultdict(list)
        for name, file in self.all_files.items():
            files[self.videos[file.video].recording].append((file.offset.seconds, name))
        return {recording: sorted(items) for recording, items in files.items()}
