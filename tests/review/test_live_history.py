"""Verdicts and export on a synthetic history of a live watch."""

from datetime import date

import pytest

from tests.review.synthetic_history import SyntheticHistory
from vadflow.core.events import Event
from vadflow.pipeline.status_events import StatusEvent, add_status_event
from vadflow.review.export_selection import select_export_items
from vadflow.review.feed import FeedQuery
from vadflow.review.service import ReviewService
from vadflow.review.verdict_editor import VerdictEdit
from vadflow.server.app import create_app
from vadflow.store.overview import DateRange


@pytest.fixture
def history(tmp_path):
    return SyntheticHistory(tmp_path)


@pytest.fixture
def service(history):
    service = ReviewService(history.directory)
    yield service
    service.evidence_preserver.wait_until_idle()


def set_verdict(service, video, start, end, event_id, verdict):
    edit = VerdictEdit({"verdict": verdict}, expected={})
    service.verdicts.edit_event_verdict(video, start, end, event_id, "", edit)


def test_verdict_does_not_apply_to_equal_bytes_at_another_time_or_camera(history, service):
    videos = {
        event_id: history.add_video(camera, start_time, content="looped clip")
        for event_id, camera, start_time in [
            ("earlier", "gate", "2020-01-01T08:00:00"),
            ("target", "gate", "2020-01-01T09:00:00"),
            ("other camera", "yard", "2020-01-01T09:00:00"),
        ]
    }
    for event_id, video in videos.items():
        history.add_event(event_id, video, 60, rule="person")
    set_verdict(service, videos["target"], 60, 70, "target", "false")
    assert service.get_review().event_verdicts.keys() == {"target"}


def test_export_by_id_finds_near_miss_that_only_a_date_range_lists(history, service):
    first_video, second_video = (
        history.add_video("gate", f"2020-01-0{day}T08:00:00") for day in (1, 2)
    )
    for index in range(12):
        history.add_event(f"higher{index}", first_video, 20 * index, score=0.4)
    history.add_event("lower", second_video, 60, score=0.3)
    page = service.get_feed_update(FeedQuery(DateRange(date(2020, 1, 2)))).page
    assert [event.id for event in page.near_misses] == ["lower"]
    (item,) = select_export_items(history.store, [], ["lower"])
    assert (item.video, item.start, item.end) == (second_video, 60, 70)


def test_verdict_on_removed_rule_event_keeps_the_scope_of_its_rule(history, service):
    video = history.add_video("gate", "2020-01-01T08:00:00")
    history.add_event("unusual", video, 70)
    history.add_event("merged", video, 0, seconds=100, rule="person")
    body = {"video": video, "start": 60, "end": 100, "eventId": "removed", "rule": "person"}
    client = create_app(service, "token").test_client()
    client.post("/token/verdicts/add", json=body | {"isTruePositive": False})
    assert service.get_review().event_verdicts.keys() == {"merged"}


@pytest.mark.parametrize("target", ["offline", "unusual"])
def test_verdict_separates_an_outage_from_the_event_before_it(history, service, target):
    video = history.add_video("gate", "2020-01-01T08:00:00")
    history.add_event("unusual", video, 598, seconds=2)
    outage = Event(video, "camera offline", 599, 600, 1, 599.5, 0, (0, 1), id="offline")
    add_status_event(history.store, StatusEvent(outage, None), mark_pending=False)
    set_verdict(service, video, 599 if target == "offline" else 598, 600, target, "false")
    assert service.get_review().event_verdicts.keys() == {target}
