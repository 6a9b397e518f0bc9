"""The app and the report in a browser, on a recording whose event crosses its files."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.report.browser_support import (
    ACTIVE_VIDEO,
    PLAYER_TIME,
    click_at_width_fraction,
    disable_playback,
    evaluate_expression,
    read_displayed_frame_number,
    wait_until,
)
from tests.review.recording_support import clone_first_video, get_filename
from tests.support import decode_frame_number
from vadflow.core.tracks import Offset
from vadflow.feedback.verdicts import read_verdicts
from vadflow.pipeline.outputs import write_outputs
from vadflow.report.atomic_output import stage_output_files
from vadflow.review.service import ReviewService
from vadflow.store.event_store import EventStore


@pytest.fixture
def copy_scan(recording_root, tmp_path):
    return lambda name: shutil.copytree(recording_root / f"{name}_out", tmp_path / "out")


def move_hour_boundary_into_event(output_directory):
    """Start the recording 15 s before a full hour of it, so that it has two parts."""
    store = EventStore(output_directory)
    first = store.recordings.get_position(get_filename(0))
    store.recordings.move_videos(first, first.recording, Offset(3585, 35850, 7170))
    store.overview.update_stale_parts()


def rewrite_report(output_directory):
    with stage_output_files(output_directory) as staging_directory:
        write_outputs(EventStore(output_directory), staging_directory)
    return (output_directory / "report.html").as_uri()


def read_snapshot_frame_number(page):
    url = page.locator(".card img.snapshot").first.evaluate("(image) => image.src")
    if url.startswith("file:"):
        return decode_frame_number(Image.open(url.removeprefix("file://")))
    return decode_frame_number(Image.open(io.BytesIO(page.request.get(url).body())))


@pytest.mark.parametrize(
    ("is_app", "extension", "has_two_parts"),
    [(True, "mp4", True), (True, "avi", False), (False, "mp4", True), (False, "avi", False)],
)
def test_event_plays_from_previous_file_through_later_files(
    visit, start_server, copy_scan, is_app, extension, has_two_parts
):
    output_directory = copy_scan(extension)
    if has_two_parts:
        move_hour_boundary_into_event(output_directory)
    service = ReviewService(output_directory)
    (event,) = service.get_review().events
    assert (event.video, event.start, event.end) == (get_filename(2, f".{extension}"), 0.5, 7)
    assert event.peak > 5
    page = visit(start_server(service) if is_app else rewrite_report(output_directory))

    expect(page.locator("#summary")).to_contain_text("1 event in 5 videos")
    expect(page.locator(".card").first).to_contain_text(event.video)
    expect(page.locator(".card").first).to_contain_text("14:00:10 · 6.5 s")
    wait_until(page, "document.querySelector('.card img.snapshot').naturalWidth > 0")
    assert read_snapshot_frame_number(page) == 100 + event.frame
    assert read_displayed_frame_number(page) == 95
    expect(page.locator("#primary-time")).to_have_text("14:00:09")
    expect(page.locator("#scrubber .curve")).to_have_count(1 + has_two_parts)
    marker = page.locator("#scrubber .event-marker")
    extent = [float(marker.get_attribute(name)) for name in ("x", "width")]
    plot_width = marker.evaluate("(element) => element.ownerSVGElement.viewBox.baseVal.width")
    assert np.allclose(np.divide(extent, plot_width), [10.5 / 25, 6.5 / 25])

    page.dblclick("#speed")
    page.click("#play-pause")
    wait_until(page, f"{PLAYER_TIME} > {24.8 + 3585 * has_two_parts} && {ACTIVE_VIDEO}.ended")
    assert read_displayed_frame_number(page) >= 248
    expect(page.locator("#primary-time")).to_contain_text("14:00:2")
    expect(page.locator("#event-details")).to_contain_text(get_filename(4, f".{extension}"))
    expect(page.locator("#player-message")).to_be_hidden()


def test_verdicts_and_example_search_name_real_files(visit, start_server, copy_scan):
    output_directory = copy_scan("mp4")
    page = visit(start_server(ReviewService(output_directory)))
    disable_playback(page)
    page.click("#mark-real")
    expect(page.locator(".card").first).to_have_attribute("data-status", "real")
    (verdict,) = read_verdicts(output_directory / "verdicts.csv")
    assert (verdict.video, verdict.start, verdict.end) == (get_filename(2), 0.5, 7)

    page.click("nav >> text=Videos")
    expect(page.locator(".video-panel")).to_have_count(1)
    click_at_width_fraction(page.locator(".video-panel .plot-area"), 22.05 / 25)
    assert read_displayed_frame_number(page) == pytest.approx(220, abs=1)
    expect(page.locator("#viewer-title")).to_have_text(get_filename(4))
    page.click("#search-similar")
    expect(page.locator("#search-status")).to_contain_text(f"like {get_filename(4)} at 0:02.")


def test_event_starts_in_its_own_file_if_previous_file_is_gone(visit, start_server, copy_scan):
    page = visit(start_server(ReviewService(copy_scan("mp4"))))
    page.route(f"**/*{get_filename(1)}*", lambda route: route.fulfill(status=404))
    page.reload()
    wait_until(page, f"{PLAYER_TIME} === 10")
    assert read_displayed_frame_number(page) == 100


def test_large_history_loads_only_visible_curves_and_snapshots(visit, start_server, copy_scan):
    output_directory = copy_scan("mp4")
    clone_first_video(output_directory, 6000, 1500, videos_per_recording=1)
    EventStore(output_directory).overview.update_stale_parts()
    page = visit(start_server(ReviewService(output_directory)))
    expect(page.locator("#summary")).to_contain_text("1,501 events in 6,005 videos")
    video_count = evaluate_expression(page, "(await import('report/model.js')).model.videos.size")
    assert video_count == 3000 + 750 + 1
    expect(page.locator("#notes")).to_contain_text("3,751 of 6,001 recordings")
    page.click("nav >> text=Videos")
    expect(page.locator(".video-panel .curve")).to_have_count(30)
    resources = page.evaluate(
        "performance.getEntriesByType('resource').map((entry) => entry.toJSON())"
    )
    assert sum(resource["decodedBodySize"] for resource in resources) < 4e6
    assert sum("/snapshot?" in resource["name"] for resource in resources) < 25
