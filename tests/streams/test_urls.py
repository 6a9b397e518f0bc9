"""Stream URLs, and the cameras file's `url`."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from pydantic import SecretStr

from vadflow.cameras.config import format_camera_directory, match_camera_name, read_cameras_file
from vadflow.core.errors import VadflowError
from vadflow.streams.live_cameras import add_source_camera
from vadflow.streams.urls import resolve_stream_url

SEGMENT_NAME = "2027-01-09/22/2027-01-09T22.13.57+0100.mp4"
PASSWORDS = ["p@ss", "a:b", "a/b", "12/34", "a#b", "a?b", "100%", "a$b", "a b", "p@s:s/#%$+wü"]


def resolve_url(text):
    url, _ = resolve_stream_url(SecretStr(text), "The URL")
    return url.get_secret_value()


def read_cameras(tmp_path, text):
    (tmp_path / "cameras.yaml").write_text(text)
    return read_cameras_file(tmp_path / "cameras.yaml")


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize("address", ["gate.example", "gate:8554", "[::1]:554", "${HOST}"])
def test_password_is_escaped_whether_literal_or_in_a_variable(password, address, monkeypatch):
    monkeypatch.setenv("PASSWORD", password)
    monkeypatch.setenv("HOST", "10.0.0.2:554")
    for text in password, "${PASSWORD}":
        parts = urlsplit(resolve_url(f"RTSP://viewer:{text}@{address}/a/b?channel=1"))
        assert (parts.scheme, parts.path, parts.query) == ("rtsp", "/a/b", "channel=1")
        assert (parts.username, unquote(parts.password)) == ("viewer", password)
        assert parts.netloc.endswith("@" + address.replace("${HOST}", "10.0.0.2:554"))


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://viewer:p%40ss@gate/stream",
        "rtsps://10.0.0.2:7441/token?enableSrtp",
        "rtsp://gate:554/live?user=a&password=b@c",
        "rtsp://viewer:secret@10.0.0.2/camera@1",
    ],
)
def test_valid_url_is_unchanged_also_in_a_variable(url, monkeypatch):
    monkeypatch.setenv("GATE_URL", url)
    assert resolve_url(url) == resolve_url("${GATE_URL}") == url


@pytest.mark.parametrize(
    ("password", "host"),
    [("P@ss.word#1", "gate"), ("P@ss.word/1", "10.0.0.2"), ("ab@cd?e=f", "10.0.0.2")],
)
def test_part_of_a_password_is_never_the_host(password, host):
    parts = urlsplit(resolve_url(f"rtsp://admin:{password}@{host}/stream"))
    assert (unquote(parts.password), parts.hostname, parts.path) == (password, host, "/stream")


@pytest.mark.parametrize("password", ["P@ss.word/1", "ab@cd?e=f", "12/e=f"])
def test_ambiguous_url_is_rejected_until_the_password_is_a_variable(password, monkeypatch):
    with pytest.raises(VadflowError, match=r"ambiguous.* in a variable") as error:
        resolve_url(f"rtsp://admin:{password}@gate/stream")
    assert password not in str(error.value)
    monkeypatch.setenv("PASSWORD", password)
    parts = urlsplit(resolve_url("rtsp://admin:${PASSWORD}@gate/stream@1"))
    assert (unquote(parts.password), parts.hostname) == (password, "gate")


def test_variable_is_never_decoded_or_expanded_twice(monkeypatch):
    monkeypatch.setenv("PASSWORD", "%40&${HOME}")
    escaped = "%2540%26%24%7BHOME%7D"
    url = "rtsp://a:${PASSWORD}@gate/live?password=${PASSWORD}"
    assert resolve_url(url) == url.replace("${PASSWORD}", escaped)


def test_unset_variable_fails_only_when_the_url_is_resolved(tmp_path, monkeypatch):
    monkeypatch.delenv("PASSWORD", raising=False)
    cameras = read_cameras(tmp_path, "gate:\n  url: rtsp://a:${PASSWORD}@gate/live")
    with pytest.raises(VadflowError, match="PASSWORD, which is not set"):
        resolve_stream_url(cameras["gate"].url, "The URL")


def test_camera_needs_a_url_or_files(tmp_path):
    with pytest.raises(VadflowError, match="give the camera's `url`, or the `files`"):
        read_cameras(tmp_path, "gate: {fps: 5}")


def test_segment_belongs_to_its_camera_whatever_other_patterns_match(tmp_path):
    names = ["Tür 1", "Tür/1", "Tür_1", "..", "門" * 200]
    text = "".join(f'"{name}": {{url: "rtsp://gate"}}\n' for name in names)
    cameras = read_cameras(tmp_path, text + 'other: {files: "*01*"}')
    for name in names:
        directory = format_camera_directory(name)
        (tmp_path / directory).mkdir()
        assert match_camera_name(f"{directory}/{SEGMENT_NAME}", None, cameras) == name


@pytest.mark.parametrize("part_count", [1, 2, 3, 4])
def test_segment_belongs_to_its_camera_whichever_directory_is_scanned(tmp_path, part_count):
    cameras = read_cameras(tmp_path, 'gate: {url: "rtsp://gate"}\nother: {files: "*.mp4"}')
    path = Path("/history/segments/gate", SEGMENT_NAME)
    assert match_camera_name("/".join(path.parts[-part_count:]), path, cameras) == "gate"


def test_source_url_is_named_after_its_host_or_its_camera(tmp_path):
    url = SecretStr("rtsp://a:hunter2@Gate.example:554/user=a_password=hunter2")
    cameras = add_source_camera({}, url)
    assert list(cameras) == ["gate.example"]
    assert "hunter2" not in repr(cameras)
    for text in 'yard: {files: "*"}', f'yard: {{url: "{url.get_secret_value()}"}}':
        cameras = add_source_camera(read_cameras(tmp_path, text), url)
        assert {name: camera.url for name, camera in cameras.items()} == {"yard": url}
