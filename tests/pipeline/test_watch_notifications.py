"""`watch --once --notify` on synthetic videos, with a real webhook on loopback."""

import os
import time

import vadflow
from tests.notifications.target_support import run_webhook
from tests.pipeline.watch_support import format_recorder_name, render_short_video


def test_old_footage_is_one_summary_and_a_later_event_has_its_own_message(gray_scene, tmp_path):
    recorder_directory, old_time = tmp_path / "recorder", time.time() - 86400
    for start_time in old_time, old_time + 3600:
        path = recorder_directory / format_recorder_name("ch01", start_time)
        os.utime(render_short_video(path, has_event=True), (start_time, start_time))
    with run_webhook() as webhook:
        options = {"once": True, "model": gray_scene.model_path, "notify": webhook.url}
        vadflow.watch(recorder_directory, tmp_path / "out", **options)
        # The camera's clock has been reset, so only the file's time shows that this is recent.
        render_short_video(recorder_directory / "ch01_20200505120000.mp4", has_event=True)
        result = vadflow.watch(recorder_directory, tmp_path / "out", **options)
    summary, message = webhook.messages
    assert (summary["kind"], summary["count"]) == ("summary", 2)
    assert ([message["id"]], result.waiting) == ([event.id for event in result.events], 0)
    assert [item["mimetype"] for item in message["attachments"]] == ["image/jpeg"]
