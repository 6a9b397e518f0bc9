"""Publishing the snapshots and transcoded clips of the events that have no saved media."""

from collections import defaultdict
from collections.abc import Iterable

from vadflow.core.events import Event
from vadflow.report.media_publisher import MediaPublisher, compute_media_key
from vadflow.report.page_data import normalize_box
from vadflow.report.snapshots import draw_box_on_snapshot
from vadflow.report.view_models import Page
from vadflow.video import previews
from vadflow.video.index import VideoIndex
from vadflow.video.previews import TimeSpan
from vadflow.video.transcoder import PREVIEW_SUFFIX

MAX_SNAPSHOTS_PER_LIST = 2000
MAX_PREVIEWS_PER_LIST = 200
# The total duration of the short videos that are transcoded whether or not they have events.
MAX_SHORT_VIDEO_TOTAL_SECONDS = 1200
SNAPSHOT_SUFFIX = ".jpg"


def publish_snapshots(page: Page, publisher: MediaPublisher) -> dict[str, str]:
    """Return the URLs of the top events' snapshots, with their boxes drawn, by event id."""
    keys, unpublished = {}, {}
    for event in _select_events_without_media(page, MAX_SNAPSHOTS_PER_LIST):
        position = page.find_peak_frame(event)
        if position is None:
            continue
        name, frame = position
        keys[event.id] = key = _compute_file_key(page, name, frame, event.box)
        if not publisher.find_urls(key):
            unpublished[key] = position, normalize_box(event.box, page.all_files[name].metadata)

    indexes = _load_indexes(page, (name for (name, _), _ in unpublished.values()))
    frames = [position for position, _ in unpublished.values() if position[0] in indexes]
    paths = previews.get_or_create_snapshots(indexes, frames) if frames else {}
    for key, (position, box) in unpublished.items():
        if position in paths:
            snapshot = draw_box_on_snapshot(paths[position], box)
            publisher.publish_bytes(key, SNAPSHOT_SUFFIX, snapshot)
    return {
        event_id: url for event_id, key in keys.items() for url in publisher.find_urls(key).values()
    }


def publish_clips(page: Page, publisher: MediaPublisher) -> list[tuple[str, TimeSpan, str]]:
    """Return (file name, span, URL) for each clip of a file that browsers cannot play."""
    event_spans = _select_event_spans(page)
    keys = {name: _compute_file_key(page, name, spans) for name, spans in event_spans.items()}
    indexes = _load_indexes(page, (name for name in keys if not publisher.find_urls(keys[name])))
    spans = [
        (name, span)
        for name, index in indexes.items()
        for span in previews.select_preview_spans(index, event_spans[name])
    ]
    paths = previews.get_or_create_previews(indexes, spans) if spans else {}
    for (name, (start, end)), path in paths.items():
        publisher.publish_bytes(keys[name], f"_{start}_{end}{PREVIEW_SUFFIX}", path.read_bytes())
    return sorted(
        (name, _parse_clip_span(suffix), url)
        for name, key in keys.items()
        for suffix, url in publisher.find_urls(key).items()
    )


def _parse_clip_span(suffix: str) -> TimeSpan:
    # An earlier report's clip may be WebM. It is reused, because its video may be gone.
    _, start, end = suffix.rpartition(".")[0].split("_")
    return float(start), float(end)


def _compute_file_key(page: Page, name: str, *values: object) -> str:
    metadata = page.all_files[name].metadata
    return compute_media_key(name, metadata.content_hash, metadata.duration, *values)


def _load_indexes(page: Page, names: Iterable[str]) -> dict[str, VideoIndex]:
    indexes = {name: page.video_indexes.get(name) for name in dict.fromkeys(names)}
    return {name: index for name, index in indexes.items() if index}


def _select_events_without_media(page: Page, max_per_list: int) -> list[Event]:
    """Return those of each list's top `max_per_list` events that have no saved media."""
    top_events = [
        *page.events[:max_per_list],
        *page.misses[:max_per_list],
        *page.near_misses[:max_per_list],
    ]
    return [event for event in top_events if event.id not in page.media]


def _select_event_spans(page: Page) -> dict[str, list[TimeSpan]]:
    """Return the files to transcode, with the spans of their events. A short file needs none."""
    spans: dict[str, list[TimeSpan]] = defaultdict(list)
    spans |= {name: [] for name in _select_short_unplayable_files(page)}
    padding = previews.PREVIEW_PADDING_SECONDS
    for event in _select_events_without_media(page, MAX_PREVIEWS_PER_LIST):
        peak_start = max(event.start, event.peak - previews.PREVIEW_BEFORE_PEAK_SECONDS)
        for start in (event.start, peak_start):
            end = min(event.end, start + previews.MAX_EVENT_PREVIEW_SECONDS)
            files = page.find_files_around(event.video, start - padding, end + padding)
            for name, offset in files.items():
                metadata = page.all_files[name].metadata
                if not metadata.path or metadata.is_browser_playable:
                    continue
                file_spans = spans[name]
                if metadata.duration > previews.MAX_FULL_PREVIEW_SECONDS:
                    file_start = min(max(start - offset, 0), metadata.length)
                    file_spans.append((file_start, end - offset))
    return spans


def _select_short_unplayable_files(page: Page) -> list[str]:
    """Return short files that browsers cannot play, up to `MAX_SHORT_VIDEO_TOTAL_SECONDS`."""
    # A page that has only the latest files would have other ones to transcode each time.
    if len(page.all_files) < page.get_totals().video_count:
        return []
    names = []
    total_seconds = 0.0
    for name, file in page.all_files.items():
        metadata = file.metadata
        is_short = metadata.duration <= previews.MAX_FULL_PREVIEW_SECONDS
        if metadata.path and is_short and not metadata.is_browser_playable:
            total_seconds += metadata.duration
            if total_seconds > MAX_SHORT_VIDEO_TOTAL_SECONDS:
                break
            names.append(name)
    return names
