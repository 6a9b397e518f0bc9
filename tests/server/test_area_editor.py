"""Drawing masks and zones in the app, and merging the changes of several editors."""

import numpy as np
import pytest
from playwright.sync_api import expect

import vadflow
from tests.report.browser_support import (
    IS_FIREFOX,
    PHONE_CONTEXT_OPTIONS,
    fits_viewport_width,
    tap_or_click,
    wait_until,
)
from vadflow.cameras.config import CameraSettings, read_cameras_file
from vadflow.review.area_changes import AreaChanges
from vadflow.review.service import ReviewService
from vadflow.store.event_store import EventStore
from vadflow.store.streams import StreamState

CAMERA = "ch01"
TRIANGLE = (0.5, 0.9), (0.9, 0.9), (0.9, 0.3)
OTHER_TRIANGLE = (0.1, 0.1), (0.3, 0.1), (0.1, 0.5)


@pytest.fixture
def service(output_directory):
    return ReviewService(output_directory)


@pytest.fixture
def store(output_directory):
    return EventStore(output_directory)


def configure_zones(store):
    """Record a cameras file that defines the zone `lawn`, and has a rule for a zone `Porch`."""
    rule = {"name": "visitor", "objects": ["person"], "zone": "Porch"}
    values = {"files": "*", "zones": {"lawn": OTHER_TRIANGLE}, "rules": [rule]}
    store.rules.set_configured_zones({CAMERA: CameraSettings.model_validate(values)})


def open_editor(page, camera=CAMERA):
    tap_or_click(page.locator("#edit-areas"))
    page.select_option("#area-camera", camera)
    expect(page.locator("#area-image-message")).not_to_contain_text("Loading")


def to_pixels(page, point):
    bounds = page.locator("#area-surface").bounding_box()
    return bounds["x"] + point[0] * bounds["width"], bounds["y"] + point[1] * bounds["height"]


def drag_rectangle(page, start, end):
    page.mouse.move(*to_pixels(page, start))
    page.mouse.down()
    page.mouse.move(*to_pixels(page, end))
    page.mouse.up()


def click_polygon(page, vertices):
    has_touch = page.viewport_size == PHONE_CONTEXT_OPTIONS["viewport"] and not IS_FIREFOX
    for vertex in [*vertices, vertices[0]]:
        (page.touchscreen.tap if has_touch else page.mouse.click)(*to_pixels(page, vertex))


def save_areas(page):
    tap_or_click(page.locator("#save-areas"))
    expect(page.locator("#area-dialog")).to_be_hidden()


def test_two_tabs_keep_the_masks_and_zones_of_each_other(visit, start_server, service, store):
    service.areas.set_masks(CAMERA, [OTHER_TRIANGLE])
    url = start_server(service)
    first_tab, second_tab = visit(url), visit(url)
    for page in first_tab, second_tab:
        page.locator(".card", has_text="140000").click()
        page.click("#edit-masks")
        expect(page.locator("#area-dialog")).to_be_visible()
    drag_rectangle(first_tab, (0.01, 0.01), (0.4, 0.1))
    first_tab.get_by_text("Remove area 1").click()
    click_polygon(second_tab, TRIANGLE)
    for page, polygon in (first_tab, TRIANGLE), (second_tab, OTHER_TRIANGLE):
        page.click("button[data-mode=zones]")
        click_polygon(page, polygon)
        page.keyboard.type("door")
    save_areas(first_tab)

    second_tab.click("#save-areas")
    expect(second_tab.locator("#area-error")).to_contain_text("already a zone “door”")
    assert len(store.cameras.get_masks()[CAMERA]) == 1
    second_tab.get_by_label("Zone name").fill("path")
    save_areas(second_tab)
    rectangle, triangle = store.cameras.get_masks()[CAMERA]
    assert np.allclose(rectangle, [(0, 0), (0.4, 0), (0.4, 0.1), (0, 0.1)], atol=0.01)
    assert np.allclose(triangle, TRIANGLE, atol=0.01)
    assert list(store.zones.get_zones()[CAMERA]) == ["door", "path"]
    expect(second_tab.locator("#mask-overlay polygon")).to_have_count(4)


