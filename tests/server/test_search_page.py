"""The app's search in a browser, on synthetic footage of two cameras."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect

import vadflow
from tests.support import build_video_indexes, extract_feature_array, write_video
from vadflow.methods.baselines import knn
from vadflow.methods.interface import Example, Footage, Training
from vadflow.review.service import ReviewService
from vadflow.store.event_store import EventStore
from vadflow.training.fit import train_model

FPS = 4
RED, DARK_RED, BLUE = (255, 0, 0), (235, 10, 10), (0, 0, 255)
LEFT_HALF = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
RIGHT_HALF = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]
EXAMPLE = "ch01_20270101140000.mp4"
RED_VIDEOS = ["ch01_20270102235900.mp4", "ch02_20270103140000.mp4"]
BLUE_VIDEO = "ch01_20270104140000.mp4"
QUIET_VIDEO = "ch01_20270105000000.mp4"
EXAMPLE_FRAGMENT = f"#like={EXAMPLE}&at=5.0"


def write_patch_video(path, patches, seconds=12):
    """Write a gray video. `patches` maps (start, end) in seconds to the color of its left part."""
    frames = np.full((seconds * FPS, 48, 64, 3), 128, np.uint8)
    for (start, end), color in patches.items():
        frames[int(start * FPS) : int(end * FPS), 4:44, 2:30] = color
    return write_video(path, frames, FPS)


@pytest.fixture(scope="module")
def root(tmp_path_factory, recipe):
    """A model for which blue is normal and red is not, the videos in in/, and their scan."""
    root = tmp_path_factory.mktemp("search")
    (index,) = build_video_indexes(write_patch_video(root / "normal.mp4", {(0, 6): BLUE}))
    recipe = recipe.model_copy(update={"seconds": 0.5})
    footage = Footage(recipe.build_snippet_timeline(index), extract_feature_array(index, recipe))
    model = train_model("knn", knn.Options(), Training([Example(footage)], ["normal"], recipe), 1)
    calibration = model.card.calibration.model_copy(update={"min_threshold": 0.01})
    model.replace_card_fields(calibration=calibration).save(root / "model.safetensors")
    # The search window from 0 to 2 s, which has the event's peak, is mostly blue.
    write_patch_video(root / "in" / EXAMPLE, {(0, 1.5): BLUE, (1.5, 2): RED, (2, 6): DARK_RED})
    for start, name in zip((4, 6), RED_VIDEOS, strict=True):
        write_patch_video(root / "in" / name, {(start, start + 2): RED})
    write_patch_video(root / "in" / BLUE_VIDEO, {(4, 6): BLUE})
    write_patch_video(root / "in" / QUIET_VIDEO, {}, seconds=60)
    vadflow.scan(root / "in", root / "out", model=root / "model.safetensors")
    return root


@pytest.fixture
def service(root, tmp_path):
    return ReviewService(shutil.copytree(root / "out", tmp_path / "out"))


def expect_results(page, video_names):
    """Wait until the search's matches, without its near misses, are in `video_names`."""
    expect(page.locator("#search-status")).to_contain_text("Moments like")
    cards = page.locator("#list section").first.locator(".card")
    expect(cards).to_have_count(len(video_names))
    for name in video_names:
        expect(cards.filter(has_text=name)).to_have_count(1)


def append_quiet_days(output_directory, day_count):
    """Continue the recording of `QUIET_VIDEO`, which lasts a minute, with copies of its rows."""
    copies = (
        "WITH RECURSIVE copies(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM copies WHERE i < ?2)"
    )
    statements = [
        "INSERT INTO videos (number, name, camera, source) SELECT 1000 + i, 'copy' || i, camera, "
        "source FROM copies, videos WHERE number = ?1",
        "INSERT INTO video_summaries SELECT 1000 + i, json_set(metadata, '$.start_time', "
        "strftime('%Y-%m-%dT%H:%M:%S', metadata ->> 'start_time', i || ' minutes')), thresholds, "
        "curves FROM copies, video_summaries WHERE video = ?1",
        "INSERT INTO video_arrays (video, embedding_dim, tracks, search_embeddings) SELECT "
        "1000 + i, embedding_dim, tracks, search_embeddings FROM copies, video_arrays "
        "WHERE video = ?1",
        "INSERT INTO video_positions SELECT 1000 + i, camera, start_timestamp + 60 * i, recording, "
        "i * length_seconds, i * length_frames, i * length_snippets, length_seconds, "
        "length_frames, length_snippets FROM copies, video_positions WHERE video = ?1",
    ]
    with closing(sqlite3.connect(output_directory / "history.sqlite")) as connection, connection:
        query = "SELECT number FROM videos WHERE name = ?"
        (number,) = connection.execute(query, [QUIET_VIDEO]).fetchone()
        for statement in statements:
            connection.execute(f"{copies} {statement}", (number, day_count * 24 * 60))
    EventStore(output_directory).overview.update_stale_parts()


