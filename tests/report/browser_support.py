"""Browser fixtures and helpers for the tests of the report and of the review app.

The browser is Chromium or, with BROWSER_UNDER_TEST=firefox, a stock Firefox over WebDriver BiDi.
Firefox ESR 153 works with Playwright 1.60. Playwright 1.66 sends it a command that it lacks.
"""

import os
import shutil
import time
from urllib.parse import urljoin

import pytest
from playwright.sync_api import sync_playwright

XSS_PAYLOAD = "<script>document.title='x'</script><img src=x onerror=\"document.title='x'\">"
IS_FIREFOX = os.environ.get("BROWSER_UNDER_TEST") == "firefox"
TIMEOUT_SECONDS = 15
POLL_INTERVAL_MILLISECONDS = 30
PAINT_DELAY_MILLISECONDS = 60  # A frame is painted slightly after its seek has ended.
LAPTOP_CONTEXT_OPTIONS = {"viewport": {"width": 1440, "height": 800}}
PHONE_CONTEXT_OPTIONS = {"viewport": {"width": 390, "height": 844}}
if not IS_FIREFOX:
    PHONE_CONTEXT_OPTIONS |= {"has_touch": True, "is_mobile": True}

# JavaScript expressions for `evaluate_expression` and `wait_until`.
ACTIVE_VIDEO = "document.querySelector('video.active')"
PLAYER_TIME = "(await import('report/player.js')).player.time"
IS_SNAPSHOT_LOADED = "document.querySelector('img.snapshot')?.naturalWidth > 0"

DECODE_FRAME_NUMBER_SCRIPT = """(video) => {
  const context = new OffscreenCanvas(8, 1).getContext("2d");
  context.imageSmoothingEnabled = false;
  context.drawImage(video, 0, 0, 8, 1);
  const { data } = context.getImageData(0, 0, 8, 1);
  return [...Array(8).keys()].reduce((sum, bit) => sum + ((data[4 * bit] > 127) << bit), 0);
}"""


@pytest.fixture(scope="module")
def browser():
    names = ("firefox-esr", "firefox") if IS_FIREFOX else ("chromium", "chromium-browser")
    executable_path = shutil.which(names[0]) or shutil.which(names[1])
    if not executable_path:
        pytest.skip(f"{names[0]} is not installed")
    # The flag and the preference only let a test read the pixels of a file:// video.
    with sync_playwright() as playwright:
        if IS_FIREFOX:
            yield playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=executable_path,
                firefox_user_prefs={"security.fileuri.strict_origin_policy": False},
            )
        else:
            yield playwright.chromium.launch(
                executable_path=executable_path, args=["--allow-file-access-from-files"]
            )


@pytest.fixture
def visit(browser):
    """Yield a function that opens a URL in a new context, and returns the page.

    The test fails if a script throws, or if the page sends a request to another origin.
    """
    contexts = []
    errors = []

    def open_page(url, context_options=LAPTOP_CONTEXT_OPTIONS):
        base_url = "file:" if url.startswith("file:") else urljoin(url, ".")
        allowed_prefixes = (base_url, "data:", "blob:")

        def check_request(request):
            if not request.url.startswith(allowed_prefixes):
                errors.append(request.url)

        context = browser.new_context(**context_options)
        contexts.append(context)
        page = context.new_page()
        page.set_default_timeout(1000 * TIMEOUT_SECONDS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", check_request)
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


def evaluate_expression(page, expression):
    """Return the value of a JavaScript expression, which may use `await`."""
    return page.evaluate(f"async () => ({expression})")


def wait_until(page, condition):
    """Poll a JavaScript expression. The app's CSP blocks Playwright's `wait_for_function`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not evaluate_expression(page, condition):
        assert time.monotonic() < deadline, f"Timed out waiting for {condition}"
        page.wait_for_timeout(POLL_INTERVAL_MILLISECONDS)


def trigger_poll(page):
    """Make the app poll the server now, as it does when its tab becomes visible."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def get_card_ids(page):
    return page.locator(".card").evaluate_all("cards => cards.map((card) => card.dataset.id)")


def get_selected_event_id(page):
    return evaluate_expression(page, "(await import('report/selection.js')).selection.event?.id")


def disable_playback(page):
    """Make `play()` a no-op, so that the player stays on the frame that it seeks to."""
    page.evaluate("() => { HTMLMediaElement.prototype.play = async () => {}; }")


def read_displayed_frame_number(page):
    """Return the number in the player's frame, as `generate_numbered_frames` encodes it."""
    wait_until(page, f"{ACTIVE_VIDEO}.readyState > 1 && !{ACTIVE_VIDEO}.seeking")
    page.wait_for_timeout(PAINT_DELAY_MILLISECONDS)
    return page.evaluate(f"() => ({DECODE_FRAME_NUMBER_SCRIPT})({ACTIVE_VIDEO})")


def tap_or_click(locator):
    """Tap in a touch context, and otherwise click."""
    if locator.page.viewport_size == PHONE_CONTEXT_OPTIONS["viewport"] and not IS_FIREFOX:
        locator.tap()
    else:
        locator.click()


def click_at_width_fraction(locator, fraction):
    box = locator.bounding_box()
    locator.click(position={"x": box["width"] * fraction, "y": box["height"] / 2})


def fits_viewport_width(page):
    """Return whether the page has no horizontal overflow."""
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
