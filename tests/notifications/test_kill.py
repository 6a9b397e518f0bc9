"""Killing a process while its outbox is sending."""

import subprocess
import sys
import threading

from tests.notifications.target_support import run_webhook
from tests.pipeline.watch_support import TIMEOUT_SECONDS, wait_until

OUTBOX_PROGRAM = """
import sys
from pathlib import Path
from vadflow.notifications.options import NotificationOptions
from vadflow.notifications.outbox import Outbox
from vadflow.store.event_store import EventStore

directory, now, *urls = sys.argv[1:]
with Outbox(EventStore(Path(directory)), NotificationOptions(notify=urls), lambda: float(now)):
    sys.stdin.read()
"""


def test_kill_during_a_delivery_loses_nothing_and_repeats_nothing_elsewhere(history, webhook):
    event_ids = [history.add_event(camera).id for camera in ("gate", "yard")]
    is_sending, is_killed = threading.Event(), threading.Event()

    def hang_until_killed(_):
        is_sending.set()
        is_killed.wait(TIMEOUT_SECONDS)
        return 503, b""

    with run_webhook() as slow_webhook:
        slow_webhook.select_response, urls = hang_until_killed, (slow_webhook.url, webhook.url)
        arguments = history.store.output_directory, str(history.clock.now), *urls
        command = [sys.executable, "-c", OUTBOX_PROGRAM, *arguments]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
            try:
                assert is_sending.wait(TIMEOUT_SECONDS)
                wait_until(lambda: history.store.notifications.count_messages() == 2)
            finally:
                process.kill()
        is_killed.set()
        slow_webhook.set_status(200)
        assert history.run_outbox_once(*urls) == 0
    for server in slow_webhook, webhook:
        assert [message["id"] for message in server.messages] == event_ids
