"""The verdict form in a browser, on a synthetic recording of five files with one event."""

import csv
import io
import shutil
import zipfile

import pytest
from playwright.sync_api import expect

import vadflow
from tests.report.browser_support import (
    LAPTOP_CONTEXT_OPTIONS,
    PHONE_CONTEXT_OPTIONS,
    disable_playback,
    evaluate_expression,
    fits_viewport_width,
    tap_or_click,
    wait_until,
)
from tests.review.recording_support import get_filename
from tests.server.login_support import read_password, run_review_server
from vadflow.feedback.loading import load_feedback
from vadflow.feedback.verdicts import read_valid_verdicts
from vadflow.methods.interface import Training
from vadflow.methods.search.options import Options as SearchOptions
from vadflow.pipeline import poller
from vadflow.review.service import ReviewService
from vadflow.store.event_store import EventStore
from vadflow.training.fit import train_model

HEADER = "video,start,end,verdict,label,note\n"
SELECTION = "(await import('report/selection.js')).selection"
EVENT_FILENAME = get_filename(2)  # The event is from 0.5 s to 7 s of it.


class App:
    """A page of the app, and the files behind it."""

    def __init__(self, page, service):
        self.page, self.service = page, service
        self.verdicts_path = service.directory / "verdicts.csv"
        self.label, self.note = page.locator("#verdict-label"), page.locator("#verdict-note")

    def read_verdicts(self):
        return read_valid_verdicts(self.verdicts_path)[0]

    def read_fields(self):
        return [(item.is_true_positive, item.label, item.note) for item in self.read_verdicts()]

    def replace_text(self, old_text, new_text):
        text = self.verdicts_path.read_text()
        assert old_text in text
        self.verdicts_path.write_text(text.replace(old_text, new_text))

    def wait_until_idle(self):
        expect(self.page.locator("#verdict-form")).to_have_attribute("aria-busy", "false")

    def click(self, selector):
        tap_or_click(self.page.locator(selector))
        self.wait_until_idle()

    def save_text(self, field, text):
        field.fill(text)
        self.page.keyboard.press("Escape")
        self.expect_drafts_saved()

    def expect_drafts_saved(self):
        expect(self.page.locator("#draft-status")).to_be_hidden(timeout=15_000)

    def open_card(self, selector=".card"):
        tap_or_click(self.page.locator(selector).first)

    def get_selected_id(self):
        return evaluate_expression(self.page, f"{SELECTION}.event.id")

    def seek(self, seconds):
        evaluate_expression(self.page, f"(await import('report/player.js')).player.seek({seconds})")

    def trigger_poll(self):
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def export_rows(self):
        with self.page.expect_download() as download_info:
            self.page.locator("#export-all").dispatch_event("click")
        with zipfile.ZipFile(download_info.value.path()) as archive:
            return list(csv.DictReader(io.StringIO(archive.read("clips.csv").decode())))


@pytest.fixture
def open_app(visit, start_server, recording_root, tmp_path):
    """Yield a function that serves a copy of a scan with `verdicts_text`, and opens its page."""
    services = []

    def open_page(verdicts_text="", context_options=LAPTOP_CONTEXT_OPTIONS, source=None):
        directory = shutil.copytree(source or recording_root / "mp4_out", tmp_path / "out")
        if verdicts_text:
            (directory / "verdicts.csv").write_text(verdicts_text)
        services.append(ReviewService(directory))
        app = App(visit(start_server(services[-1]), context_options), services[-1])
        disable_playback(app.page)
        app.open_card()
        return app

    yield open_page
    for service in services:
        service.evidence_preserver.wait_until_idle()


@pytest.mark.parametrize("device", ["keyboard", "touch"])
def test_interval_across_files_is_marked_annotated_exported_and_undone(open_app, device):
    is_touch = device == "touch"
    app = open_app(context_options=PHONE_CONTEXT_OPTIONS if is_touch else LAPTOP_CONTEXT_OPTIONS)
    page = app.page

    def trigger_action(selector, key):
        if is_touch:
            tap_or_click(page.locator(selector))
        else:
            page.keyboard.press(key)
        app.wait_until_idle()

    evaluate_expression(
        page, f"(await import('report/viewer.js')).openVideoAt({SELECTION}.video, 2.2)"
    )
    expect(page.locator("#mark-real")).to_be_enabled()
    trigger_action("#mark-start", "i")
    expect(page.locator("#incident-status")).to_contain_text("14:00:02")
    app.label.fill("prowler")
    page.keyboard.press("Enter")
    app.seek(7.3)
    trigger_action("#mark-end", "o")
    (verdict,) = app.read_verdicts()
    assert (verdict.video, verdict.start, verdict.end) == (get_filename(0), 2.2, 7.3)
    expect(page.locator(".card.selected[data-status=real]")).to_contain_text("prowler")
    assert fits_viewport_width(page)

    app.save_text(app.note, "two\nlines")
    (row,) = app.export_rows()
    assert [row[name] for name in ("start", "end", "label", "note")] == [
        "2.2",
        "7.3",
        "prowler",
        "two\nlines",
    ]
    assert row["clip"]

    trigger_action("#undo", "u")
    assert app.read_fields() == [(True, "prowler", "")]
    trigger_action("#undo", "u")
    assert app.read_fields() == []
    expect(page.locator(".card", has_text="14:00:02 · 5.1 s")).to_have_count(0)
    expect(app.label).to_have_value("prowler")
    expect(page.locator("#incident-status")).to_contain_text("14:00:02")


