"""The app's search for objects, after a scan of synthetic sprites."""

import pytest

import vadflow
from tests.synthetic_objects import Sprite, write_sprite_video
from vadflow.review.service import ReviewService


def make_walker(start):
    return Sprite("person", [(start, 20, 100), (start + 3.9, 100, 100)])


def make_car(start):
    return Sprite("car", [(start, 180, 30), (start + 2.9, 100, 30)], (40, 20))


@pytest.fixture(scope="module")
def scan_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("objects")
    write_sprite_video(directory / "in/a.mp4", 9, [make_walker(0), make_car(5)])
    write_sprite_video(directory / "in/b.mp4", 9, [make_car(1), make_walker(1), make_walker(5)])
    return directory


def test_app_finds_the_events_of_a_scan_by_class_and_by_example(scan_directory, monkeypatch):
    output_directory = scan_directory / "out"
    scanned = vadflow.scan(scan_directory / "in", output_directory, find="a car").events
    expected = [("a.mp4", ("car",)), ("b.mp4", ("car",))]
    assert sorted((event.video, event.objects) for event in scanned) == expected

    for max_cached_bytes in 0, 2**30:
        monkeypatch.setattr("vadflow.review.object_index.MAX_CACHED_BYTES", max_cached_bytes)
        service = ReviewService(output_directory)
        first, second = sorted(
            service.search.search_text("cars").events, key=lambda event: event.video
        )
        assert [(event.video, event.objects) for event in (first, second)] == expected
        left = 180 - 80 * (first.peak - 5) / 2.9
        assert first.box == pytest.approx((left, 30, left + 40, 50), abs=3)
        assert not service.search.search_text("an elephant").events

    (similar,) = service.search.search_similar("a.mp4", 6.3).events
    assert (similar.video, similar.objects) == ("b.mp4", ("car",))
    assert similar.box[1::2] == pytest.approx((30, 50), abs=3)


def test_later_mask_hides_objects_inside_it_but_not_one_that_leaves_it(scan_directory):
    output_directory = scan_directory / "masked"
    vadflow.scan(scan_directory / "in/a.mp4", output_directory, find="a car")
    service = ReviewService(output_directory)
    (car,) = service.search.search_text("a car").events
    (person,) = service.search.search_text("a person").events
    service.areas.set_masks(car.camera, [[[0, 0], [1, 0], [1, 0.4], [0, 0.4]]])
    assert not service.search.search_text("a car").events
    assert service.search.search_text("a person").events == [person]

    left, right = (person.box[0] - 8) / 240, (person.box[2] + 8) / 240
    service.areas.set_masks(car.camera, [[[left, 0.5], [right, 0.5], [right, 1], [left, 1]]])
    (moved_person,) = service.search.search_text("a person").events
    assert moved_person.objects == ("person",)
    assert moved_person.box[0] > person.box[2]
