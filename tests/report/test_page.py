"""The static report in a browser, opened from a file:// URL."""

import shutil
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.report.browser_support import (
    ACTIVE_VIDEO,
    IS_FIREFOX,
    IS_SNAPSHOT_LOADED,
    PHONE_CONTEXT_OPTIONS,
    PLAYER_TIME,
    XSS_PAYLOAD,
    click_at_width_fraction,
    disable_playback,
    evaluate_expression,
    fits_viewport_width,
    read_displayed_frame_number,
    tap_or_click,
    wait_until,
)
from tests.support import build_video_indexes, generate_numbered_frames, make_track, write_video
from vadflow.events.extraction import find_events, rank_events
from vadflow.events.media import EventMedia
from vadflow.events.score_curve import compute_score_curves
from vadflow.report.html import write_report
from vadflow.report.view_models import Page, VideoView
from vadflow.video import previews
from vadflow.video.metadata import VideoMetadata

THRESHOLD = 0.5


def make_video_view(track, index=None, queries=("",), **metadata_fields):
    metadata = replace(VideoMetadata.from_track(track, index), **metadata_fields)
    thresholds = dict.fromkeys(queries, THRESHOLD)
    return VideoView(metadata, compute_score_curves(track, queries), thresholds)


def make_report(tracks, indexes=None, metadata_fields=None, **page_fields):
    """Return a `Page` of `tracks`. `metadata_fields` overrides `VideoMetadata` fields by video."""
    indexes = indexes or {}
    metadata_fields = metadata_fields or {}
    videos = {}
    events = []
    for name, track in tracks.items():
        videos[name] = make_video_view(track, indexes.get(name), **metadata_fields.get(name, {}))
        events += find_events(track, THRESHOLD, name)
    return Page("Title", videos, rank_events(events), video_indexes=indexes, **page_fields)


def make_report_with_video(path, event_snippets, fps=10, codec="libx264", **metadata_fields):
    """Write 20 snippets of 10 numbered frames, and return a `Page` with one event in them."""
    (index,) = build_video_indexes(write_video(path, generate_numbered_frames(200), fps, codec))
    track = make_track(np.isin(np.arange(20), event_snippets), frames_per_snippet=10, fps=fps)
    return make_report({path.name: track}, {path.name: index}, {path.name: metadata_fields})


def save_report(directory, report):
    """Write `report` to `directory`, and return its URL."""
    (directory / "report_files").mkdir(parents=True)
    write_report(directory, directory, report)
    return (directory / "report.html").as_uri()


def make_spike(peak_score, peak_index=7, snippet_count=20):
    return np.where(np.arange(snippet_count) == peak_index, peak_score, 0)


def make_spike_tracks(peak_scores):
    """Return a 20 s track with one spike for each name in `peak_scores`."""
    return {name: make_track(make_spike(score), 16, 16) for name, score in peak_scores.items()}


@pytest.mark.parametrize(
    ("filename", "codec", "fps", "expected_timecode"),
    [
        ("a #1 %20 é?.mp4", "libx264", 10, "0:12.4"),
        ("b.avi", "mpeg4", 10, "0:12.4"),
        ("long.avi", "mpeg4", 2, "1:02.2"),
    ],
)
def test_click_seeks_to_frame_and_shows_original_video_time(
    visit, tmp_path, filename, codec, fps, expected_timecode
):
    report = make_report_with_video(tmp_path / "videos" / filename, [12], fps, codec)
    page = visit(save_report(tmp_path / "out", report))
    wait_until(page, IS_SNAPSHOT_LOADED)
    disable_playback(page)
    page.click(".card")
    # Playback starts one second before the event.
    assert read_displayed_frame_number(page) == pytest.approx(120 - fps, abs=1)
    page.click("nav >> text=Videos")
    click_at_width_fraction(page.locator(".video-panel .plot-area"), 0.6225)
    assert read_displayed_frame_number(page) == pytest.approx(124, abs=1)
    assert page.inner_text("#primary-time")[:-1] == expected_timecode[:-1]
    tick_labels = page.locator(".video-panel .axis span").all_inner_texts()
    assert tick_labels[:2] in (["0:00", "0:05"], ["0:00", "0:15"])


