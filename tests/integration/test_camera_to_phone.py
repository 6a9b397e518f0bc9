"""The whole path on loopback: an RTSP server, `watch`, a rule, two targets, a login, the event."""

import base64
import io
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from tests.notifications.target_support import BROKER_PASSWORD, run_broker, run_webhook
from tests.pipeline.watch_support import wait_until
from tests.report import browser_support
from tests.report.browser_support import ACTIVE_VIDEO, PHONE_CONTEXT_OPTIONS, browser  # noqa: F401
from tests.streams.rtsp_support import RtspServer, find_free_port, requires_mediamtx
from tests.support import REPOSITORY_ROOT, write_video
from tests.synthetic_objects import Sprite, render_sprite_frames
from tests.synthetic_scene import FPS

CAMERA_PASSWORD = "c4m#p@ss/w0rd"
CAMERAS_FILE = """
gate:
  url: rtsp://viewer:${GATE_PASSWORD}@127.0.0.1:PORT/gate
  zones:
    driveway: [[0, 0.5], [1, 0.5], [1, 1], [0, 1]]
  rules:
    - {name: visitor, objects: [person], zone: driveway}
    - {name: delivery, objects: [car], zone: driveway}
"""
# The person crosses the driveway, and the car passes above it.
SPRITES = [
    Sprite("person", [(1, 10, 100), (7, 210, 100)]),
    Sprite("car", [(0, 10, 20), (8, 190, 20)], (36, 20)),
]


@contextmanager
def run_command(arguments, log_path, **variables):
    with (
        log_path.open("w") as log,
        subprocess.Popen(
            arguments, stdout=log, stderr=log, env=os.environ | variables, cwd=REPOSITORY_ROOT
        ) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def wait_for_log_text(process, log_path, text):
    wait_until(lambda: text in log_path.read_text() or process.poll() is not None)
    assert process.poll() is None, log_path.read_text()


def select_events(messages):
    return [message for message in messages if message["kind"] == "event"]


@requires_mediamtx
def test_person_reaches_the_phone(tmp_path, recipe, browser):  # noqa: F811
    options = {"preset": "ultrafast", "crf": "10", "g": str(FPS)}
    video = write_video(tmp_path / "gate.mp4", render_sprite_frames(8, SPRITES), FPS, **options)
    output_directory, cameras_path = tmp_path / "out", tmp_path / "cameras.yaml"
    watch_log, review_log = tmp_path / "watch.log", tmp_path / "review.log"
    app_port = find_free_port()
    app_url = f"http://127.0.0.1:{app_port}"
    review_command = [Path(sys.executable).with_name("vadflow"), "review", output_directory]
    review_command += ["--port", str(app_port), "--public-url", app_url, "--no-browser"]
    watch_command = [sys.executable, "-m", "tests.integration.command_driver", recipe.model]
    watch_command += ["watch", "--cameras", cameras_path, "--out", output_directory]

    with (
        RtspServer(tmp_path, CAMERA_PASSWORD) as server,
        run_broker(tmp_path) as broker,
        run_webhook() as webhook,
    ):
        cameras_path.write_text(CAMERAS_FILE.replace("PORT", str(server.port)))
        server.publish_file(video, "gate")
        watch_command += ["--notify", broker.url, "--notify", webhook.url]
        with (
            run_command(review_command, review_log) as review,
            run_command(watch_command, watch_log, GATE_PASSWORD=CAMERA_PASSWORD) as watch,
        ):
            wait_for_log_text(review, review_log, app_url)
            wait_for_log_text(watch, watch_log, "Watching")
            wait_until(lambda: select_events(webhook.messages) and select_events(broker.messages))
            message = select_events(webhook.messages)[0]
            assert (message["camera"], message["label"]) == ("gate", "visitor")
            assert select_events(broker.messages)[0]["url"] == message["url"]
            snapshot = base64.b64decode(message["attachments"][0]["base64"])
            assert Image.open(io.BytesIO(snapshot)).size == (240, 160)

            with browser.new_context(**PHONE_CONTEXT_OPTIONS) as context:
                page = context.new_page()
                page.goto(message["url"])
                assert "visitor" not in page.content()
                page.fill("#password", (output_directory / "login/password.txt").read_text())
                page.keyboard.press("Enter")
                page.wait_for_selector("#mark-real")
                selection = "(await import('report/selection.js')).selection"
                browser_support.wait_until(page, f"{selection}.event?.id == '{message['id']}'")
                browser_support.wait_until(page, f"{ACTIVE_VIDEO}?.videoWidth == 240")

    assert "delivery" not in (output_directory / "events.csv").read_text()
    secrets = [CAMERA_PASSWORD, "c4m%23p%40ss", BROKER_PASSWORD, webhook.address]
    for path in watch_log, review_log, *output_directory.rglob("*"):
        content = path.read_bytes() if path.is_file() else b""
        assert not [secret for secret in secrets if secret.encode() in content], path
