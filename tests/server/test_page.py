"""The review app in a browser, on a real scan."""

import csv
import io
import zipfile

import numpy as np
import pytest
from playwright.sync_api import expect

import vadflow
from tests.report.browser_support import (
    ACTIVE_VIDEO,
    IS_FIREFOX,
    IS_SNAPSHOT_LOADED,
    LAPTOP_CONTEXT_OPTIONS,
    PHONE_CONTEXT_OPTIONS,
    PLAYER_TIME,
    XSS_PAYLOAD,
    click_at_width_fraction,
    disable_playback,
    evaluate_expression,
    fits_viewport_width,
    read_displayed_frame_number,
    tap_or_click,
    trigger_poll,
    wait_until,
)
from vadflow.feedback.verdicts import read_verdicts
from vadflow.review.service import ReviewService

UNPLAYABLE_VIDEO = "b & <i> #1.avi"
VERDICT_CONTROLS = {
    "real": ("#mark-real", "r"),
    "false": ("#mark-false", "f"),
    "undo": ("#undo", "u"),
}
RECORD_PLAYER_TIMES_SCRIPT = """async () => {
  const { subscribe, Topic } = await import("report/pubsub.js");
  window.playerTimes = [];
  subscribe(Topic.TIME_UPDATED, (time) => window.playerTimes.push(time));
}"""

parametrize_device = pytest.mark.parametrize(
    "context_options", [LAPTOP_CONTEXT_OPTIONS, PHONE_CONTEXT_OPTIONS], ids=["laptop", "phone"]
)


@pytest.fixture
def service(output_directory):
    return ReviewService(output_directory)


@pytest.fixture
def app_url(start_server, service):
    return start_server(service)


def read_verdict_rows(output_directory):
    return [
        (verdict.video, verdict.is_true_positive, verdict.label, verdict.note)
        for verdict in read_verdicts(output_directory / "verdicts.csv")
    ]


def get_selected_video_name(page):
    return evaluate_expression(page, "(await import('report/selection.js')).selection.video.name")


def wait_until_saved(page):
    expect(page.locator("#verdict-form")).to_have_attribute("aria-busy", "false")


@parametrize_device
def test_verdict_is_saved_opens_next_event_and_can_be_undone(
    visit, app_url, output_directory, context_options
):
    page = visit(app_url, context_options)

    def submit_action(action):
        selector, key = VERDICT_CONTROLS[action]
        if context_options is PHONE_CONTEXT_OPTIONS:
            tap_or_click(page.locator(selector))
        else:
            page.keyboard.press(key)
        wait_until_saved(page)

    tap_or_click(page.locator(".card").first)
    first_video = get_selected_video_name(page)
    expect(page.locator("#unreviewed-count")).to_have_text("4 left to review")
    page.locator("#verdict-label").press_sequentially("fox")  # "f" is no shortcut in an input.
    page.fill("#verdict-note", XSS_PAYLOAD)
    page.keyboard.press("Escape")
    submit_action("real")
    assert read_verdict_rows(output_directory) == [(first_video, True, "fox", XSS_PAYLOAD)]
    expect(page.locator("#unreviewed-count")).to_have_text("3 left to review")
    second_video = get_selected_video_name(page)
    assert second_video != first_video
    submit_action("false")
    assert read_verdict_rows(output_directory)[1] == (second_video, False, "", "")
    submit_action("undo")
    assert len(read_verdict_rows(output_directory)) == 1
    assert get_selected_video_name(page) == second_video
    assert fits_viewport_width(page)

    page.reload()
    if context_options is PHONE_CONTEXT_OPTIONS:
        tap_or_click(page.locator("#close"))
    card = page.locator(".card[data-status=real]")
    expect(card).to_contain_text(XSS_PAYLOAD)
    tap_or_click(card)
    page.fill("#verdict-note", "seen again")
    # The click blurs the note, and the note's save must not suppress the verdict's.
    tap_or_click(page.locator("#mark-false"))
    wait_until_saved(page)
    assert read_verdict_rows(output_directory) == [(first_video, False, "fox", "seen again")]
    submit_action("undo")
    assert read_verdict_rows(output_directory) == [(first_video, True, "fox", "seen again")]
    tap_or_click(page.locator("#clear-verdict"))
    wait_until_saved(page)
    assert not read_verdict_rows(output_directory)


def test_poll_shows_verdict_from_other_tab_and_preserves_unsaved_note(
    visit, app_url, output_directory
):
    first_tab = visit(app_url)
    second_tab = visit(app_url)
    second_tab.locator(".card").nth(2).click()
    second_tab.fill("#verdict-note", "unsaved")
    first_tab.click("#mark-real")
    expect(second_tab.locator("#unreviewed-count")).to_have_text("3 left to review")
    expect(second_tab.locator("#verdict-note")).to_have_value("unsaved")
    second_tab.click("#mark-real")
    wait_until_saved(second_tab)
    assert [note for *_, note in read_verdict_rows(output_directory)] == ["", "unsaved"]