def test_false_search_result_rejects_only_that_result(open_app):
    app = open_app()
    page, event_id = app.page, app.get_selected_id()
    app.note.fill("mine")
    app.click("#mark-real")
    page.fill("#search-prompt", "people fighting")
    page.keyboard.press("Enter")
    expect(page.locator("#search-status")).to_contain_text("Results for", timeout=30_000)
    app.open_card()
    result_id = app.get_selected_id()
    expect(app.note).to_have_value("")
    app.click("#mark-false")
    assert [(item.is_true_positive, item.scope) for item in app.read_verdicts()] == [
        (True, ""),
        (False, "search: people fighting"),
    ]
    page.reload()
    expect(page.locator(f".card[data-id={result_id}]")).to_have_attribute("data-status", "false")
    page.click("#exit-search")
    expect(page.locator(f".card[data-id={event_id}]")).to_have_attribute("data-status", "real")
    expect(page.locator(".card[data-status=false]")).to_have_count(0)


def test_verdict_has_the_same_prompt_whether_a_scan_or_the_app_reads_it_first(
    open_app, recording_root, recipe, tmp_path
):
    prompts, model_path = ["fire", "smoke"], tmp_path / "search.safetensors"
    options = SearchOptions(find=prompts, objects=False)
    train_model("search", options, Training([], ["normal"], recipe), 1).save(model_path)
    scanned_directory = tmp_path / "scanned"
    vadflow.scan(recording_root / "mp4", scanned_directory, model=model_path)
    store = EventStore(scanned_directory)
    event = store.events.get_events_and_top_near_misses()[0].event
    text = f"{HEADER}{event.video},{event.start},{event.end},false,,\n"
    app = open_app(text, source=scanned_directory)
    expect(app.page.locator(".card[data-status=false]")).to_have_count(1)
    (scanned_directory / "verdicts.csv").write_text(text)
    vadflow.scan(recording_root / "mp4", scanned_directory, model=model_path)
    for feedback in app.service.get_review().feedback, load_feedback(store):
        (example,) = feedback.examples
        assert list(filter(example.applies_to_query, prompts)) == [event.label]


def test_concurrent_note_survives_label_save_undo_and_conflict(open_app):
    app = open_app(f"{HEADER}{EVENT_FILENAME},0.5,7,real,,first\n")
    page = app.page
    # Without polls, only the server's version check can detect the changes.
    page.route("**/review?*", lambda route: route.abort())
    app.replace_text("first", "second")
    app.save_text(app.label, "van")
    assert app.read_fields() == [(True, "van", "second")]
    app.replace_text("second", "third")
    app.click("#undo")
    assert app.read_fields() == [(True, "", "third")]

    app.note.fill("mine")
    page.keyboard.press("Escape")
    expect(page.locator("#conflict-text")).to_have_text("third")
    expect(app.note).to_have_value("mine")
    assert app.read_fields() == [(True, "", "third")]
    page.click("#keep-both")
    app.expect_drafts_saved()
    assert app.read_fields() == [(True, "", "third\nmine")]

    app.replace_text("mine", "fourth")
    for selector, message in ("#undo", "Not undone"), ("#clear-verdict", "Not cleared"):
        app.click(selector)
        expect(page.locator("#toast")).to_contain_text(f"{message}. The note changed")
        assert app.read_fields() == [(True, "", "third\nfourth")]


def test_draft_survives_swipe_reload_export_and_lost_connection(open_app, scan_root):
    app = open_app(source=scan_root / "out")
    page, event_id = app.page, app.get_selected_id()
    card_selector = f".card[data-id={event_id}]"
    app.note.fill("a draft")
    box = page.locator("#player-surface").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 50, box["y"] + 50)
    page.mouse.up()
    expect(app.note).to_have_value("")
    page.click("#previous")
    expect(app.note).to_have_value("a draft")
    page.reload()
    app.open_card(card_selector)
    expect(app.note).to_have_value("a draft")
    app.click("#mark-real")

    app.open_card(card_selector)
    app.note.fill("typed before the export")
    assert [row["note"] for row in app.export_rows()] == ["typed before the export"]

    page.route("**/verdicts/add", lambda route: route.abort())
    app.note.fill("typed offline")
    page.click("#next")
    expect(page.locator("#toast")).to_contain_text("Not saved")
    page.reload()
    expect(page.locator(card_selector)).to_contain_text("typed before the export")
    page.unroute("**/verdicts/add")
    page.evaluate("dispatchEvent(new Event('online'))")
    expect(page.locator(card_selector)).to_contain_text("typed offline", timeout=15_000)
    assert app.read_fields() == [(True, "", "typed offline")]


