"""The login without a browser: credentials, sessions, CSRF, throttling and proxies."""

import os
import re
import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.server.login_support import (
    build_login_app,
    get_password_path,
    list_route_paths,
    parse_csrf_token,
    read_password,
    submit_password,
)
from vadflow.core.errors import VadflowError
from vadflow.server.credentials import CredentialStore
from vadflow.server.throttling import AttemptThrottle

SECONDS_PER_DAY = 86_400


@pytest.fixture
def app(output_directory):
    return build_login_app(output_directory)


@pytest.fixture
def owner(app, output_directory):
    """A client that is logged in."""
    client = app.test_client()
    assert submit_password(client, read_password(output_directory)).location == "/"
    return client


@pytest.fixture
def advance_clock(monkeypatch):
    def advance_by_seconds(seconds):
        read_time = time.time
        monkeypatch.setattr(time, "time", lambda: read_time() + seconds)

    return advance_by_seconds


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def copy_session(client, app):
    """Return a client of `app` that has the session cookie of `client`."""
    cookie = client.get_cookie(client.application.config["SESSION_COOKIE_NAME"])
    copy = app.test_client()
    copy.set_cookie(app.config["SESSION_COOKIE_NAME"], cookie.value)
    return copy


def test_generated_password_is_private_random_and_kept(tmp_path):
    directories = [tmp_path / "a", tmp_path / "b", tmp_path / "a"]
    passwords = []
    for directory in directories:
        directory.mkdir(exist_ok=True)
        credentials = CredentialStore(directory)
        passwords.append(read_password(directory))
        assert {get_mode(path) for path in credentials.directory.iterdir()} == {0o600}
        assert get_mode(credentials.directory) == 0o700
    assert re.fullmatch("[a-z]{4}(-[a-z]{4}){3}", passwords[0])
    assert passwords[0] == passwords[2] != passwords[1]


def test_readable_password_file_is_repaired_or_rejected(tmp_path, monkeypatch):
    path = CredentialStore(tmp_path).password_path
    path.chmod(0o644)
    CredentialStore(tmp_path)
    assert get_mode(path) == 0o600
    path.chmod(0o640)
    monkeypatch.setattr(Path, "chmod", lambda *_: None)  # As on a FAT file system.
    with pytest.raises(VadflowError, match=r"Other users can access .*password\.txt"):
        CredentialStore(tmp_path)


@pytest.mark.parametrize("text", ["", "\n", "short", "first line\nsecond line"])
def test_invalid_password_file_admits_nobody(app, owner, output_directory, text):
    get_password_path(output_directory).write_text(text)
    for response in (owner.get("/review"), submit_password(app.test_client(), text)):
        assert response.status_code == 503
        assert str(output_directory) not in response.text
    with pytest.raises(VadflowError, match="one line of at least 8 characters"):
        CredentialStore(output_directory)


def test_session_survives_restart_and_has_persistent_cookie(owner, output_directory):
    cookie = owner.get_cookie(owner.application.config["SESSION_COOKIE_NAME"])
    assert cookie.expires.timestamp() > time.time() + 89 * SECONDS_PER_DAY
    assert (cookie.http_only, cookie.same_site, cookie.secure) == (True, "Lax", False)
    assert copy_session(owner, build_login_app(output_directory)).get("/review").status_code == 200


def test_replacing_or_deleting_password_ends_sessions(app, owner, output_directory):
    old_password, path = read_password(output_directory), get_password_path(output_directory)
    path.write_bytes("\ufeffcafe\u0301 au lait\r\n".encode())
    assert owner.get("/review").status_code == 401
    assert owner.get("/").location == "/login?notice=expired"
    assert submit_password(owner, old_password).status_code == 401
    assert submit_password(owner, "caf\xe9 au lait ").location == "/"
    path.unlink()
    assert owner.get("/review").status_code == 401
    assert submit_password(owner, read_password(output_directory)).location == "/"


def test_logout_revokes_only_its_session(app, owner, output_directory):
    other_device, copy = app.test_client(), copy_session(owner, app)
    submit_password(other_device, read_password(output_directory))
    headers = {"X-CSRFToken": parse_csrf_token(owner.get("/").text)}
    assert owner.post("/logout", headers=headers).status_code == 204
    statuses = [client.get("/review").status_code for client in (owner, copy, other_device)]
    assert statuses == [401, 401, 200]


def test_session_expires_90_days_after_last_page_load(owner, output_directory):
    (path,) = (output_directory / "login/sessions").iterdir()

    def age_session(days):
        os.utime(path, (0, path.stat().st_mtime - days * SECONDS_PER_DAY))

    for _ in range(2):
        age_session(60)
        response = owner.get("/")
        assert response.status_code == 200
        assert "Set-Cookie" in response.headers
    age_session(91)
    assert owner.get("/review").status_code == 401
    submit_password(owner, read_password(output_directory))
    assert not path.exists()


