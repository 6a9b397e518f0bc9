"""Which events a drawn mask hides, in the app and in the output files."""

import csv
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

import vadflow
from vadflow.review.service import ReviewService

WHOLE_FRAME = [[[0, 0], [1, 0], [1, 1], [0, 1]]]


@pytest.fixture
def service(output_directory):
    """A service whose three hourly events have the same box."""
    with closing(sqlite3.connect(output_directory / "history.sqlite")) as connection, connection:
        connection.execute(
            "UPDATE candidates SET event = json_set(event, '$.box', json('[8, 8, 24, 24]')) "
            "WHERE event ->> 'time' != ''"
        )
    return ReviewService(output_directory)


def list_hourly_events(service):
    return [event for event in service.get_review().events if event.time]


def test_event_marked_real_stays_under_later_mask_and_is_exported(service, tmp_path):
    real_event, *_ = events = list_hourly_events(service)
    assert len(events) == 3
    service.verdicts.add_verdict(real_event.video, real_event.start, real_event.end, True)
    service.areas.set_masks(real_event.camera, WHOLE_FRAME)
    assert [event.id for event in list_hourly_events(service)] == [real_event.id]
    table_path = vadflow.export(service.directory, tmp_path / "export") / "clips.csv"
    (row,) = csv.DictReader(table_path.read_text().splitlines())
    assert row["id"] == real_event.id
    assert table_path.with_name(row["clip"]).is_file()


def test_mask_editor_lists_events_that_it_would_hide(visit, start_server, service):
    real_event, *other_events = list_hourly_events(service)
    service.verdicts.add_verdict(real_event.video, real_event.start, real_event.end, True)
    page = visit(start_server(service))
    page.locator(".card", has_text=real_event.video).first.click()
    page.click("#edit-masks")
    expect(page.locator("#area-dialog")).to_contain_text("hides no event")
    bounds = page.locator("#area-surface").bounding_box()
    page.mouse.move(bounds["x"] + 2, bounds["y"] + 2)
    page.mouse.down()
    page.mouse.move(bounds["x"] + 0.6 * bounds["width"], bounds["y"] + 0.6 * bounds["height"])
    page.mouse.up()
    expect(page.locator("#area-dialog")).to_contain_text("hides 2 events")
    for event in other_events:
        expect(page.locator("#mask-preview")).to_contain_text(event.video)
    expect(page.locator("#mask-boxes .box")).to_have_count(2)
    assert len(list_hourly_events(service)) == 3
    page.click("#save-areas")
    for event in other_events:
        expect(page.locator(f".card[data-id={event.id}]")).to_have_count(0)
    expect(page.locator(f".card[data-id={real_event.id}]")).to_have_count(1)


def test_scan_and_app_agree_on_events_whose_box_covers_a_mask(scan_root, tmp_path, monkeypatch):
    """The scan hides the mask from the encoder, so what it still finds lies outside the mask."""
    monkeypatch.setattr("vadflow.cameras.masks.MIN_MASKED_FRACTION", 0)
    video_path = scan_root / "day/ch01_20270103140000.mp4"
    (tmp_path / "cameras.yaml").write_text("gate: {files: '*'}")
    options = {"model": scan_root / "model.safetensors", "cameras": tmp_path / "cameras.yaml"}
    event, *_ = vadflow.scan(video_path, tmp_path, **options).events
    ReviewService(tmp_path).areas.set_masks(event.camera, [[[0, 0], [0.2, 0], [0.2, 0.2]]])
    assert not list_hourly_events(ReviewService(tmp_path))
    vadflow.scan(video_path, tmp_path, **options)
    rows = list(csv.DictReader((tmp_path / "events.csv").read_text().splitlines()))
    assert rows[0]["left"]
    assert [row["id"] for row in rows] == [
        event.id for event in ReviewService(tmp_path).get_review().events
    ]