def test_draft_survives_an_expired_login(visit, output_directory):
    def log_in():
        page.fill("#password", read_password(output_directory))
        page.click("button[type=submit]")

    with run_review_server(output_directory, port=0, public_url="http://127.0.0.1/") as (_, port):
        page = visit(f"http://127.0.0.1:{port}/")
        log_in()
        page.locator(".card.selected").wait_for()
        page.fill("#verdict-note", "typed late")
        page.context.clear_cookies()
        page.keyboard.press("Escape")
        page.keyboard.press("r")
        log_in()
        expect(page.locator("#verdict-note")).to_have_value("typed late")


def test_edit_changes_only_its_cell_of_a_hand_written_row(open_app):
    text = f'Note;Who;Video;Start;End;Verdict;Label\n"one\ntwo";Ann;{EVENT_FILENAME};0,5;7;yes;\n'
    app = open_app(text)
    expect(app.note).to_have_value("one\ntwo")
    app.save_text(app.label, "van")
    text = text.replace("yes;", "yes;van")
    assert app.verdicts_path.read_text() == text
    app.save_text(app.note, "")
    assert app.verdicts_path.read_text() == text.replace('"one\ntwo"', "")


def test_double_click_and_key_repeat_give_one_verdict_without_a_reload(open_app, scan_root):
    app = open_app(source=scan_root / "out")
    page, seen_ids = app.page, {app.get_selected_id()}
    page.route("**/review?*", lambda route: None)  # The reload never finishes.
    page.dblclick("#mark-false", delay=120)
    app.wait_until_idle()
    assert len(app.read_verdicts()) == 1
    seen_ids.add(app.get_selected_id())

    page.keyboard.press("f")
    page.keyboard.down("f")
    app.wait_until_idle()
    page.keyboard.down("f")  # The key is still down, so this is a repeat.
    app.wait_until_idle()
    assert len(app.read_verdicts()) == 2
    assert len(seen_ids | {app.get_selected_id()}) == 3


def test_wide_hand_written_span_is_one_incident(open_app):
    app = open_app(f"{HEADER}{get_filename(0)},2,23,real,theft,\n")
    expect(app.page.locator("#incident-status")).to_contain_text("covers 21 s")
    (row,) = app.export_rows()
    assert (row["source"], row["start"], row["end"]) == (get_filename(0), "2.0", "23.0")
    assert row["id"] == app.get_selected_id()
    app.click("#mark-false")
    assert app.verdicts_path.read_text() == f"{HEADER}{get_filename(0)},2,23,false,theft,\n"


def test_hand_written_rows_are_listed_or_reported_while_the_app_is_open(
    open_app, tmp_path, monkeypatch
):
    app = open_app()
    monkeypatch.setenv("VADFLOW_CACHE", str(tmp_path / "empty_cache"))
    invalid_row = "gate.mp4,1,2,real,van,red, then blue\n"
    app.verdicts_path.write_text(
        f"{HEADER}{invalid_row}{get_filename(0)},14:00:02,14:00:04,real,cat,\n"
    )
    app.trigger_poll()
    expect(app.page.locator("#error-banner")).to_contain_text("verdicts.csv, row 2")
    expect(app.page.locator(".card", has_text="cat")).to_contain_text("14:00:02 · 2 s")
    app.click("#mark-false")
    assert app.read_fields() == [(True, "cat", ""), (False, "", "")]
    app.replace_text(invalid_row, "gate.mp4,1,2,real\n")
    app.trigger_poll()
    wait_until(app.page, "document.getElementById('error-banner').innerText.includes('gate.mp4')")


def test_hand_written_event_that_a_watch_stores_is_listed_without_the_cache(
    open_app, recording_root, tmp_path, monkeypatch
):
    monkeypatch.setattr(poller, "SETTLE_SECONDS", 0)
    options = {"once": True, "model": recording_root / "model.safetensors"}
    app = open_app()
    app.page.route("**/review?*", lambda route: route.abort())  # The watch must read the row first.
    app.verdicts_path.write_text(f"{HEADER}{get_filename(0)},1,3,real,cat,\n")
    vadflow.watch(recording_root / "mp4", app.service.directory, **options)
    monkeypatch.setenv("VADFLOW_CACHE", str(tmp_path / "empty_cache"))
    app.page.unroute("**/review?*")
    app.trigger_poll()
    expect(app.page.locator(".card[data-status=real]")).to_contain_text("cat")