def test_zone_drawn_by_touch_shows_yaml_that_uses_it(visit, start_server, service, store, tmp_path):
    name = 'no: "<b>" #1'
    page = visit(start_server(service), PHONE_CONTEXT_OPTIONS)
    open_editor(page)
    wait_until(
        page,
        "document.querySelector('#area-image').getContext('2d').getImageData(9, 9, 1, 1).data[0]",
    )
    click_polygon(page, TRIANGLE)
    page.get_by_label("Zone name").fill(name)
    expect(page.locator("#zone-labels")).to_have_text(name)
    assert fits_viewport_width(page)
    cameras_path = tmp_path / "cameras.yaml"
    cameras_path.write_text(page.inner_text("#zone-yaml") + "\n  files: '*'")
    save_areas(page)
    (rule,) = read_cameras_file(cameras_path)[CAMERA].rules
    assert np.allclose(store.zones.get_zones()[CAMERA][rule.zone], TRIANGLE, atol=0.01)


def test_keyboard_draws_zone_on_live_camera_without_footage(visit, start_server, service, store):
    store.streams.replace_states([StreamState("gate", True, "", None)])
    page = visit(start_server(service))
    open_editor(page, "gate")
    expect(page.locator("#area-image-message")).to_contain_text("no recent footage")
    page.focus("button[data-mode=masks]")
    keys = "Tab Enter Shift+ArrowRight Enter ArrowUp Enter Backspace Shift+ArrowUp Enter Enter"
    for key in keys.split():
        page.keyboard.press(key)
    page.keyboard.type("driveway")
    page.keyboard.press("Escape")
    expect(page.locator("#area-error")).to_contain_text("unsaved changes")
    page.locator("#save-areas").press("Enter")
    expect(page.locator("#area-dialog")).to_be_hidden()
    assert store.zones.get_zones() == {"gate": {"driveway": ((0.5, 0.5), (0.6, 0.5), (0.6, 0.38))}}


def test_configured_zone_is_read_only_and_used_zone_can_only_be_redrawn(
    visit, start_server, service, store
):
    store.zones.set_zones(CAMERA, {"porch": TRIANGLE})
    configure_zones(store)
    page = visit(start_server(service))
    open_editor(page)
    lawn, porch = page.locator("#zone-list li").all()
    expect(lawn).to_contain_text("From the cameras file")
    expect(porch).to_contain_text("Used by “visitor”")
    expect(page.locator("#zone-list input:read-only")).to_have_count(2)
    expect(page.locator("#zone-list button")).to_have_text(["Redraw"])
    page.click("#zone-list button")
    drag_rectangle(page, (0.01, 0.01), (0.99, 0.99))
    save_areas(page)
    assert store.zones.get_zones() == {CAMERA: {"porch": ((0, 0), (1, 0), (1, 1), (0, 1))}}


@pytest.mark.parametrize(
    ("added_zones", "removed_zones", "message"),
    [
        ({}, {"porch": TRIANGLE}, "rule “visitor”"),
        ({"steps": TRIANGLE}, {"porch": TRIANGLE}, "rule “visitor”"),
        ({"PORCH": OTHER_TRIANGLE}, {}, "already a zone"),
        ({"Lawn": TRIANGLE}, {}, "cameras file has a zone"),
        ({"porch": ((0, 0), (1, 0), (1, 1))}, {"porch": OTHER_TRIANGLE}, "another tab"),
        ({"a\nb": TRIANGLE}, {}, "printable"),
        ({"line": ((0, 0), (0.5, 0.5), (1, 1))}, {}, "one line"),
    ],
)
def test_rejected_zone_change_saves_nothing(service, store, added_zones, removed_zones, message):
    store.zones.set_zones(CAMERA, {"porch": TRIANGLE})
    configure_zones(store)
    with pytest.raises(vadflow.VadflowError, match=message):
        service.areas.save_changes(CAMERA, AreaChanges([TRIANGLE], [], added_zones, removed_zones))
    assert store.zones.get_zones() == {CAMERA: {"porch": TRIANGLE}}
    assert not store.cameras.get_masks()


def test_zones_survive_repeated_request_and_rescan(service, store, scan_root):
    store.zones.set_zones(CAMERA, {"porch": TRIANGLE})
    changes = AreaChanges(added_zones={"porch": OTHER_TRIANGLE}, removed_zones={"porch": TRIANGLE})
    for _ in range(2):
        service.areas.save_changes(CAMERA, changes)
    video_path = scan_root / "day/ch01_20270103140000.mp4"
    vadflow.scan(video_path, service.directory, model=scan_root / "model.safetensors")
    assert service.areas.get_areas()[CAMERA].zones == {"porch": OTHER_TRIANGLE}
