"""The login in a browser at phone size."""

import pytest

from tests.report.browser_support import (
    PHONE_CONTEXT_OPTIONS,
    evaluate_expression,
    fits_viewport_width,
)
from tests.server.login_support import get_password_path, read_password, run_review_server

SEND_POST_REQUEST = """(await (await import('server/api.js')).sendRequest('logout', {})).status"""


@pytest.fixture
def app_url(output_directory):
    """The URL of a server whose public URL has a path prefix."""
    options = {"port": 0, "public_url": "http://127.0.0.1/cameras"}
    with run_review_server(output_directory, **options) as (_, port):
        yield f"http://127.0.0.1:{port}/cameras/"


def submit_password(page, password):
    page.fill("#password", password)
    page.click("button[type=submit]")


def test_link_survives_login_and_ended_session_returns_to_it(visit, app_url, output_directory):
    page = visit(app_url, PHONE_CONTEXT_OPTIONS)
    page.goto(f"{app_url}?source=link#view=timeline")
    assert fits_viewport_width(page)
    submit_password(page, "incorrect")
    page.get_by_text("The password is incorrect.").wait_for()
    submit_password(page, read_password(output_directory))
    timeline_tab = page.locator("[data-view=timeline][aria-current=true]")
    timeline_tab.wait_for()
    assert page.url.startswith(f"{app_url}?source=link#")

    get_password_path(output_directory).write_text("a new password")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    page.get_by_text("Your session has ended.").wait_for()
    submit_password(page, "a new password")
    timeline_tab.wait_for()

    page.goto(f'data:text/html,<a href="{app_url}">A link on another site</a>')
    page.click("a")
    page.click("#logout")
    page.get_by_text("You have logged out.").wait_for()


def test_open_page_can_post_after_a_login_in_another_tab(visit, app_url, output_directory):
    page = visit(app_url, PHONE_CONTEXT_OPTIONS)
    submit_password(page, read_password(output_directory))
    page.wait_for_selector(".card")
    page.evaluate("Object.defineProperty(document, 'hidden', { value: true })")  # Stops polling.
    page.context.clear_cookies()
    other_page = page.context.new_page()
    other_page.goto(app_url)
    submit_password(other_page, read_password(output_directory))
    other_page.wait_for_selector("#logout")
    assert evaluate_expression(page, SEND_POST_REQUEST) == 204
