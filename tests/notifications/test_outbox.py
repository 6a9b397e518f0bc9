"""The outbox's threads, with real HTTP servers on loopback and synthetic events."""

import json
import logging
import stat
import threading
from datetime import datetime

import pytest
from pydantic import SecretStr

from tests.notifications.history_support import APP_URL
from tests.notifications.target_support import HOST, reserve_closed_port, run_webhook
from tests.pipeline.watch_support import wait_until
from vadflow.cameras.config import CameraSettings
from vadflow.core.errors import logger
from vadflow.notifications.message_dispatcher import RETRY_BACKOFF
from vadflow.notifications.outbox import SECRET_FILENAME
from vadflow.pipeline.stream_monitor import StreamMonitor
from vadflow.store.database import DatabaseError
from vadflow.store.metadata import MetadataKey
from vadflow.streams.live_cameras import LiveCamera
from vadflow.streams.recorder import CameraRecorder, Outage


@pytest.fixture
def other_webhook():
    with run_webhook() as server:
        yield server


@pytest.fixture
def all_logs(caplog, monkeypatch):
    monkeypatch.setattr(logger, "propagate", True)
    monkeypatch.setattr(logger, "handlers", [])
    caplog.set_level(logging.DEBUG)
    return caplog


def list_ids(webhook):
    return [message["id"] for message in webhook.messages]


def test_failing_targets_cause_no_duplicates_elsewhere(history, webhook, other_webhook, tmp_path):
    ids = [history.add_event(age=age).id for age in (40, 20)]
    urls, calls_path = (other_webhook.url, webhook.url), tmp_path / "calls"
    other_webhook.set_status(503)
    assert history.run_outbox_once(*urls, on_event="exit 1") == 4
    assert history.run_outbox_once(*urls, on_event=f"cat >> {calls_path}") == 2
    other_webhook.set_status(200)
    assert history.run_outbox_once(*reversed(urls), on_event=f"cat >> {calls_path}") == 0
    assert list_ids(webhook) == list_ids(other_webhook) == ids
    assert [json.loads(line)["id"] for line in calls_path.read_text().splitlines()] == ids


def test_hook_gets_the_events_that_a_cooldown_holds_back(history, webhook, tmp_path):
    for age in 40, 20, 0:
        history.add_event(age=age)
    history.run_outbox_once(webhook.url, cooldown="5m", on_event=f"cat >> {tmp_path}/calls")
    assert [message["count"] for message in webhook.messages] == [1, 2]
    assert len((tmp_path / "calls").read_text().splitlines()) == 3


def test_hanging_target_delays_no_other_and_keeps_its_queue(history, webhook, other_webhook):
    release = threading.Event()
    other_webhook.select_response = lambda _: (release.wait(60), (503, b""))[1]
    with history.create_outbox(other_webhook.url, webhook.url, on_event="sleep 600") as outbox:
        for count in 1, 2:
            history.add_event(age=100 - 20 * count)
            outbox.notify_new_events()
            webhook.wait_for_messages(count)
        assert other_webhook.rejected_requests == []
        release.set()
    other_webhook.set_status(200)
    wait_until(lambda: history.run_outbox_once(other_webhook.url, webhook.url) == 0)
    assert list_ids(other_webhook) == list_ids(webhook)


def test_running_outbox_retries_after_the_backoff(history, webhook, all_logs):
    webhook.set_status(503)
    event = history.add_event()
    with history.create_outbox(webhook.url) as outbox:

        def advance_clock_until_delivered():
            history.clock.now += RETRY_BACKOFF.min_seconds
            outbox.notify_new_events()
            if len(webhook.rejected_requests) >= 2:
                webhook.set_status(200)
            return "works again" in all_logs.text

        wait_until(advance_clock_until_delivered)
    assert list_ids(webhook) == [event.id]
    assert all_logs.text.count("URL 1 (json://) failed: the server responded with HTTP 503") == 1


def test_rejected_message_does_not_block_the_next(history, webhook):
    history.add_event("rejected")
    event = history.add_event()
    webhook.select_response = lambda request: (500 if b"rejected" in request.body else 200, b"")
    assert (history.run_outbox_once(webhook.url), list_ids(webhook)) == (1, [event.id])


def test_corrected_url_takes_over_the_queue(history, webhook):
    event = history.add_event()
    with reserve_closed_port() as port:
        assert history.run_outbox_once(f"json://{HOST}:{port}") == 1
    assert (history.run_outbox_once(webhook.url), list_ids(webhook)) == (0, [event.id])
    assert history.store.notifications.count_messages() == 0


