"""Mistakes in giving a live camera: each error names a remedy, and none quotes the password."""

from pathlib import Path

import pytest

from tests.pipeline.recorder_support import run_command

SECRET = "hunter2"
URL = f"rtsp://viewer:{SECRET}@127.0.0.1:1/live?password={SECRET}"


@pytest.fixture(autouse=True)
def _enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def assert_clean_error(result, expected_text):
    assert isinstance(result.exception, SystemExit)
    assert result.exit_code
    assert expected_text in result.output
    assert SECRET not in result.output
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["scan", URL], "vadflow watch URL"),
        (["scan", "in", "--normal", URL], "vadflow watch URL"),
        (["watch", "in", "--cameras", URL], "vadflow watch URL"),
        (["watch", URL, URL], "extra argument"),
        (["watch", URL, "--once"], "never ends"),
        (["watch", URL.replace("rtsp", "http")], "must be a directory, or a URL"),
        (["watch", URL.removeprefix("rtsp://")], "must be a directory, or a URL"),
        (["watch", f"rtsp://viewer:{SECRET}/live"], "no valid host"),
        (["watch", URL.replace("viewer", "${UNSET_USER}")], "UNSET_USER, which is not set"),
        (["watch"], "nothing to watch"),
    ],
)
def test_misplaced_or_invalid_url(arguments, expected_text):
    assert_clean_error(run_command(*arguments, "--out", "out"), expected_text)


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        (f"gate:\n  url: {URL}\n   fps: 5", "not valid YAML at line 3"),
        (f'gate:\n  url: "{URL}', "not valid YAML"),
        (f"gate: {URL}", "has no settings"),
        (f"gate:\n  url:{URL}", "has no settings"),
        (f"{URL}:\n  fps: 5", "has a URL as its name"),
        (f"gate: {{url: rtsp://a:b,{SECRET}@127.0.0.1/live}}", "part of a URL"),
        (f"gate: {{url: rtsp://127.0.0.1/password=a,{SECRET}}}", "part of a URL"),
        (f"gate:\n  files: {URL}", "as `url`"),
        (f"gate:\n  URL: {URL}", "Valid keys"),
        (f"gate:\n  url:\n  - {URL}", "gate.url"),
        (f"gate:\n  url: {URL.removeprefix('rtsp://')}", "must start with rtsp://"),
    ],
)
def test_invalid_cameras_file(text, expected_text):
    Path("cameras.yaml").write_text(text)
    result = run_command("watch", "--cameras", "cameras.yaml", "--out", "out")
    assert_clean_error(result, expected_text)


def test_directory_with_live_cameras_is_rejected():
    Path("cameras.yaml").write_text(f"gate:\n  url: {URL}")
    result = run_command("watch", "in", "--cameras", "cameras.yaml", "--out", "out")
    assert_clean_error(result, "either a directory or live cameras")