def test_player_shows_message_at_end_of_transcoded_clip(visit, tmp_path):
    report = make_report_with_video(tmp_path / "long.avi", [12], 2, "mpeg4")
    page = visit(save_report(tmp_path, report))
    page.click(".card")
    click_at_width_fraction(page.locator("#scrubber .plot-area"), 0.665)
    expect(page.locator("#player-message")).to_contain_text("use vadflow review")
    assert page.inner_text("#primary-time") in ("1:06.9", "1:07.0")


def test_previews_cover_late_peak_and_are_not_shortened_by_nested_event(visit, tmp_path):
    report = make_report_with_video(tmp_path / "long.avi", range(1, 19), 2, "mpeg4")
    index = report.video_indexes["long.avi"]
    assert previews.select_preview_spans(index, [(10, 40), (12, 13)]) == [(8, 30)]
    event = replace(report.events[0], peak=80)
    page = visit(save_report(tmp_path, replace(report, events=[event])))
    assert read_displayed_frame_number(page) == 150


def test_box_is_visible_only_near_peak_and_space_pauses(visit, tmp_path):
    report = make_report_with_video(
        tmp_path / "a.mp4", [12], start_time="2027-01-03T23:59:50", camera="gate"
    )
    event = replace(report.events[0], box=(32, 16, 96, 32), why="faster than usual here")
    page = visit(save_report(tmp_path, replace(report, events=[event])))
    for text in ("faster than usual here", "gate", "4 Jan 00:00:02"):
        expect(page.locator(".card")).to_contain_text(text)
    box = page.locator("#boxes .box")
    expect(box).to_be_hidden()
    page.click(".card")
    wait_until(page, f"{PLAYER_TIME} > 12")
    page.keyboard.press("Space")
    assert evaluate_expression(page, f"{ACTIVE_VIDEO}.paused && {PLAYER_TIME} > 12")
    click_at_width_fraction(page.locator("#scrubber .plot-area"), 0.625)
    assert page.inner_text("#primary-time") == "00:00:02"
    box_bounds = box.bounding_box()
    video_bounds = page.locator("video.active").bounding_box()
    left_fraction = (box_bounds["x"] - video_bounds["x"]) / video_bounds["width"]
    assert left_fraction == pytest.approx(0.25, abs=0.01)
    assert box_bounds["height"] / video_bounds["height"] == pytest.approx(0.25, abs=0.01)
    page.keyboard.press("l")
    expect(box).to_be_hidden()


def test_report_copied_without_videos_warns_and_has_all_snapshots(visit, tmp_path):
    report = make_report_with_video(tmp_path / "videos/a.mp4", [0])
    events = [replace(report.events[0], id=f"e{frame}", frame=frame) for frame in range(70)]
    page = visit(save_report(tmp_path / "out", replace(report, events=events)))
    read_displayed_frame_number(page)
    expect(page.locator("#error-banner")).to_be_hidden()
    copied_directory = shutil.copytree(tmp_path / "out", tmp_path / "copy/out")
    page = visit((copied_directory / "report.html").as_uri())
    expect(page.locator("#error-banner")).to_contain_text("videos are not where")
    page.click(".show-more")
    page.locator(".card").nth(69).click()
    wait_until(page, "[...document.images].at(-1).naturalWidth > 0")
    expect(page.locator("#player-message")).to_contain_text("videos are not where")


