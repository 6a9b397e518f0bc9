"""What arrives at a webhook, an ntfy server and a real MQTT broker, and `vadflow notify`."""

import base64
import io
import os
from email.header import decode_header, make_header

import pytest
from PIL import Image
from typer.testing import CliRunner

from tests.notifications.history_support import APP_URL
from tests.notifications.target_support import (
    BROKER_PASSWORD,
    HOST,
    reserve_closed_port,
    run_broker,
)
from vadflow.cli import commands
from vadflow.cli.notify import URLS_VARIABLE
from vadflow.core.errors import logger

ODD_NAME = '<b>Tür</b> *[x](y)* "門"\r\nX-Injected: 1'


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with run_broker(tmp_path_factory.mktemp("broker")) as broker:
        yield broker


@pytest.fixture
def run_notify(monkeypatch):
    """Return a function that runs `vadflow notify` without changing this process's setup."""
    monkeypatch.delenv(URLS_VARIABLE, raising=False)
    monkeypatch.setattr(commands.signal, "signal", lambda *_: None)
    for name in "handlers", "propagate", "level":
        monkeypatch.setattr(logger, name, getattr(logger, name))
    return lambda *urls: CliRunner().invoke(commands.app, ["notify", *urls])


def decode_image(text):
    return Image.open(io.BytesIO(base64.b64decode(text)))


def test_webhook_gets_the_snapshot_with_the_scaled_box(history, webhook):
    history.save_snapshot(history.add_event(box=(200, 100, 600, 500)))
    history.run_outbox_once(f"http://{webhook.address}/a%20b?token=x%26y&format=z")
    assert webhook.requests[0].path == "/a%20b?token=x%26y&format=z"
    (attachment,) = webhook.messages[0]["attachments"]
    image = decode_image(attachment["base64"])
    is_red = [image.getpixel((x, 150))[0] > 180 for x in (90, 101, 200, 299, 310)]
    assert is_red == [False, True, False, True, False]


def test_mqtt_payload_is_json_with_the_fields_and_the_snapshot(history, broker):
    event = history.add_event(ODD_NAME, rule="visitor")
    history.save_snapshot(event)
    broker.messages.clear()
    assert history.run_outbox_once(broker.url) == 0
    (message,) = broker.wait_for_messages(1)
    expected = {"kind": "event", "camera": ODD_NAME, "label": "visitor", "time": event.time}
    assert message.items() >= (expected | {"url": f"{APP_URL}?event={event.id}"}).items()
    assert decode_image(message["snapshot"]).size == (640, 360)


def test_ntfy_gets_the_image_a_click_action_and_encoded_headers(history, webhook):
    event = history.add_event(ODD_NAME, rule="long " * 2000)
    history.save_snapshot(event)
    history.run_outbox_once(f"ntfy://{webhook.address}/topic")
    (request,) = webhook.requests
    title = str(make_header(decode_header(request.headers["X-Title"])))
    assert title.startswith(ODD_NAME.replace("\r\n", " "))
    assert len(request.headers["X-Message"]) < 1000
    assert request.headers["X-Click"] == f"{APP_URL}?event={event.id}"
    assert not {"X-Injected", "X-Markdown"} & request.headers.keys()
    assert Image.open(io.BytesIO(request.body)).format == "JPEG"


@pytest.mark.parametrize(("name", "expected"), [("html", "&lt;b&gt;Tür"), ("markdown", r"\*\[x\]")])
def test_names_are_escaped_for_markup(history, webhook, name, expected):
    history.add_event(ODD_NAME)
    history.run_outbox_once(f"{webhook.url}?format={name}")
    assert expected in webhook.messages[0]["message"]


def test_notify_command_sends_an_image_to_each_distinct_url(run_notify, webhook, monkeypatch):
    monkeypatch.setenv(URLS_VARIABLE, f"{webhook.url}/1 {webhook.url}/2\n{webhook.url}/1")
    assert run_notify().exit_code == 0
    assert [request.path for request in webhook.requests] == ["/hook/1", "/hook/2"]
    assert decode_image(webhook.messages[0]["attachments"][0]["base64"]).format == "JPEG"
    assert URLS_VARIABLE not in os.environ


def test_notify_command_gives_each_reason_without_the_url(run_notify, webhook, broker):
    webhook.set_status(401)
    with reserve_closed_port() as port:
        result = run_notify(
            f"json://{HOST}:{port}/s3cret",
            f"ntfy://{webhook.address}/s3cret",
            broker.url.replace(BROKER_PASSWORD, "wrong-s3cret"),
            broker.url,
        )
    assert (result.exit_code, "s3cret" in result.output) == (1, False)
    assert "URL 1 (json://) failed: the connection was refused" in result.output
    assert "URL 2 (ntfy://) failed: the server responded with HTTP 401" in result.output
    assert "URL 3 (mqtt://) failed: the server rejected the user name" in result.output
    assert "URL 4 (mqtt://) accepted" in result.output


def test_notify_command_without_a_url_says_what_to_give(run_notify):
    result = run_notify()
    assert (result.exit_code, URLS_VARIABLE in result.output) == (1, True)