def test_failed_save_shows_error_and_no_verdict(visit, app_url, output_directory):
    page = visit(app_url)
    expect(page.locator(".card.selected")).to_be_visible()
    video = get_selected_video_name(page)
    verdicts_path = output_directory / "verdicts.csv"
    verdicts_path.write_text("video,strat,end,verdict\n")
    page.keyboard.press("r")
    expect(page.locator("#toast")).to_contain_text("Not saved")
    trigger_poll(page)
    expect(page.locator("#error-banner")).to_contain_text("header row")
    assert get_selected_video_name(page) == video
    assert page.locator(".badge[data-status]").count() == 0
    verdicts_path.unlink()
    trigger_poll(page)
    expect(page.locator("#error-banner")).to_be_hidden()


@parametrize_device
def test_seek_in_transcoded_video_displays_requested_frame(visit, app_url, context_options):
    page = visit(app_url, context_options)
    disable_playback(page)
    tap_or_click(page.locator(".card", has_text=UNPLAYABLE_VIDEO))
    for frame in (170, 32):
        click_at_width_fraction(page.locator("#scrubber .plot-area"), (frame + 0.5) / 200)
        assert read_displayed_frame_number(page) == pytest.approx(frame, abs=1)
        displayed_seconds = float(page.inner_text("#primary-time").removeprefix("0:"))
        assert displayed_seconds == pytest.approx(frame / 10, abs=0.21)


def test_segments_play_consecutively_to_end_of_video(visit, app_url):
    page = visit(app_url)
    page.locator(".card", has_text=UNPLAYABLE_VIDEO).click()
    click_at_width_fraction(page.locator("#scrubber .plot-area"), 0.55)
    page.evaluate(RECORD_PLAYER_TIMES_SCRIPT)
    page.dblclick("#speed")
    wait_until(page, f"{PLAYER_TIME} > 19.8 && {ACTIVE_VIDEO}.ended")
    assert read_displayed_frame_number(page) >= 198
    time_steps = np.diff(page.evaluate("window.playerTimes"))
    assert time_steps.min() > -0.01
    assert time_steps.max() < 4
    expect(page.locator("#player-message")).to_be_hidden()


def test_player_shows_error_for_deleted_video(visit, start_server, scan_root, tmp_path):
    video_path = (scan_root / "day/ch01_20270103140000.mp4").copy(tmp_path / "a.mp4")
    vadflow.scan(video_path, tmp_path / "out", model=scan_root / "model.safetensors")
    video_path.unlink()
    page = visit(start_server(ReviewService(tmp_path / "out")))
    expect(page.locator("#player-message")).to_contain_text("a.mp4 no longer exists")


def test_deleted_watched_video_plays_saved_clip(visit, start_server, scan_root, tmp_path):
    source_directory = tmp_path / "in"
    source_directory.mkdir()
    video_path = (scan_root / "day" / UNPLAYABLE_VIDEO).copy_into(
        source_directory, preserve_metadata=True
    )
    model_path = scan_root / "model.safetensors"
    vadflow.watch(source_directory, tmp_path / "out", model=model_path, once=True)
    video_path.unlink()
    page = visit(start_server(ReviewService(tmp_path / "out")))
    wait_until(page, IS_SNAPSHOT_LOADED)
    frame_number = read_displayed_frame_number(page)
    assert frame_number == pytest.approx(10 * evaluate_expression(page, PLAYER_TIME), abs=1)


def test_search_results_replace_list_accept_verdicts_and_follow_history(visit, app_url, service):
    prompt = "<b>a red fox"
    page = visit(app_url)
    status = page.locator("#search-status")
    page.locator(".card", has_text="150000").click()
    page.keyboard.press("m")
    expect(status).to_contain_text("Moments like ch01_20270103150000.mp4")
    assert page.evaluate("location.hash").startswith("#like=ch01_20270103150000.mp4&at=")
    page.keyboard.press("/")
    page.keyboard.type(prompt)
    page.keyboard.press("Enter")
    expect(status).to_have_text(f"Results for “{prompt}”", timeout=30_000)
    assert page.evaluate("location.hash").startswith("#find=")
    events, near_misses = service.search.search_text(prompt)
    results = [*events, *near_misses]
    card_ids = page.locator(".card").evaluate_all("cards => cards.map((card) => card.dataset.id)")
    assert card_ids == [event.id for event in results]
    page.locator(".card").last.click()
    page.keyboard.press("r")
    wait_until_saved(page)
    (verdict,) = read_verdicts(service.directory / "verdicts.csv")
    assert (verdict.video, verdict.start) == (results[-1].video, results[-1].start)
    expect(page.locator(".card").last).to_have_attribute("data-status", "real")
    page.go_back()
    expect(status).to_contain_text("Moments like")
    page.click("#exit-search")
    expect(page.locator("#list h2").first).to_contain_text("Events")


@pytest.mark.skipif(IS_FIREFOX, reason="Playwright receives no download events from Firefox")
def test_export_downloads_events_marked_real(visit, app_url):
    page = visit(app_url)
    page.click("#export-all")
    expect(page.locator("#toast")).to_contain_text("is marked real")
    page.locator(".card", has_text="160000").click()
    page.keyboard.press("r")
    wait_until_saved(page)
    with page.expect_download() as download:
        page.click("#export-all")
    with zipfile.ZipFile(download.value.path()) as archive:
        (table_name,) = [name for name in archive.namelist() if name.endswith(".csv")]
        (row,) = csv.DictReader(io.StringIO(archive.read(table_name).decode()))
        assert row["source"] == "ch01_20270103160000.mp4"
        assert any(name.endswith(row["clip"]) for name in archive.namelist())