def test_deleted_video_plays_saved_clip_and_no_index_is_read(visit, tmp_path):
    report = make_report_with_video(tmp_path / "a.mp4", [12])
    (event,) = report.events
    indexes, span = report.video_indexes, (11.5, 14)
    (snapshot,) = previews.get_or_create_snapshots(indexes, [("a.mp4", event.frame)]).values()
    (clip,) = previews.get_or_create_previews(indexes, [("a.mp4", span)]).values()
    media = EventMedia(snapshot.copy_into(tmp_path), clip.copy_into(tmp_path), span)
    (tmp_path / "a.mp4").unlink()
    requested_names = []

    class MissingIndexes(dict):
        def get(self, name):
            requested_names.append(name)

    report = replace(
        report,
        videos=dict.fromkeys(["a.mp4", "no_events.mp4"], report.videos["a.mp4"]),
        video_indexes=MissingIndexes(),
        media={event.id: media},
    )
    page = visit(save_report(tmp_path / "out", report))
    assert requested_names == []
    assert read_displayed_frame_number(page) == 115
    assert page.inner_text("#primary-time") == "0:11.5"
    wait_until(page, IS_SNAPSHOT_LOADED)
    click_at_width_fraction(page.locator("#scrubber .plot-area"), 0.1)
    expect(page.locator("#player-message")).to_contain_text("no longer exists")


def test_phone_viewer_steps_through_events_and_preserves_scroll_position(visit, tmp_path):
    tracks = make_spike_tracks({f"v{number}": 0.99 - number / 200 for number in range(80)})
    page = visit(save_report(tmp_path, make_report(tracks)), PHONE_CONTEXT_OPTIONS)
    card = page.locator(".card").nth(29)
    card.scroll_into_view_if_needed()
    scroll_y = page.evaluate("scrollY")
    tap_or_click(card)
    tap_or_click(page.locator("#next"))
    expect(page.locator("#event-position")).to_have_text("31 of 80")
    tap_or_click(page.locator("#previous"))
    expect(page.locator("#event-details")).to_contain_text("v29")
    tap_or_click(page.locator("#close"))
    expect(page.locator("#viewer")).to_be_hidden()
    assert page.evaluate("scrollY") == pytest.approx(scroll_y, abs=5)
    assert scroll_y > 1000

    tap_or_click(page.locator(".card").nth(59))
    page.keyboard.press("ArrowRight")
    page.go_back()
    expect(page.locator(".card.selected")).to_contain_text("v60")
    expect(page.locator(".card.selected")).to_be_in_viewport()
    assert fits_viewport_width(page)


def test_videos_view_applies_label_and_score_filters_to_curves_and_order(visit, tmp_path):
    videos = {}
    events = []
    for name, dog_score, car_score in [("a", 0.9, 0.6), ("b", 0.7, 0.8)]:
        class_scores = {"dog": make_spike(dog_score, 2), "car": make_spike(car_score, 15)}
        track = make_track(make_spike(1), 16, 16, **class_scores)
        videos[name] = make_video_view(track, queries=list(class_scores))
        for label, scores in track.classes.items():
            events += find_events(replace(track, score=scores), THRESHOLD, name, label)
    page = visit(save_report(tmp_path, Page("Title", videos, rank_events(events))) + "#view=videos")
    headings = page.locator(".video-panel .text-row")
    expect(headings).to_contain_text(["peak 0.90", "peak 0.80"])
    page.select_option("[name=label]", "car")
    expect(headings.locator("button")).to_have_text(["b", "a"])
    expect(headings).to_contain_text(["peak 0.80", "peak 0.60"])
    is_filled_script = "(path, x) => path.isPointInFill(new DOMPoint(1000 * x, 60))"
    curve = page.locator(".video-panel .curve").first
    assert not curve.evaluate(is_filled_script, 2.5 / 20)
    assert curve.evaluate(is_filled_script, 15.5 / 20)
    expect(page.locator(".video-panel .event-marker")).to_have_count(2)
    page.fill("[name=minScore]", "1")
    expect(headings.locator("button")).to_have_text(["b"])


