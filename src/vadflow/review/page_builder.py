"""Building the page of a history, from a bounded number of its parts and files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from vadflow.core.events import Event
from vadflow.report.view_models import FileView, Page, PageTotals, VideoView
from vadflow.review.state import Review
from vadflow.store.overview import OverviewRepository, PartKey, PartSummary, PositionedVideo
from vadflow.store.records import STATUS_QUERY, Candidate

MAX_LATEST_PARTS = 3000  # A month of four cameras. A page also has every part with an event.
PLAYBACK_MARGIN_SECONDS = 3  # page/model.js has this value too.
MAX_LINKED_FILES = 3000
MAX_LINKED_EVENT_SECONDS = 120  # From an event's start, and again around its peak.
MAX_REPORT_CURVE_POINTS = 300_000
MIN_POINTS_PER_CURVE = 60


def build_search_page(review: Review, events: list[Event], near_misses: list[Event]) -> Page:
    """Return a page of a search's results, with only the parts that they touch."""
    return build_partial_page(review, events, near_misses, parts=[])


def build_report_page(review: Review) -> Page:
    """Return the page with the files around the top events, and the latest files."""
    events, near_misses = review.ranking.events, review.ranking.near_misses
    history = review.history
    with history.store.begin_read():
        latest_parts = history.store.overview.get_latest_parts(MAX_LATEST_PARTS)
        page = build_partial_page(review, events, near_misses, latest_parts, link_files=True)
    curve_count = sum(len(video.curves) for video in page.videos.values())
    max_points = max(MAX_REPORT_CURVE_POINTS // max(curve_count, 1), MIN_POINTS_PER_CURVE)
    videos = {
        name: replace(
            video,
            curves={query: item.downsample(max_points) for query, item in video.curves.items()},
        )
        for name, video in page.videos.items()
    }
    return replace(
        page,
        videos=videos,
        notes=[*page.notes, *format_omitted_part_notes(len(videos), history.totals.part_count)],
        media=history.media,
        status_event_ids=select_status_event_ids(history.candidates.values()),
    )


def format_omitted_part_notes(listed_count: int, total_count: int) -> list[str]:
    if listed_count >= total_count:
        return []
    return [
        f"the timeline and the list of videos have {listed_count:,} of {total_count:,} "
        "recordings: the latest ones, and all that have an event"
    ]


def select_status_event_ids(candidates: Iterable[Candidate]) -> set[str]:
    return {candidate.event.id for candidate in candidates if candidate.query == STATUS_QUERY}


def build_file_view(video: PositionedVideo, part_name: str) -> FileView:
    position = video.position
    return FileView(video.metadata, part_name, position.offset, position.length.frames)


def build_partial_page(
    review: Review,
    events: Sequence[Event],
    near_misses: Sequence[Event],
    parts: Sequence[PartSummary],
    link_files: bool = False,
) -> Page:
    """Return a page of `parts` and of those that the events play through, without saved media."""
    history, all_events = review.history, [*events, *near_misses]
    overview, totals = history.store.overview, history.totals
    with history.store.begin_read():
        files = overview.get_videos(event.video for event in all_events)
        page_parts = _add_event_parts(overview, parts, all_events, files)
        if link_files:
            files |= _load_linked_files(overview, parts, [*near_misses, *events], files)
    ordered_files = sorted(
        (file for file in files.values() if file.part_key in page_parts),
        key=lambda file: (page_parts[file.part_key].first_number, file.position.offset.seconds),
    )
    return Page(
        history.scoring.title,
        {part.name: _build_video_view(part) for part in page_parts.values()},
        events,
        review.notes,
        history.unreadable,
        near_misses=near_misses,
        video_indexes=history.video_indexes,
        files={
            file.name: build_file_view(file, page_parts[file.part_key].name)
            for file in ordered_files
        },
        totals=PageTotals(
            totals.video_count, totals.duration, totals.has_partial_video, totals.has_assumed_fps
        ),
    )


def _add_event_parts(
    overview: OverviewRepository,
    latest_parts: Iterable[PartSummary],
    events: Iterable[Event],
    files: Mapping[str, PositionedVideo],
) -> dict[PartKey, PartSummary]:
    """Return `latest_parts` and the parts that `events` play through, in insertion order."""
    parts = {part.key: part for part in latest_parts}
    missing_keys = {file.part_key for file in files.values()} - parts.keys()
    parts |= {part.key: part for part in overview.get_parts(missing_keys)}
    for event in events:
        file = files.get(event.video)
        part = file and parts.get(file.part_key)
        if file is None or part is None or not file.metadata.start_time:
            continue
        start = file.position.offset.seconds + event.start - PLAYBACK_MARGIN_SECONDS
        end = file.position.offset.seconds + event.end + PLAYBACK_MARGIN_SECONDS
        if start < part.start or end > part.end:
            parts |= {
                item.key: item for item in overview.find_parts(part.key.recording, start, end)
            }
    return {part.key: part for part in sorted(parts.values(), key=lambda part: part.first_number)}


def _load_linked_files(
    overview: OverviewRepository,
    latest_parts: Iterable[PartSummary],
    events: Iterable[Event],
    event_files: Mapping[str, PositionedVideo],
) -> dict[str, PositionedVideo]:
    """Return about `MAX_LINKED_FILES` files: those around `events` in order, then the latest."""
    files: dict[str, PositionedVideo] = {}
    for event in events:
        file = event_files.get(event.video)
        if file is None:
            continue
        origin = file.position.offset.seconds
        is_within_budget = len(files) < MAX_LINKED_FILES
        # The file at the peak is needed for the snapshot.
        spans = _list_linked_spans(event) if is_within_budget else [(event.peak, event.peak)]
        for start, end in spans:
            if start < 0 or end >= file.position.length.seconds:
                videos = overview.find_videos(file.position.recording, origin + start, origin + end)
                files |= {video.name: video for video in videos}
    for part in latest_parts:
        if len(files) >= MAX_LINKED_FILES:
            break
        if part.video_count > 1:
            files |= {video.name: video for video in overview.get_part_videos(part.key)}
    return files


def _list_linked_spans(event: Event) -> list[tuple[float, float]]:
    start, end = event.start - PLAYBACK_MARGIN_SECONDS, event.end + PLAYBACK_MARGIN_SECONDS
    if event.duration <= MAX_LINKED_EVENT_SECONDS:
        return [(start, end)]
    radius = MAX_LINKED_EVENT_SECONDS / 2
    return [
        (start, start + MAX_LINKED_EVENT_SECONDS),
        (max(event.peak - radius, start), min(event.peak + radius, end)),
    ]


def _build_video_view(part: PartSummary) -> VideoView:
    return VideoView(
        part.metadata,
        part.curves,
        part.thresholds,
        recording=part.key.recording,
        hour=part.key.hour,
        start=part.start,
        file_count=part.video_count,
        last_file_name=part.last_name,
        clock_seconds=part.clock_seconds,
    )
