"""The app on a synthetic watch: links, new events, dates, live updates and the cameras' health."""

import pytest
from playwright.sync_api import expect

from tests.report.browser_support import (
    ACTIVE_VIDEO,
    PHONE_CONTEXT_OPTIONS,
    evaluate_expression,
    fits_viewport_width,
    get_card_ids,
    get_selected_event_id,
    tap_or_click,
    trigger_poll,
    wait_until,
)
from tests.review.synthetic_history import SyntheticHistory
from vadflow.pipeline.locking import hold_watch_lock
from vadflow.review import feed
from vadflow.review.service import ReviewService

GATE_VIDEO = "gate/20200110-080000.mp4"


@pytest.fixture
def history(tmp_path):
    history = SyntheticHistory(tmp_path / "history")
    with history.store.begin_write():
        history.add_event("old", history.add_video("yard", "2020-01-01T08:00:00"), 60, score=0.6)
        history.add_video("gate", "2020-01-10T08:00:00")
        history.add_event("first", GATE_VIDEO, 60, score=0.9, objects="person|bicycle")
        history.add_event("second", GATE_VIDEO, 300, score=0.8, objects="car")
    return history


@pytest.fixture
def app_url(history, start_server):
    return start_server(ReviewService(history.directory))


def get_new_button(page):
    return page.locator("#statuses [data-status=new]")


def test_link_opens_event_despite_filters_dates_and_dismissal(visit, history, app_url):
    with history.store.begin_write():
        for index in range(13):
            history.add_event(f"miss{index}", GATE_VIDEO, 400 + 10 * index, 0.4 - index / 100)
    (history.directory / "verdicts.csv").write_text(
        "video,start,end,verdict\nyard/20200101-080000.mp4,60,70,false\n"
    )
    page = visit(f"{app_url}?event=old#camera=gate&from=2020-01-10", PHONE_CONTEXT_OPTIONS)
    expect(page.locator("#viewer-title")).to_contain_text("False")
    expect(page.locator("#viewer")).to_be_visible()
    assert get_selected_event_id(page) == "old"
    tap_or_click(page.locator("#close"))
    expect(page.locator("#viewer")).to_be_hidden()
    assert "old" not in get_card_ids(page)

    page.goto(f"{app_url}?event=miss12")
    expect(page.locator("#event-notice")).to_contain_text("not listed")
    assert get_selected_event_id(page) == "miss12"
    assert "miss12" not in get_card_ids(page)


def test_link_to_merged_or_unknown_event_explains_itself(visit, history, app_url):
    history.remove_event("second")
    history.add_event("first", GATE_VIDEO, 60, seconds=260)
    page = visit(f"{app_url}?event=second")
    expect(page.locator("#event-notice")).to_contain_text("second was merged into this one")
    assert get_selected_event_id(page) == "first"
    page.goto(f"{app_url}?event=<b>x")
    expect(page.locator("#link-notice")).to_contain_text("The event <b>x is not in this history")
    assert get_selected_event_id(page) is None


def test_new_events_are_shared_by_devices_and_only_seen_ones_are_marked(visit, history, app_url):
    phone = visit(f"{app_url}?event=first", PHONE_CONTEXT_OPTIONS)
    expect(phone.locator("#viewer")).to_be_visible()
    phone.reload()
    expect(phone.locator("#viewer")).to_be_visible()
    laptop = visit(f"{app_url}#status=new")
    expect(get_new_button(laptop)).to_have_text("New 3")
    laptop.click(".card[data-id=second]")
    expect(get_new_button(laptop)).to_have_text("New 2", timeout=15_000)
    assert get_card_ids(laptop) == ["first", "second", "old"]

    # Old footage arrives after the page has listed the events that the click marks.
    def add_late_event(route):
        history.add_event("late", history.add_video("yard", "2019-12-31T08:00:00"), 0)
        route.continue_()

    laptop.route("**/seen", add_late_event, times=1)
    laptop.click("#mark-seen")
    expect(laptop.locator(".card")).to_have_count(1)
    assert get_card_ids(laptop) == ["late"]
    trigger_poll(phone)
    expect(get_new_button(phone)).to_have_text("New 1")
    laptop.click("#mark-seen")
    expect(laptop.locator(".empty-state")).to_contain_text("Nothing is new")
    laptop.click("#undo-seen")
    expect(get_new_button(laptop)).to_have_text("New 1")


def test_dates_outside_default_range_are_loaded_on_request(visit, history, app_url, monkeypatch):
    monkeypatch.setattr(feed, "MAX_DEFAULT_EVENTS", 2)
    history.store.review.set_seen(["old"], True)
    page = visit(app_url)
    expect(page.locator("#default-range")).to_contain_text("Since 4 Jan")
    assert get_card_ids(page) == ["first", "second"]
    page.fill("[name=lastDate]", "2020-01-01")
    expect(page.locator(".card")).to_have_attribute("data-id", "old")
    page.fill("[name=firstDate]", "2020-01-05")
    expect(page.locator(".empty-state")).to_contain_text("From date is after")
    page.click("#clear-filters")
    page.click("#show-all-dates")
    expect(page.locator(".card")).to_have_count(3)