def test_more_like_this_uses_the_event_and_not_the_window_of_its_peak(visit, start_server, service):
    (event,) = [event for event in service.get_review().events if event.video == EXAMPLE]
    assert 1.5 <= event.start <= event.peak < 2 < event.end
    page = visit(start_server(service))
    page.locator(f".card[data-id={event.id}]").click()
    page.click("#search-similar")
    expect_results(page, RED_VIDEOS)


def test_repeated_search_recovers_from_failure_and_finds_new_footage(
    visit, start_server, service, root, tmp_path
):
    page = visit(start_server(service))
    status = page.locator("#search-status")
    expect(page.locator(".card.selected")).to_be_visible()
    page.route("**/search/text", lambda route: route.abort())
    page.fill("#search-prompt", "a fox")
    page.press("#search-prompt", "Enter")
    expect(status).to_contain_text("The search for “a fox” failed.")
    expect(page.locator("#list")).not_to_contain_text("Nothing stands out")
    page.unroute("**/search/text")
    page.press("#search-prompt", "Enter")
    expect(status).to_have_text("Results for “a fox”", timeout=30_000)
    with page.expect_response("**/search/text"):
        page.press("#search-prompt", "Enter")

    page.evaluate(f"location.hash = '{EXAMPLE_FRAGMENT}'")
    expect_results(page, RED_VIDEOS)
    new_path = write_patch_video(tmp_path / "in/ch01_20270106140000.mp4", {(2, 4): RED})
    vadflow.scan(
        [*(root / "in").iterdir(), new_path], service.directory, model=root / "model.safetensors"
    )
    page.click("#repeat-search")
    expect(page.locator("#list section").first.locator(".card")).to_have_count(3)
    expect(page.locator("#list section").first).to_contain_text(new_path.name)


def test_search_over_days_follows_camera_and_dates(visit, start_server, service, monkeypatch):
    append_quiet_days(service.directory, 3)
    page = visit(start_server(service) + EXAMPLE_FRAGMENT)
    expect(page.locator("#summary")).to_contain_text("4,325 videos")
    expect_results(page, RED_VIDEOS)
    # The example itself now fills ch01's shortlist, unless the server applies the dates first.
    monkeypatch.setattr("vadflow.review.search_index.SHORTLIST_SIZE", 1)
    page.fill("[name=firstDate]", "2027-01-02")
    page.fill("[name=lastDate]", "2027-01-02")
    expect(page.locator("#search-status")).to_contain_text("· to ")
    expect_results(page, RED_VIDEOS[:1])
    page.fill("[name=lastDate]", "")
    page.select_option("[name=camera]", "ch02")
    expect(page.locator("#search-status")).to_contain_text("· ch02")
    expect_results(page, RED_VIDEOS[1:])
    page.click("#exit-search")
    expect(page.locator("[name=camera]")).to_have_value("ch02")


@pytest.mark.parametrize("is_cache_evicted", [False, True])
def test_search_omits_matches_inside_a_later_mask(
    visit, start_server, service, monkeypatch, is_cache_evicted
):
    if is_cache_evicted:
        monkeypatch.setattr("vadflow.review.search_masks.load_scanned_index", lambda source: None)
    service.areas.set_masks("ch01", [LEFT_HALF])
    service.areas.set_masks("ch02", [RIGHT_HALF])
    page = visit(start_server(service) + EXAMPLE_FRAGMENT)
    expect_results(page, RED_VIDEOS[1:])
    service.areas.set_masks("ch01", [])
    page.click("#repeat-search")
    expect_results(page, RED_VIDEOS)
