"""`review`'s --host and --public-url, what it prints, and its start beside a new watch."""

import shutil
import socket
from ipaddress import ip_address
from types import SimpleNamespace
from unittest.mock import MagicMock

import psutil
import pytest

from tests.server.login_support import get_password_path, read_password
from vadflow.core.errors import VadflowError, logger
from vadflow.pipeline.locking import hold_watch_lock
from vadflow.server import addresses, history_wait, serve
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey

INTERFACES = {
    "lo": ["127.0.0.1", "::1"],
    "docker0": ["172.17.0.1"],
    "cameras": ["198.51.100.1"],
    "unplugged": ["203.0.113.1"],
    "lan": ["fe80::1%lan", "2001:db8::1", "192.0.2.1"],
}


@pytest.fixture
def fake_interfaces(monkeypatch, tmp_path):
    """Return the interfaces that psutil then reports. `lan` has the default route."""
    interfaces = dict(INTERFACES)

    def list_addresses():
        return {
            name: [
                SimpleNamespace(
                    family=socket.AF_INET6 if ":" in text else socket.AF_INET, address=text
                )
                for text in texts
            ]
            for name, texts in interfaces.items()
        }

    stats = {name: SimpleNamespace(isup=name != "unplugged") for name in interfaces}
    monkeypatch.setattr(psutil, "net_if_addrs", list_addresses)
    monkeypatch.setattr(psutil, "net_if_stats", lambda: stats)
    route_table_path = tmp_path / "route"
    route_table_path.write_text("Iface\tDestination\ncameras\t006433C6\t0\nlan\t00000000\t0\n")
    monkeypatch.setattr(addresses, "IPV4_ROUTE_TABLE_PATH", route_table_path)
    return interfaces


@pytest.fixture
def start_without_socket(monkeypatch, capsys, fake_interfaces):
    """Return a function that runs `serve_review_app` up to its loop, and returns its output."""

    def create_fake_socket(address, **_):
        listener = MagicMock()
        listener.__enter__().getsockname.return_value = address
        return listener

    def start_and_read_output(output_directory, **options):
        serve.serve_review_app(output_directory, None, False, **options)
        return capsys.readouterr().out

    monkeypatch.setattr(socket, "create_server", create_fake_socket)
    monkeypatch.setattr(serve, "_run_server", lambda *_: None)
    monkeypatch.setattr(logger, "warning", lambda message, *values: print(message % values))
    return start_and_read_output


def get_app_url(output_directory):
    return EventStore(output_directory).metadata.get_value(MetadataKey.APP_URL)


@pytest.mark.parametrize(
    ("options", "expected_url", "expects_warning"),
    [
        ({"host": "0.0.0.0"}, "http://192.0.2.1:8710/", True),
        ({"host": "[::]"}, "http://192.0.2.1:8710/", True),
        ({"host": "2001:db8::1"}, "http://[2001:db8::1]:8710/", True),
        ({"public_url": " HTTPS://Home.Test/Cameras"}, "https://home.test/Cameras/", False),
        ({"public_url": "https://home.test", "host": "0.0.0.0"}, "https://home.test/", True),
        ({"public_url": "http://home.test:81//"}, "http://home.test:81/", True),
        ({"public_url": "http://127.0.0.1:8710"}, "http://127.0.0.1:8710/", False),
    ],
)
def test_login_stores_url_and_prints_no_password(
    start_without_socket, output_directory, options, expected_url, expects_warning
):
    output = start_without_socket(output_directory, **options)
    assert get_app_url(output_directory) == expected_url
    assert expected_url in output.splitlines()
    assert str(get_password_path(output_directory)) in output
    assert read_password(output_directory) not in output
    assert ("plain HTTP is not encrypted" in output) == expects_warning


@pytest.mark.parametrize("host", [None, "localhost", "::1", "127.0.0.2"])
def test_loopback_host_has_token_and_no_login(start_without_socket, output_directory, host):
    assert "Only this computer" in start_without_socket(output_directory, host=host)
    assert get_app_url(output_directory) is None
    assert not get_password_path(output_directory).exists()


def test_reachable_host_is_the_best_remaining_interface(fake_interfaces):
    for interface, expected_host in [
        ("lan", "198.51.100.1"),
        ("cameras", "172.17.0.1"),
        ("docker0", socket.gethostname()),
    ]:
        del fake_interfaces[interface]
        assert str(addresses.find_reachable_host(ip_address("0.0.0.0"))) == expected_host


@pytest.mark.parametrize("host", ["", "*", "192.0.2.1:8080", "http://192.0.2.1"])
def test_invalid_host_raises(tmp_path, host):
    with pytest.raises(VadflowError, match=r"--host .* is not an IP address"):
        serve.serve_review_app(tmp_path, None, False, host=host)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "home.test",
        "ftp://home.test",
        "https://user:secret@home.test",
        "https://home.test/?secret",
        "https://home.test//other.test",
        "https://home.test/a/../b",
        "https://home.test:99999",
        "http://0.0.0.0:8710",
    ],
)
def test_invalid_public_url_raises_without_repeating_it(tmp_path, url):
    with pytest.raises(VadflowError, match="--public-url must be") as error:
        serve.serve_review_app(tmp_path, None, False, public_url=url)
    assert "secret" not in str(error.value)


@pytest.fixture
def clock(monkeypatch):
    """A fake clock for `wait_for_history`, which calls `on_sleep` after each of its sleeps."""
    clock = SimpleNamespace(now=0, on_sleep=lambda: None, monotonic=lambda: clock.now)

    def advance_clock(seconds):
        clock.now += seconds
        clock.on_sleep()

    clock.sleep = advance_clock
    monkeypatch.setattr(history_wait, "time", clock)
    return clock


def test_review_waits_while_a_watch_holds_the_lock(
    start_without_socket, scan_root, tmp_path, clock
):
    directory = tmp_path / "history"
    watch_lock = hold_watch_lock(directory)
    steps = {
        10: watch_lock.__enter__,
        70: lambda: shutil.copy(scan_root / "out/history.sqlite", directory),
    }
    clock.on_sleep = lambda: steps.get(clock.now, lambda: None)()
    assert f"Review {directory} at" in start_without_socket(directory)
    watch_lock.__exit__(None, None, None)
    assert clock.now == 70


@pytest.mark.parametrize("has_failed_watch", [False, True])
def test_review_raises_if_no_watch_runs(start_without_socket, tmp_path, clock, has_failed_watch):
    directory = tmp_path / "history"
    if has_failed_watch:
        with hold_watch_lock(directory):
            pass
    with pytest.raises(VadflowError, match=r"has no history\.sqlite"):
        start_without_socket(directory, host="0.0.0.0")
    assert clock.now == history_wait.WATCH_START_TIMEOUT_SECONDS
    assert directory.exists() == has_failed_watch