def test_removed_url_leaves_no_undelivered_messages(history, webhook, other_webhook):
    history.add_event()
    other_webhook.set_status(503)
    assert history.run_outbox_once(webhook.url, other_webhook.url) == 1
    history.run_outbox_once(webhook.url)
    assert (history.store.notifications.count_messages(), len(webhook.requests)) == (0, 1)


def test_footage_time_without_a_zone_is_in_the_timezone_of_its_camera(history, webhook):
    camera, now = CameraSettings(files="*", timezone="Pacific/Chatham"), history.clock.now
    camera_time = datetime.fromtimestamp(now, camera.timezone).replace(tzinfo=None)
    clock_error = (camera_time - datetime.fromtimestamp(now)).total_seconds()
    # The files' times are old, so only the footage's time can make an event recent.
    for age in 60, 30:
        history.add_event(age=age, file_age=7200, clock_error=clock_error)
    history.run_outbox_once(webhook.url, cameras={"gate": camera})
    assert [message["kind"] for message in webhook.messages] == ["event", "event"]


def test_offline_camera_without_footage_is_sent(history, webhook, monkeypatch):
    camera = LiveCamera("gate", SecretStr(""), history.store.output_directory / "segments/gate")
    recorder = CameraRecorder(camera, lambda: None)
    outage = Outage(history.clock.now - 20, "it rejected the password", None)
    monkeypatch.setattr(recorder, "get_outage", lambda: outage)
    (event,) = StreamMonitor(history.store, [recorder], mark_pending=True).check_streams()
    assert history.run_outbox_once(webhook.url) == 0
    (message,) = webhook.messages
    values = [message[key] for key in ("kind", "id", "label", "why")]
    assert values == ["camera", event.id, "camera offline", outage.reason]


def test_sent_message_is_not_repeated_while_the_disk_is_full(history, webhook, monkeypatch):
    repository, attempts = history.store.notifications, []
    delete_messages = repository.delete_messages

    def fail_three_times(numbers):
        attempts.append(numbers)
        if len(attempts) <= 3:
            raise DatabaseError("the disk is full")
        delete_messages(numbers)

    monkeypatch.setattr(repository, "delete_messages", fail_three_times)
    history.add_event()
    with history.create_outbox(webhook.url) as outbox:
        wait_until(lambda: outbox.notify_new_events() or len(attempts) > 3)
    assert (len(webhook.requests), repository.count_messages()) == (1, 0)


def test_ntfy_without_attachments_gets_the_text(history, webhook, all_logs):
    event = history.add_event()
    history.save_snapshot(event)
    rejection = 400, b'{"code": 40014, "error": "invalid request: attachments not allowed"}'
    webhook.select_response = lambda request: (
        rejection if "filename" in request.path else (200, b"")
    )
    assert history.run_outbox_once(f"ntfy://{webhook.address}/topic") == 0
    assert f"{APP_URL}?event={event.id}" in webhook.messages[0]["message"]
    assert "gets only text" in all_logs.text


def test_missing_app_url_is_logged_once(history, webhook, all_logs):
    history.store.metadata.set_value(MetadataKey.APP_URL, None)
    history.add_event()
    history.add_event("yard")
    history.run_outbox_once(webhook.url)
    assert [message["url"] for message in webhook.messages] == ["", ""]
    assert "event=" not in webhook.messages[0]["message"]
    assert all_logs.text.count("--public-url") == 1


def test_urls_reach_no_log_and_no_file(history, webhook, other_webhook, all_logs):
    other_webhook.set_status(403)
    history.add_event()
    with reserve_closed_port() as port:
        urls = [
            f"http://user:s3cret@{webhook.address}/s3cret?token=s3cret",
            f"ntfy://user:s3cret@{other_webhook.address}/s3cret",
            f"json://{HOST}:{port}/s3cret",
            f"mqtt://user:s3cret@{HOST}:{port}/s3cret",
        ]
        assert history.run_outbox_once(*urls) == 3
    assert (all_logs.text.count("failed"), "s3cret" in all_logs.text) == (3, False)
    directory = history.store.output_directory
    assert not any(b"s3cret" in path.read_bytes() for path in directory.iterdir())
    assert stat.S_IMODE((directory / SECRET_FILENAME).stat().st_mode) == 0o600
