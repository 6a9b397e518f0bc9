"""Writing report.html, with the URLs of its media."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from vadflow.core.names import REPORT_FILENAME
from vadflow.report.media_publisher import MediaPublisher
from vadflow.report.page_data import EVENT_LIST_NAMES, JsonObject, serialize_file, serialize_page
from vadflow.report.previews import publish_clips, publish_snapshots
from vadflow.report.template import TEMPLATE_DIRECTORY, render_template
from vadflow.report.view_models import FileView, Page
from vadflow.storage.files import write_text_atomically
from vadflow.video.previews import TimeSpan

# The path of a video that a watch has archived under such a name holds another video.
OVERWRITTEN_NAME_PATTERN = re.compile(r".* \(overwritten \d+\)", re.DOTALL)


def write_report(staging_directory: Path, output_directory: Path, page: Page) -> None:
    """Write the report to `staging_directory`, with links that work from `output_directory`."""
    publisher = MediaPublisher(staging_directory, output_directory)
    data = serialize_page(page, include_quantized_scores=True)
    videos = {video["name"]: video for video in data["videos"]}
    data["probeUrls"] = _add_files_and_select_probe_urls(videos, page, publisher)
    for name, span, url in publish_clips(page, publisher):
        _add_clip(videos, page.all_files[name], span, url)

    snapshot_urls = publish_snapshots(page, publisher)
    saved_urls = publisher.get_relative_urls(
        [str(path) for item in page.media.values() for path in (item.snapshot_path, item.clip_path)]
    )
    for list_name in EVENT_LIST_NAMES:
        for event in data[list_name]:
            saved_media = page.media.get(event["id"])
            if saved_media:
                event["snapshotUrl"] = saved_urls[str(saved_media.snapshot_path)]
                clip_url = saved_urls[str(saved_media.clip_path)]
                _add_clip(videos, page.all_files[event["video"]], saved_media.span, clip_url)
            elif event["id"] in snapshot_urls:
                event |= {"snapshotUrl": snapshot_urls[event["id"]], "isBoxInSnapshot": True}

    html = render_template(
        TEMPLATE_DIRECTORY / "report.html",
        tables=page.tables,
        figure_urls=[publisher.publish_file(path) for path in page.figures],
        data=data,
    )
    write_text_atomically(staging_directory / REPORT_FILENAME, html)


def _add_files_and_select_probe_urls(
    videos: Mapping[str, JsonObject], page: Page, publisher: MediaPublisher
) -> list[str]:
    """List each video's files, and link those that browsers play without checking that they exist.

    Return the URLs of up to two that do. If none of these loads later, the report has been moved.
    """
    paths = {
        name: file.metadata.path
        for name, file in page.all_files.items()
        if file.metadata.is_browser_playable and not OVERWRITTEN_NAME_PATTERN.fullmatch(name)
    }
    urls = publisher.get_relative_urls(paths.values())
    for name, file in page.all_files.items():
        video = videos[file.video]
        link = {"originalUrl": urls[paths[name]]} if name in paths else {}
        if page.videos[file.video].file_count == 1:
            video |= link
        else:
            video.setdefault("files", []).append(serialize_file(name, file) | link)
    linked_paths = list(paths.values())
    probe_paths = dict.fromkeys(linked_paths[-1:] + linked_paths[:1])
    return [urls[path] for path in probe_paths if os.path.exists(path)]


def _add_clip(videos: Mapping[str, JsonObject], file: FileView, span: TimeSpan, url: str) -> None:
    """Add a clip whose `span` is in seconds of `file`. The page counts from the recording."""
    start, end = (round(file.offset.seconds + seconds, 3) for seconds in span)
    videos[file.video].setdefault("clips", []).append({"start": start, "end": end, "url": url})
