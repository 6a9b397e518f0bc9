"""Moving through the static report: the timeline's zoom, reloads, links and the keyboard."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor
from playwright.sync_api import expect

from tests.report.browser_support import (
    IS_FIREFOX,
    LAPTOP_CONTEXT_OPTIONS,
    PHONE_CONTEXT_OPTIONS,
    PLAYER_TIME,
    click_at_width_fraction,
    evaluate_expression,
    fits_viewport_width,
    get_card_ids,
    get_selected_event_id,
    tap_or_click,
    wait_until,
)
from tests.report.test_page import make_report, save_report
from tests.support import make_track
from vadflow.report.colors import SCORE_COLOR
from vadflow.video.metadata import add_camera_and_time

VIDEO_SECONDS = 1000
# Each video's camera, start time, and event scores by second. An event's id is as "gate100".
VIDEOS = {
    "gate": ("gate", "2027-01-04T08:00:00", {100: 0.6, 400: 0.99, 800: 0.7}),
    "yard": ("yard", "2027-01-04T08:00:00", {600: 0.8}),
    "old": ("gate", "2027-01-03T08:00:00", dict.fromkeys(range(10, 910, 10), 0.55)),
}


@pytest.fixture(scope="module")
def report_url(tmp_path_factory):
    tracks, metadata_fields = {}, {}
    for name, (camera, start_time, peaks) in VIDEOS.items():
        scores = [peaks.get(second, 0.1) for second in range(VIDEO_SECONDS)]
        tracks[name] = make_track(scores, 1, fps=1)
        metadata_fields[name] = {"camera": camera, "start_time": start_time}
    report = make_report(tracks, metadata_fields=metadata_fields)
    events = [
        add_camera_and_time(
            replace(event, id=f"{event.video}{event.peak:.0f}"), report.videos[event.video].metadata
        )
        for event in report.events
    ]
    return save_report(tmp_path_factory.mktemp("report"), replace(report, events=events))


def count_marker_pixels(page, locator):
    """Count in a screenshot of the viewport. One of the element would repaint it."""
    box = locator.bounding_box()
    image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    pixels = image.crop((box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]))
    distances = abs(np.array(pixels, int) - ImageColor.getrgb(SCORE_COLOR)).max(axis=2)
    return int((distances < 30).sum())


def get_first_range(page):
    return page.locator(".zoom-controls span").first


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_lanes_stay_painted_while_typing_in_filter_at_pixel_ratio_one(visit, report_url):
    page = visit(f"{report_url}#view=timeline", LAPTOP_CONTEXT_OPTIONS | {"device_scale_factor": 1})
    lane = page.locator(".lane .plot-area").first
    pixel_count = count_marker_pixels(page, lane)
    assert pixel_count > 50
    page.click("[name=videoName]")
    for character in "gat":
        page.keyboard.type(character)
        assert count_marker_pixels(page, lane) >= 0.9 * pixel_count


def test_threshold_line_ignores_score_filter(visit, report_url):
    page = visit(f"{report_url}#view=videos")
    threshold = page.locator(".video-panel .threshold").first
    outline = threshold.get_attribute("d")
    page.fill("[name=minScore]", "3")
    expect(page.locator(".video-panel")).to_have_count(2)
    assert threshold.get_attribute("d") == outline


@pytest.mark.parametrize(
    ("view", "selector", "expected_id"),
    [("videos", ".video-panel .plot-area", "gate800"), ("timeline", ".lane .plot-area", "yard600")],
)
def test_next_and_previous_after_choosing_point_go_by_time(
    visit, report_url, view, selector, expected_id
):
    page = visit(f"{report_url}#view={view}")
    click_at_width_fraction(page.locator(selector).first, 0.5)
    page.keyboard.press("ArrowRight")
    assert get_selected_event_id(page) == expected_id
    click_at_width_fraction(page.locator(selector).first, 0.25)
    page.click("#previous")
    assert get_selected_event_id(page) == "gate100"


def test_reload_keeps_event_time_pagination_and_scroll_position(visit, report_url):
    page = visit(f"{report_url}?event=yard600#from=2027-01-03")
    expect(page.locator(".card.selected")).to_have_attribute("data-id", "yard600")
    page.click(".show-more")
    page.click(".card[data-id=old800]")
    assert "event=" not in page.evaluate("location.href")
    page.keyboard.press("l")
    position_script = f"[scrollY, {PLAYER_TIME}]"
    position = evaluate_expression(page, position_script)
    page.reload()
    expect(page.locator(".card.selected")).to_have_attribute("data-id", "old800")
    assert evaluate_expression(page, position_script) == pytest.approx(position, abs=1)


def test_reload_on_phone_keeps_viewer_open_at_chosen_point(visit, report_url):
    page = visit(f"{report_url}#view=timeline", PHONE_CONTEXT_OPTIONS)
    assert fits_viewport_width(page)
    click_at_width_fraction(page.locator(".lane .plot-area").first, 0.25)
    displayed_time = page.inner_text("#primary-time")
    page.reload()
    expect(page.locator("#primary-time")).to_have_text(displayed_time)
    tap_or_click(page.locator("#close"))
    expect(page.locator("#viewer")).to_be_hidden()


def test_date_filter_applies_to_cards_days_and_videos(visit, report_url):
    page = visit(report_url)
    page.fill("[name=firstDate]", "2027-01-04")
    assert get_card_ids(page) == ["gate400", "yard600", "gate800", "gate100"]
    page.click("nav >> text=Timeline")
    expect(page.locator(".timeline-panel")).to_have_count(1)
    page.click("nav >> text=Videos")
    expect(page.locator(".video-name")).to_have_text(["gate", "yard"])


def test_timeline_zooms_by_buttons_keys_and_wheel_and_survives_reload(visit, report_url):
    page = visit(f"{report_url}#view=timeline&zoom=2027-01-04_x_1")
    visible_range = get_first_range(page)
    expect(visible_range).to_have_text("08:00:00 to 08:16:40")
    page.locator(".zoom-in").first.click()  # The selected event, at 100 s, stays in place.
    expect(visible_range).to_have_text("08:00:50 to 08:09:10")
    assert get_card_ids(page)[:3] == ["gate100", "gate400", "old10"]
    page.keyboard.press("0")
    expect(visible_range).to_have_text("08:00:00 to 08:16:40")

    lane = page.locator(".lane .plot-area").first
    x, y = get_center(lane)
    page.mouse.move(x, y)
    page.mouse.wheel(0, -400)
    wait_until(page, "location.hash.includes('zoom=')")
    expect(visible_range).to_contain_text("08:06:1")
    page.mouse.down()
    page.mouse.move(x - lane.bounding_box()["width"] / 2, y, steps=3)
    page.mouse.up()
    expect(visible_range).to_contain_text("08:08:")
    assert get_selected_event_id(page) == "gate100"
    panned_range = visible_range.inner_text()
    page.reload()
    expect(visible_range).to_have_text(panned_range)
    assert get_card_ids(page)[:2] == ["yard600", "old10"]


@pytest.mark.skipif(IS_FIREFOX, reason="Only Chromium can emulate several touches")
def test_timeline_zooms_by_pinch(visit, report_url):
    page = visit(f"{report_url}#view=timeline", PHONE_CONTEXT_OPTIONS)
    x, y = get_center(page.locator(".lane .plot-area").first)
    session = page.context.new_cdp_session(page)
    for event_type, radius in [("touchStart", 25), ("touchMove", 60), ("touchMove", 100)]:
        points = [{"x": x - radius, "y": y, "id": 0}, {"x": x + radius, "y": y, "id": 1}]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    wait_until(page, "location.hash.includes('zoom=')")
    start, end = map(float, page.evaluate("location.hash").split("_")[1:])
    assert end - start == pytest.approx(VIDEO_SECONDS / 4, abs=5)
    expect(page.locator("#viewer")).to_be_hidden()


def test_keyboard_reaches_cards_videos_points_and_player(visit, report_url):
    page = visit(report_url)
    expect(page.locator(".card.selected")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#next")).to_be_focused()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".card[data-id=yard600]")).to_be_focused()

    page.locator("nav >> text=Videos").press("Enter")
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".video-name", has_text="gate")).to_be_focused()
    for key in ["Tab", "End", "PageDown", "ArrowLeft", "Enter"]:
        page.keyboard.press(key)
    assert get_selected_event_id(page) is None
    assert evaluate_expression(page, PLAYER_TIME) == pytest.approx(780, abs=1)

    page.locator("nav >> text=Timeline").press("Enter")
    lane = page.locator(".lane .plot-area").first
    for key in ["PageUp", "PageUp", "+", "Enter"]:
        lane.press(key)
    expect(lane).to_be_focused()
    expect(get_first_range(page)).to_have_text("08:03:20 to 08:11:40")
    assert get_selected_event_id(page) == "gate400"