def test_object_filter_and_rule_event_that_passes_score_filter(visit, history, app_url):
    history.add_event("visitor", GATE_VIDEO, 500, score=1.0, objects="person", rule="visitor")
    page = visit(app_url)
    page.select_option("[name=object]", "person")
    assert get_card_ids(page) == ["visitor", "first"]
    page.goto(f"{app_url}#least=5")
    expect(page.locator(".card")).to_have_attribute("data-id", "visitor")


def test_updates_keep_scroll_position_focus_and_typed_text(visit, history, app_url):
    with history.store.begin_write():
        for index in range(40):
            history.add_event(f"filler{index}", GATE_VIDEO, 100 + 10 * index, 0.7 - index / 1000)
    page = visit(app_url)
    card = page.locator(".card[data-id=filler25]")
    card.evaluate("(card) => card.scrollIntoView({ block: 'center' })")
    card.focus()
    top = card.bounding_box()["y"]
    column_count = page.evaluate(
        "getComputedStyle(document.querySelector('.cards')).gridTemplateColumns.split(' ').length"
    )
    with history.store.begin_write():
        video = history.add_video("gate", "2020-01-10T08:10:00")
        for index in range(column_count):
            history.add_event(f"top{index}", video, 20 * index, score=0.99)
    trigger_poll(page)
    expect(page.locator(".card").first).to_have_attribute("data-id", "top0")
    expect(card).to_be_focused()
    assert card.bounding_box()["y"] == pytest.approx(top, abs=1)

    page.fill("#verdict-note", "half a sen")
    history.remove_event("top0")
    # A late file becomes the first of the part that has all other events.
    history.add_video("gate", "2020-01-10T07:50:00")
    trigger_poll(page)
    expect(page.locator(".card")).to_have_count(42 + column_count)
    page.keyboard.type("tence")
    expect(page.locator("#verdict-note")).to_have_value("half a sentence")


def test_update_does_not_reload_or_pause_playing_video(visit, start_server, output_directory):
    service = ReviewService(output_directory)
    page = visit(start_server(service))
    page.click(".card")
    wait_until(page, f"!{ACTIVE_VIDEO}.paused && {ACTIVE_VIDEO}.readyState > 2")
    page.evaluate(f"""() => {{
      window.interruptions = [];
      {ACTIVE_VIDEO}.playbackRate = 0.1;
      for (const type of ["pause", "emptied", "seeking"])
        {ACTIVE_VIDEO}.addEventListener(type, () => window.interruptions.push(type));
    }}""")
    service.set_events_seen(get_card_ids(page), True)
    trigger_poll(page)
    expect(get_new_button(page)).to_have_text("New 0")
    assert evaluate_expression(page, "window.interruptions") == []


def test_growth_far_from_playhead_loads_no_files_and_keeps_cards(visit, history, app_url):
    history.add_video("gate", "2020-01-10T08:10:00")
    page = visit(app_url)
    expect(page.locator("#secondary-time")).to_contain_text("in the video")
    card = page.locator(".card").first.element_handle()
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    history.add_video("gate", "2020-01-10T08:20:00")
    trigger_poll(page)
    expect(page.locator("#summary")).to_contain_text("in 4 videos", timeout=15_000)
    assert card.evaluate("(card) => card.isConnected")
    assert not [url for url in urls if "/files?" in url]


def test_watch_without_video_shows_health_and_then_first_event(visit, start_server, tmp_path):
    history = SyntheticHistory(tmp_path / "empty")
    with hold_watch_lock(history.directory):
        page = visit(start_server(ReviewService(history.directory)), PHONE_CONTEXT_OPTIONS)
        expect(page.locator("#list")).to_contain_text("no videos yet")
        tap_or_click(page.locator("nav >> text=Cameras"))
        expect(page.locator("#health-panels")).to_contain_text("Running")
        history.add_event("first", history.add_video("gate", "2020-01-10T08:00:00"), 60)
        tap_or_click(page.locator("nav >> text=By rank"))
        trigger_poll(page)
        expect(page.locator(".card")).to_have_count(1)
        expect(page.locator("#health-banner.stopped")).to_be_hidden()
    trigger_poll(page)
    expect(page.locator("#health-banner")).to_contain_text("The watch has stopped")
    assert fits_viewport_width(page)
    tap_or_click(page.locator("#show-health"))
    expect(page.locator(".tile", has_text="gate")).to_contain_text("10 Jan 08:10:00")
