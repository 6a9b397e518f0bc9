"""The shipped systemd units, and those that `vadflow service` writes. No service is started."""

import configparser
import shlex
import shutil
import subprocess

import pytest
from huggingface_hub import constants as hub_constants
from pydantic import SecretStr
from typer.testing import CliRunner

from vadflow.cli.commands import app
from vadflow.operations.systemd_units import REVIEW_UNIT, TEMPLATE_DIRECTORY, WATCH_UNIT
from vadflow.streams.urls import resolve_stream_url

NOTIFY_URL = "json://127.0.0.1:9/token-secret"
CAMERAS = "gate:\n  url: rtsp://viewer:${GATE_PASSWORD}@127.0.0.1:9/stream\n"


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """The current directory. Its name has characters that a unit must escape."""
    directory = tmp_path / "100% my cameras"
    directory.mkdir()
    (directory / "cameras.yaml").write_text(CAMERAS)
    monkeypatch.chdir(directory)
    monkeypatch.setenv("GATE_PASSWORD", 'gate-secret"$x')
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    monkeypatch.delenv("VADFLOW_NOTIFY", raising=False)
    for name in "HF_HOME", "HF_HUB_CACHE":
        monkeypatch.setattr(hub_constants, name, str(tmp_path / "models"))
    return directory


def run_service(*arguments):
    return CliRunner().invoke(app, ["service", "--out", "history", *arguments])


def read_service_section(path):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(path.read_text())
    return parser["Service"]


def verify_units(directory):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd-analyze is not installed")
    command = ["systemd-analyze", "verify", directory / WATCH_UNIT, directory / REVIEW_UNIT]
    result = subprocess.run(command, capture_output=True, text=True)
    # An invalid setting is only a warning. The machine's own units may have warnings too.
    assert [line for line in result.stderr.splitlines() if "vadflow" in line] == []
    assert result.returncode == 0


def test_shipped_units_pass_verification():
    verify_units(TEMPLATE_DIRECTORY)


def test_written_units_pass_verification(working_directory):
    result = run_service("--cameras", "cameras.yaml", "--on-event", 'echo "$HOME" 5% \\ ;')
    assert result.exit_code == 0
    verify_units(working_directory / "systemd")


def test_arguments_go_to_their_commands_and_secrets_to_a_private_file(working_directory, tmp_path):
    watch_arguments = ["--cameras", "cameras.yaml", "--keep-days", "7", "--find", "a $5 bill"]
    result = run_service("--notify", NOTIFY_URL, *watch_arguments, "--host", "127.0.0.2")
    assert result.exit_code == 0
    directory = working_directory / "systemd"
    watch, review = (read_service_section(directory / name) for name in (WATCH_UNIT, REVIEW_UNIT))
    expected_arguments = ["watch", "--out", "history", *watch_arguments[:-1], "a $$5 bill"]
    assert shlex.split(watch["ExecStart"])[1:] == expected_arguments
    assert shlex.split(review["ExecStart"])[-2:] == ["--host", "127.0.0.2"]
    assert watch["WorkingDirectory"] == f"{tmp_path}/100%% my cameras"
    writable_paths = shlex.split(watch["ReadWritePaths"])
    assert {f"-{tmp_path}/100%% my cameras/history", f"-{tmp_path}/models"} < set(writable_paths)

    assert "EnvironmentFile" not in review
    assert "-secret" not in repr([dict(watch), dict(review), result.output])
    assert (directory / "watch.env").stat().st_mode & 0o777 == 0o600
    assert (directory / "watch.env").read_text().splitlines()[1:] == [
        'GATE_PASSWORD="gate-secret\\"\\$x"',
        f'VADFLOW_NOTIFY="{NOTIFY_URL}"',
    ]


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://127.0.0.1:9/user=admin_password=gate-secret_channel=1_stream=0.sdp",
        "rtsp://admin:gate-secret@${GATE_HOST}/stream",
        "${GATE_PREFIX}/gate-secret",
    ],
)
def test_source_url_goes_to_the_private_file(working_directory, monkeypatch, source):
    monkeypatch.setenv("GATE_HOST", "127.0.0.1:9")
    monkeypatch.setenv("GATE_PREFIX", "rtsp://127.0.0.1:9")
    assert run_service(source).exit_code == 0
    directory = working_directory / "systemd"
    assert "gate-secret" not in (directory / WATCH_UNIT).read_text()
    escaped_source = source.replace("$", "\\$")
    assert f'VADFLOW_SOURCE="{escaped_source}"' in (directory / "watch.env").read_text()
    command = read_service_section(directory / WATCH_UNIT)["ExecStart"]
    argument = shlex.split(command)[-1].replace("$$", "$")
    monkeypatch.setenv("VADFLOW_SOURCE", source)
    actual, expected = (resolve_stream_url(SecretStr(text), "") for text in (argument, source))
    assert actual == expected


def test_second_run_keeps_the_secrets_that_it_lacks(working_directory, monkeypatch):
    run_service("--cameras", "cameras.yaml", "--notify", NOTIFY_URL)
    text = (working_directory / "systemd/watch.env").read_text()
    monkeypatch.delenv("GATE_PASSWORD")
    result = run_service("--cameras", "cameras.yaml", "--digest", "07:30")
    assert result.exit_code == 0
    assert (working_directory / "systemd/watch.env").read_text() == text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recorder", "--once"], "Omit --once"),
        (["recorder", "--keep-day", "7"], "No such option"),
        (["recorder", "--max-disk", "50"], "--max-disk must"),
        (["recorder", "--digest", "07:30"], "--digest needs a target"),
        (["--notify", NOTIFY_URL, "ntfy://127.0.0.1:9/gate-secret"], "repeat --notify"),
        (["viewer:gate-secret@127.0.0.1:9/stream"], "must be a directory, or a URL"),
        (["recorder", "--on-event", "curl http://127.0.0.1:9/gate-secret"], "in a script"),
        (["recorder", "--public-url", "http://a:gate-secret@127.0.0.1"], "no password"),
        (["--cameras", "typo.yaml"], "typo.yaml"),
        ([], "Give a SOURCE or --cameras"),
    ],
)
def test_invalid_arguments_write_no_unit(working_directory, arguments, message):
    result = run_service(*arguments)
    assert result.exit_code in (1, 2)
    assert message in result.stderr
    assert "gate-secret" not in result.output
    assert not (working_directory / "systemd").exists()
