"""Real notification targets on loopback: an HTTP server and a mosquitto broker."""

import json
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import time
from typing import NamedTuple

import paho.mqtt.client as mqtt
import pytest

from tests.pipeline.watch_support import TIMEOUT_SECONDS, wait_until

HOST = "127.0.0.1"
BROKER_USER, BROKER_PASSWORD = "owner", "broker-s3cret"
MQTT_TOPIC = "vadflow/events"


class Request(NamedTuple):
    path: str
    headers: dict[str, str]
    body: bytes
    arrival_time: float


class Webhook(ThreadingHTTPServer):
    """Responds with `select_response(request)`, and records the requests that it accepts."""

    def __init__(self):
        super().__init__((HOST, 0), _WebhookHandler)
        self.requests, self.rejected_requests = [], []
        self.select_response = lambda request: (200, b"{}")
        self.address = f"{HOST}:{self.server_port}"
        self.url = f"json://{self.address}/hook"

    @property
    def messages(self):
        return [json.loads(request.body) for request in self.requests]

    def set_status(self, status):
        self.select_response = lambda request: (status, b"{}")

    def wait_for_messages(self, count):
        wait_until(lambda: len(self.requests) >= count)
        return self.messages


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(self.path, dict(self.headers), body, time())
        status, response = self.server.select_response(request)
        (self.server.requests if status == 200 else self.server.rejected_requests).append(request)
        self.send_response(status)
        self.send_header("Content-Length", str(len(response)))
        self.end_headers()
        self.wfile.write(response)

    def log_message(self, *_):
        pass


class Broker:
    """A broker's Apprise `url`, and the JSON `messages` that a subscriber has received."""

    def __init__(self, port):
        self.port, self.messages = port, []
        self.url = f"mqtt://{BROKER_USER}:{BROKER_PASSWORD}@{HOST}:{port}/{MQTT_TOPIC}"

    def wait_for_messages(self, count):
        wait_until(lambda: len(self.messages) >= count)
        return self.messages


@contextmanager
def run_webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def reserve_closed_port():
    """Yield a port that refuses connections, and that no other program can take meanwhile."""
    with socket.socket() as reserved:
        reserved.bind((HOST, 0))
        yield reserved.getsockname()[1]


@contextmanager
def run_broker(directory):
    """Yield a `Broker` that requires a password. Skip the test if mosquitto is missing."""
    executable = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
    if not (executable and shutil.which("mosquitto_passwd")):
        pytest.skip("mosquitto is not installed")
    with reserve_closed_port() as port:
        config_path = _write_broker_config(directory, port)
    with subprocess.Popen([executable, "-c", config_path], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: process.poll() is not None or _is_listening(port))
            broker = Broker(port)
            with _subscribe_to_topic(broker):
                yield broker
        finally:
            process.terminate()


def _write_broker_config(directory, port):
    password_path, config_path = directory / "passwords", directory / "mosquitto.conf"
    command = ["mosquitto_passwd", "-b", "-c", password_path, BROKER_USER, BROKER_PASSWORD]
    subprocess.run(command, check=True, capture_output=True)
    # As root, mosquitto would otherwise switch to a user who cannot read the password file.
    config_path.write_text(f"listener {port} {HOST}\npassword_file {password_path}\nuser root\n")
    return config_path


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


@contextmanager
def _subscribe_to_topic(broker):
    client, subscribed = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), threading.Event()
    client.username_pw_set(BROKER_USER, BROKER_PASSWORD)
    client.on_connect = lambda *_: client.subscribe(MQTT_TOPIC, qos=1)
    client.on_subscribe = lambda *_: subscribed.set()
    client.on_message = lambda _client, _data, item: broker.messages.append(
        json.loads(item.payload)
    )
    client.connect(HOST, broker.port)
    client.loop_start()
    try:
        assert subscribed.wait(TIMEOUT_SECONDS)
        yield
    finally:
        client.disconnect()
        client.loop_stop()
