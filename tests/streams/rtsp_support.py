"""A real RTSP server on a loopback port, and cameras that publish video files to it."""

import base64
import hashlib
import json
import shutil
import signal
import socket
import subprocess
from urllib.parse import quote

import pytest

from tests.pipeline.watch_support import wait_until

HOST = "127.0.0.1"
USERNAME = "viewer"
requires_mediamtx = pytest.mark.skipif(
    not shutil.which("mediamtx"), reason="mediamtx is not installed"
)


def find_free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


class RtspServer:
    """A context manager that runs mediamtx. With `password`, reading a stream requires it.

    `settings` are added to mediamtx's configuration.
    """

    def __init__(self, directory, password=None, **settings):
        self.port, self.password = find_free_port(), password
        self._directory, self._settings = directory, settings
        self._log_path = directory / f"mediamtx-{self.port}.log"
        self._server, self._publishers = None, []

    def __enter__(self):
        self.start_server()
        return self

    def __exit__(self, *_):
        self.kill_server()

    def format_url(self, stream_name, password=None):
        """Return a stream's URL with the server's password, or with `password` as it is."""
        password = password or quote(self.password or "", safe="")
        credentials = f"{USERNAME}:{password}@" if password else ""
        return f"rtsp://{credentials}{HOST}:{self.port}/{stream_name}"

    def start_server(self):
        """Start the server with the current `password`. A restart keeps the port."""
        config_path = self._log_path.with_suffix(".yml")
        config_path.write_text(json.dumps(self._build_config() | self._settings))
        with self._log_path.open("w") as log_file:
            self._server = subprocess.Popen(
                ["mediamtx", config_path], stdout=log_file, stderr=log_file, cwd=self._directory
            )
        self._wait_for_log_text("listener opened", 1, self._server)

    def kill_server(self):
        """Kill the server and its publishers."""
        for process in self._server, *self._publishers:
            process.kill()
            process.wait()
        self._publishers.clear()

    def stall_server(self):
        """Stop the server's process, so that its connections stay open and silent."""
        self._server.send_signal(signal.SIGSTOP)

    def resume_server(self):
        self._server.send_signal(signal.SIGCONT)

    def publish_file(self, path, stream_name, speed=1, loop=True, output_options=("-c", "copy")):
        """Publish a video at `speed` times real time, and return the ffmpeg process."""
        text = f"is publishing to path '{stream_name}'"
        expected_count = self._log_path.read_text().count(text) + 1
        command = ["ffmpeg", "-nostdin", "-v", "fatal", "-readrate", str(speed)]
        command += ["-stream_loop", "-1" if loop else "0", "-i", path, *output_options]
        url = f"rtsp://{HOST}:{self.port}/{stream_name}"
        publisher = subprocess.Popen([*command, "-f", "rtsp", "-rtsp_transport", "tcp", url])
        self._publishers.append(publisher)
        self._wait_for_log_text(text, expected_count, publisher)
        return publisher

    def _build_config(self):
        reader = {"user": "any"}
        if self.password:
            # mediamtx restricts the characters of a password, unless it is given as a hash.
            digest = base64.b64encode(hashlib.sha256(self.password.encode()).digest()).decode()
            reader = {"user": USERNAME, "pass": f"sha256:{digest}"}
        return {
            "rtspAddress": f"{HOST}:{self.port}",
            "rtspTransports": ["tcp"],
            **dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False),
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                reader | {"permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }

    def _wait_for_log_text(self, text, expected_count, process):
        def has_text():
            has_exited = process.poll() is not None
            log_text = self._log_path.read_text()
            is_found = log_text.count(text) >= expected_count
            assert is_found or not has_exited, log_text
            return is_found

        wait_until(has_text)
