"""The app's player on short files, and when its files or its connection change."""

import numpy as np
import pytest
from playwright.sync_api import expect

import vadflow
from tests.report.browser_support import (
    ACTIVE_VIDEO,
    IS_SNAPSHOT_LOADED,
    PHONE_CONTEXT_OPTIONS,
    PLAYER_TIME,
    evaluate_expression,
    read_displayed_frame_number,
    tap_or_click,
    wait_until,
)
from tests.review.recording_support import FPS, generate_frames, get_filename
from tests.support import write_video
from vadflow.pipeline import poller
from vadflow.review.service import ReviewService

RED = 255, 0, 0
PLAYER = "(await import('report/player.js')).player"
# It lists the active sources, and counts the animation frames in which no video shows a frame.
MONITOR_PLAYBACK_SCRIPT = """() => {
  const videos = [...document.querySelectorAll("video")];
  window.playback = { blankCount: 0, sources: [] };
  const isVisible = (video) =>
    video.readyState > 1 && video.checkVisibility({ visibilityProperty: true });
  const checkFrame = () => {
    const active = document.querySelector("video.active");
    playback.blankCount += !videos.some(isVisible);
    if (playback.sources.at(-1) !== active.src) playback.sources.push(active.src);
    requestAnimationFrame(checkFrame);
  };
  checkFrame();
}"""
# Safari in Low Power Mode: an element plays only if `play` was once called on it during a gesture.
REQUIRE_GESTURE_SCRIPT = """() => {
  const play = HTMLMediaElement.prototype.play;
  HTMLMediaElement.prototype.play = function () {
    this.isAuthorized ||= window.event?.target.closest?.("#play-pause");
    if (this.isAuthorized) return play.call(this);
    return Promise.reject(new DOMException("", "NotAllowedError"));
  };
}"""


@pytest.fixture(scope="module")
def segments_root(recording_root, tmp_path_factory):
    """A watch of six files of 2 s in in/, with an event from 3 s to 8 s, and its output in out/."""
    root = tmp_path_factory.mktemp("segments")
    frames = list(generate_frames({range(30, 80): RED}))
    for start in range(0, 12, 2):
        path = root / f"in/ch01_202701031400{start:02}.mp4"
        write_video(path, frames[FPS * start : FPS * (start + 2)], FPS)
    run_watch(root, recording_root)
    return root


def run_watch(root, recording_root):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(poller, "SETTLE_SECONDS", 0)
        model_path = recording_root / "model.safetensors"
        vadflow.watch(root / "in", root / "out", model=model_path, once=True)


def play_until(page, seconds):
    page.dblclick("#speed")
    tap_or_click(page.locator("#play-pause"))
    wait_until(page, f"{PLAYER_TIME} > {seconds}")


def test_short_files_play_without_blank_frame_while_the_page_reloads_its_data(
    visit, start_server, segments_root
):
    page = visit(start_server(ReviewService(segments_root / "out")))
    assert read_displayed_frame_number(page) == 20
    wait_until(page, "[...document.querySelectorAll('video')].every((item) => item.readyState > 1)")
    page.evaluate(MONITOR_PLAYBACK_SCRIPT)
    # The reload drops the list of files, and the request for it never returns.
    page.route("**/files?*", lambda route: None)
    evaluate_expression(page, "await (await import('server/sync.js')).refreshReview()")
    play_until(page, 11.8)
    playback = page.evaluate("playback")
    assert len(playback["sources"]) == 5
    assert all("/original?" in url for url in playback["sources"])
    assert playback["blankCount"] == 0


def test_phone_that_requires_a_tap_plays_through_files_after_one(
    visit, start_server, segments_root
):
    page = visit(start_server(ReviewService(segments_root / "out")), PHONE_CONTEXT_OPTIONS)
    page.evaluate(REQUIRE_GESTURE_SCRIPT)
    tap_or_click(page.locator(".card").first)
    assert read_displayed_frame_number(page) == 20
    expect(page.locator("#play-pause")).to_have_attribute("aria-label", "Play")
    assert page.locator("video[playsinline][muted]").count() == 2
    play_until(page, 6.1)


def test_playback_continues_in_saved_clip_when_segments_are_deleted(
    visit, start_server, segments_root, tmp_path
):
    page = visit(start_server(ReviewService(segments_root / "out")))
    assert read_displayed_frame_number(page) == 20
    (segments_root / "in").rename(tmp_path / "in")
    try:
        play_until(page, 7)
        evaluate_expression(page, f"{PLAYER}.pause(), {PLAYER}.seek(6.55)")
        assert "/clip?" in evaluate_expression(page, f"{ACTIVE_VIDEO}.src")
        assert read_displayed_frame_number(page) == pytest.approx(65, abs=1)
        expect(page.locator("#player-message")).to_be_hidden()
    finally:
        (tmp_path / "in").rename(segments_root / "in")


