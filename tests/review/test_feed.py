"""The app's feed: what a page gets when it opens, and what it gets as a watch goes on."""

import sqlite3
from contextlib import closing
from datetime import date

import pytest

from tests.review.synthetic_history import SyntheticHistory
from vadflow.review import feed
from vadflow.review.feed import FeedQuery
from vadflow.review.service import ReviewService
from vadflow.store.events import EventRepository
from vadflow.store.overview import DateRange


@pytest.fixture
def history(tmp_path):
    """Ten days from 1 January 2020, with a video and an event on each, which is named day1 etc."""
    history = SyntheticHistory(tmp_path)
    with history.store.begin_write():
        for day in range(1, 11):
            video = history.add_video("gate", f"2020-01-{day:02}T08:00:00")
            history.add_event(f"day{day}", video, 60, score=0.6 + day / 100)
    return history


@pytest.fixture
def service(history, monkeypatch):
    """A service that fails if it reads all candidates."""
    monkeypatch.delattr(EventRepository, "get_events_and_top_near_misses")
    return ReviewService(history.directory)


def list_event_ids(update):
    return [event.id for event in update.page.events]


def test_poll_returns_only_changed_events_and_parts(history, service):
    opening = service.get_feed_update(FeedQuery())
    assert len(opening.page.events) == len(opening.page.videos) == 10
    assert service.get_feed_update(FeedQuery(cursor=opening.cursor)) is None

    video = history.add_video("gate", "2020-01-10T08:10:00")
    update = service.get_feed_update(FeedQuery(cursor=opening.cursor))
    assert not update.page.events
    assert [part.file_count for part in update.page.videos.values()] == [2]

    history.add_event("new", video, 0)
    history.remove_event("day3")
    update = service.get_feed_update(FeedQuery(cursor=update.cursor))
    assert update.changes.event_ids == {"new", "day3"}
    assert list_event_ids(update) == ["new"]


def test_poll_returns_everything_after_verdict_or_with_unknown_cursor(history, service):
    cursor = service.get_feed_update(FeedQuery()).cursor
    other_history_cursor = cursor.replace(cursor.split()[0].partition(":")[2], "5")
    for unknown_cursor in ("nonsense", other_history_cursor):
        assert service.get_feed_update(FeedQuery(cursor=unknown_cursor)).changes is None
    (history.directory / "verdicts.csv").write_text(
        "video,start,end,verdict\ngate/20200110-080000.mp4,60,70,false\n"
    )
    update = service.get_feed_update(FeedQuery(cursor=cursor))
    assert update.changes is None
    assert len(update.page.events) == 10


def test_poll_reports_verdicts_file_that_has_become_unreadable(history, service):
    cursor = service.get_feed_update(FeedQuery()).cursor
    (history.directory / "verdicts.csv").write_text("video,strat,end,verdict\n")
    assert service.get_feed_update(FeedQuery(cursor=cursor)).review.feedback.errors


def test_change_log_is_bounded_and_an_expired_cursor_gets_everything(history, service):
    cursor = service.get_feed_update(FeedQuery()).cursor
    path = history.directory / "history.sqlite"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executemany("UPDATE candidates SET media_span = NULL", [()] * 1500)
        assert connection.execute("SELECT count(*) FROM review_changes").fetchone()[0] <= 11_000
    assert service.get_feed_update(FeedQuery(cursor=cursor)).changes is None


def test_date_range_is_inclusive(service):
    update = service.get_feed_update(FeedQuery(DateRange(date(2020, 1, 3), date(2020, 1, 4))))
    assert list_event_ids(update) == ["day4", "day3"]
    assert len(update.page.videos) == 3  # A part of the day before may pass midnight.


def test_long_watch_opens_on_latest_week_and_late_footage(history, service, monkeypatch):
    monkeypatch.setattr(feed, "MAX_DEFAULT_EVENTS", 5)
    service.set_events_seen([f"day{day}" for day in range(1, 11)], True)
    history.add_event("late", history.add_video("yard", "2019-12-01T08:00:00"), 0)
    update = service.get_feed_update(FeedQuery())
    assert update.default_first_date == date(2020, 1, 4)
    assert list_event_ids(update) == ["late", *(f"day{day}" for day in range(10, 3, -1))]
    assert update.unseen_ids == {"late"}
    assert len(service.get_feed_update(FeedQuery(DateRange())).page.events) == 11


def test_seen_event_stays_seen_when_it_grows_or_is_scanned_again(history, service):
    video = "gate/20200101-080000.mp4"
    history.add_event("promoted", video, 200, score=0.4)
    service.set_events_seen(["day1", "promoted"], True)
    history.add_event("day1", video, 60, seconds=30)
    history.remove_event("day1")
    history.add_event("day1", video, 60)
    history.add_event("promoted", video, 200, score=0.8)
    unseen_ids = service.get_feed_update(FeedQuery()).unseen_ids
    assert "day1" not in unseen_ids
    assert "promoted" in unseen_ids


def test_linked_id_resolves_to_event_that_absorbed_it(history, service):
    first_video = "gate/20200110-080000.mp4"
    history.add_event("later", history.add_video("gate", "2020-01-10T08:10:00"), 0)
    history.remove_event("later")
    assert service.get_feed_update(FeedQuery(linked_id="later")).linked_id == ""
    history.add_event("day10", first_video, 60, seconds=560)
    assert service.get_feed_update(FeedQuery(linked_id="later")).linked_id == "day10"