def test_copied_history_has_its_own_cookie_and_sessions(app, output_directory, tmp_path):
    other_app = build_login_app(shutil.copytree(output_directory, tmp_path / "copy"))
    assert other_app.config["SESSION_COOKIE_NAME"] != app.config["SESSION_COOKIE_NAME"]
    client = app.test_client()
    submit_password(client, read_password(output_directory))
    assert copy_session(client, other_app).get("/review").status_code == 401


def test_every_post_requires_csrf_token_of_its_session(app, owner, output_directory):
    foreign_token = parse_csrf_token(app.test_client().get("/login").text)
    paths = [path for path in list_route_paths(app) if app.url_map.bind("").test(path, "POST")]
    assert {"/login", "/logout", "/export"} < set(paths)
    for headers in ({}, {"X-CSRFToken": foreign_token}):
        for path in set(paths) - {"/login"}:
            assert owner.post(path, json={}, headers=headers).status_code == 403
        # A cross-site POST has no cookie, and its response must not replace the owner's.
        data = {"password": read_password(output_directory)}
        response = app.test_client().post("/login", data=data, headers=headers)
        assert response.location == "/login?notice=invalid-form"
        assert "Set-Cookie" not in response.headers
    assert owner.get("/review").status_code == 200


def test_csrf_token_is_valid_after_a_week_and_a_restart(owner, output_directory, advance_clock):
    headers = {"X-CSRFToken": parse_csrf_token(owner.get("/").text)}
    advance_clock(7 * SECONDS_PER_DAY)
    client = copy_session(owner, build_login_app(output_directory))
    assert client.post("/logout", headers=headers).status_code == 204


def test_throttle_ignores_forwarding_headers_and_spares_other_clients(
    app, owner, output_directory, advance_clock
):
    client, password = app.test_client(), read_password(output_directory)
    for attempt in range(5):
        address = f"192.0.2.{attempt}"
        headers = {"X-Forwarded-For": address, "X-Real-IP": address, "Forwarded": f"for={address}"}
        assert submit_password(client, "incorrect", headers=headers).status_code == 401
    response = submit_password(client, password)
    assert response.status_code == 429
    assert "Try again in 1 min" in response.text
    assert owner.get("/review").status_code == 200  # It has the same address, as behind a proxy.
    other_address = {"REMOTE_ADDR": "192.0.2.9"}
    assert submit_password(app.test_client(), password, environ_base=other_address).location == "/"
    advance_clock(61)
    assert submit_password(client, password).location == "/"


def test_successful_logins_are_not_throttled(app, output_directory):
    for _ in range(6):
        assert submit_password(app.test_client(), read_password(output_directory)).location == "/"


@pytest.mark.parametrize(
    ("address_format", "expected_count"),
    [("192.0.2.1", 5), ("2001:db8::{}", 5), ("192.0.2.{}", 200), ("::ffff:192.0.2.{}", 200)],
)
def test_concurrent_attempts_do_not_exceed_limits(address_format, expected_count):
    with ThreadPoolExecutor(8) as pool:
        addresses = map(address_format.format, range(250))
        delays = list(pool.map(AttemptThrottle().acquire_attempt, addresses))
    assert delays.count(0) == expected_count


def test_login_keeps_query_and_redirects_only_to_the_page(app, output_directory):
    client, query = app.test_client(), "?event=e1&next=%2F%2Fother.test"
    login_path = client.get(f"/{query}").location
    assert login_path == f"/login{query}"
    assert submit_password(client, read_password(output_directory), login_path).location == (
        f"/{query}"
    )
    assert client.get(login_path).location == f"/{query}"
    assert client.get("/events//e1/clip").status_code == 404


@pytest.mark.parametrize("prefix", ["", "/home/cameras", "/review", "/login"])
@pytest.mark.parametrize("strips_prefix", [True, False])
def test_public_url_sets_redirects_and_cookie(output_directory, prefix, strips_prefix):
    app = build_login_app(output_directory, f"https://home.test{prefix}/")
    client = app.test_client(use_cookies=False)
    root = "" if strips_prefix else prefix
    headers = {"Host": "127.0.0.1:8710", "X-Forwarded-Host": "other.test"}
    assert client.get(f"{root}/?event=1", headers=headers).location == f"{prefix}/login?event=1"

    response = client.get(f"{root}/login", headers=headers)
    data = {"password": read_password(output_directory)}
    data["csrf_token"] = parse_csrf_token(response.text)
    headers["Cookie"] = response.headers["Set-Cookie"].partition(";")[0]
    response = client.post(f"{root}/login?event=1", data=data, headers=headers)
    assert response.location == f"{prefix}/?event=1"

    headers["Cookie"], *attributes = response.headers["Set-Cookie"].split("; ")
    assert {"Secure", "HttpOnly", f"Path={prefix}/"} < set(attributes)
    assert client.get(f"{root}/", headers=headers).mimetype == "text/html"
    response = client.get(f"{root}/review", headers=headers)
    assert response.is_json
    assert response.cache_control.private