@pytest.mark.parametrize("presses_play", [False, True])
def test_playback_resumes_after_loss_of_connection(
    visit, start_server, recording_root, presses_play
):
    page = visit(start_server(ReviewService(recording_root / "mp4_out")))
    assert read_displayed_frame_number(page) == 95
    page.route("**/*", lambda route: route.abort())
    if not presses_play:
        page.click("#play-pause")
    evaluate_expression(page, f"{PLAYER}.seek(21)")
    expect(page.locator("#player-message")).to_contain_text("does not respond")
    page.unroute("**/*")
    if presses_play:
        page.click("#play-pause")
    wait_until(page, f"{PLAYER_TIME} > 21.2")
    assert "/original?" in evaluate_expression(page, f"{ACTIVE_VIDEO}.src")
    assert read_displayed_frame_number(page) > 210
    expect(page.locator("#player-message")).to_be_hidden()


def test_failure_that_ends_before_it_is_reported_is_retried(visit, start_server, recording_root):
    page = visit(start_server(ReviewService(recording_root / "mp4_out")))
    assert read_displayed_frame_number(page) == 95
    page.route(f"**/*{get_filename(4)}*", lambda route: route.abort(), times=2)
    page.route("**/snapshot?*", lambda route: route.abort(), times=1)
    page.reload()
    wait_until(page, IS_SNAPSHOT_LOADED)
    assert read_displayed_frame_number(page) == 95
    evaluate_expression(page, f"{PLAYER}.seek(21.05)")
    assert read_displayed_frame_number(page) == 210
    expect(page.locator("#player-message")).to_be_hidden()


def test_open_tab_plays_new_footage_of_a_reused_file_name(
    visit, start_server, recording_root, tmp_path
):
    frames = list(generate_frames({}))
    video_path = write_video(tmp_path / "in/latest.mp4", frames[:40], FPS)
    run_watch(tmp_path, recording_root)
    page = visit(start_server(ReviewService(tmp_path / "out")))
    open_video = (
        "(await import('report/viewer.js')).openVideoAt("
        "(await import('report/model.js')).model.videos.get('latest.mp4'), 1.05), "
        f"{PLAYER}.pause()"
    )
    expect(page.locator("#summary")).to_contain_text("1 video")
    evaluate_expression(page, open_video)
    assert read_displayed_frame_number(page) == 10
    old_url = evaluate_expression(page, f"{ACTIVE_VIDEO}.src")

    write_video(video_path, frames[200:240], FPS)
    run_watch(tmp_path, recording_root)
    evaluate_expression(page, "await (await import('server/sync.js')).refreshReview()")
    wait_until(page, f"{ACTIVE_VIDEO}.src !== '{old_url}'")
    assert read_displayed_frame_number(page) == 210
    evaluate_expression(page, open_video)
    assert read_displayed_frame_number(page) == 210
    assert page.request.get(old_url).status == 404


def test_directly_played_file_that_is_deleted_while_open_is_reported(
    visit, start_server, recording_root, tmp_path
):
    noise = np.random.default_rng(0).integers(0, 256, (200, 64, 128, 3), np.uint8)
    video_path = write_video(tmp_path / "a.mp4", noise, FPS, preset="ultrafast", g="10", crf="10")
    vadflow.scan(video_path, tmp_path / "out", model=recording_root / "model.safetensors")
    page = visit(start_server(ReviewService(tmp_path / "out")))
    expect(page.locator(".card.selected")).to_be_visible()
    data, held_routes = video_path.read_bytes(), []

    def serve_without_middle(route):
        """Answer with short ranges, and hold the file's middle, as if the file were long."""
        start = int(route.request.headers["range"].removeprefix("bytes=").partition("-")[0])
        if 0.3 < start / len(data) < 0.9:
            held_routes.append(route)
            return
        body = data[start : start + 65_536]
        content_range = f"bytes {start}-{start + len(body) - 1}/{len(data)}"
        headers = {"Content-Range": content_range, "Accept-Ranges": "bytes"}
        route.fulfill(status=206, headers=headers, body=body, content_type="video/mp4")

    page.route("**/original?*", serve_without_middle)
    page.reload()
    wait_until(page, f"{ACTIVE_VIDEO}.readyState > 1")
    assert "/original?" in evaluate_expression(page, f"{ACTIVE_VIDEO}.src")
    video_path.unlink()
    page.route("**/original?*", lambda route: route.continue_())
    for route in held_routes:
        route.continue_()
    evaluate_expression(page, f"{PLAYER}.seek(12)")
    expect(page.locator("#player-message")).to_contain_text("a.mp4 no longer exists")
    expect(page.locator("#player-surface")).not_to_contain_class("buffering")