def test_filters_match_displayed_values_and_persist_after_back(visit, tmp_path):
    decomposed_name = unicodedata.normalize("NFD", "Café  entrée")
    tracks = make_spike_tracks({decomposed_name: 0.796, "b": 0.804, "c": 0.6, "d": 0.9})
    page = visit(save_report(tmp_path, make_report(tracks)))
    page.fill("[name=minScore]", "1")
    expect(page.locator("output")).to_have_text("0.80")
    expect(page.locator(".card .score")).to_have_text(["0.90", "0.80", "0.80"])
    page.fill("[name=videoName]", "café entrée")
    expect(page.locator(".card")).to_have_count(1)
    (tmp_path / "other.html").write_text("Another page")
    page.goto((tmp_path / "other.html").as_uri())
    if IS_FIREFOX:
        pytest.skip("Playwright loses a page that Firefox restores from its history")
    page.go_back()
    expect(page.locator("[name=videoName]")).to_have_value("café entrée")
    expect(page.locator(".card")).to_have_count(1)


def test_bookmarked_fragment_parameters_are_applied_and_preserved(visit, tmp_path):
    tracks = make_spike_tracks({"gate1": 0.9, "gate2": 0.6, "door": 0.9})
    page = visit(save_report(tmp_path, make_report(tracks)) + "#name=gate&least=0.80")
    expect(page.locator(".card")).to_have_count(1)
    expect(page.locator(".card")).to_contain_text("gate1")
    page.click("nav >> text=Timeline")
    assert page.evaluate("location.hash") == "#view=timeline&name=gate&least=0.80"


def test_timeline_has_lane_per_camera_and_day(visit, tmp_path):
    metadata_fields = {
        "midnight": {"camera": "gate", "start_time": "2027-01-03T23:59:55"},
        "noon": {"camera": "yard", "start_time": "2027-01-03T12:00:00+09:00"},
        "night": {"camera": "gate", "start_time": "2027-01-03T03:00:00"},
        "undated": {"camera": "gate"},
    }
    tracks = make_spike_tracks(dict.fromkeys(metadata_fields, 0.9))
    page = visit(save_report(tmp_path, make_report(tracks, metadata_fields=metadata_fields)))
    page.click("nav >> text=Timeline")
    days = page.locator("#list section")
    expect(days.locator("h2")).to_contain_text(["4 January", "3 January", "Time of day unknown"])
    expect(days.nth(0).locator(".card")).to_contain_text(["00:00:02"])
    expect(days.nth(1).locator(".card")).to_contain_text(["03:00:07", "12:00:07"])
    lane = days.nth(1).locator(".lane", has_text="yard")
    click_at_width_fraction(lane.locator(".plot-area"), 9 / 21)
    expect(page.locator("#event-details")).to_contain_text("12:00:07 UTC+09:00")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".card.selected")).to_contain_text("undated")


def test_large_report_paginates_filters_and_escapes_names(visit, tmp_path):
    tracks = {}
    for number in range(2000):
        scores = make_spike(0.6 + number / 5000, snippet_count=400)
        label = XSS_PAYLOAD if number % 100 == 0 else "fire"
        track = make_track(scores, 16, 30, **{label: scores})
        tracks[f"{XSS_PAYLOAD}{number}"] = replace(track, partial=number == 1999)
    report = make_report(tracks, notes=[XSS_PAYLOAD], unreadable={XSS_PAYLOAD: XSS_PAYLOAD})
    page = visit(save_report(tmp_path, replace(report, title=XSS_PAYLOAD)))
    assert (tmp_path / "report.html").stat().st_size < 5e6
    expect(page.locator(".card")).to_have_count(60)
    expect(page.locator(".card").first).to_contain_text(f"{XSS_PAYLOAD}1999")
    expect(page.locator(".card").first).to_contain_text("damaged")
    page.select_option("[name=label]", XSS_PAYLOAD)
    expect(page.locator(".card")).to_have_count(20)
    page.click("nav >> text=Videos")
    expect(page.locator(".video-panel")).to_have_count(20)
    assert page.title().startswith("<script>")
    assert not page.locator("img").count()
