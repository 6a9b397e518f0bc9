"""The real server as another computer sees it: from a second network namespace, over a veth pair.

A namespace belongs to a thread, and the threads and processes that it starts inherit it.
"""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from itertools import product
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from tests.server.login_support import (
    METHODS,
    TIMEOUT_SECONDS,
    list_route_paths,
    parse_csrf_token,
    read_password,
    run_review_server,
)

SERVER_ADDRESS = "192.0.2.1"
CLIENT_ADDRESS = "192.0.2.2"
VIDEO = "ch01_20270103140000.mp4"
UNAUTHORIZED_BODY = "You are not logged in. Reload the page to log in."


def run_ip_commands(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@pytest.fixture(scope="module")
def namespaces():
    """Yield a `server` and a `client` executor, whose namespaces reach only each other."""
    if not shutil.which("ip") or not hasattr(os, "unshare"):
        pytest.skip("network namespaces need Linux and iproute2")
    with ThreadPoolExecutor(1) as server, ThreadPoolExecutor(1) as client:
        try:
            for executor in (server, client):
                executor.submit(os.unshare, os.CLONE_NEWNET).result()
            client_thread_id = client.submit(threading.get_native_id).result()
            command = f"link add name lan type veth peer name lan netns {client_thread_id}"
            server.submit(run_ip_commands, command).result()
        except (PermissionError, subprocess.CalledProcessError) as error:
            pytest.skip(f"creating connected network namespaces is not permitted: {error}")
        for executor, address in [(server, SERVER_ADDRESS), (client, CLIENT_ADDRESS)]:
            commands = f"address add {address}/24 dev lan", "link set lan up", "link set lo up"
            executor.submit(run_ip_commands, *commands).result()
        yield SimpleNamespace(server=server, client=client)


@contextmanager
def run_server_in_namespace(executor, output_directory, **options):
    with ExitStack() as stack:
        server = run_review_server(output_directory, **options)
        yield executor.submit(stack.enter_context, server).result()


def send_request(executor, port, method, path, body=None, headers=(), host=SERVER_ADDRESS):
    """Return the response that `executor`'s namespace gets, with its body as `text`."""

    def connect_and_send():
        with closing(HTTPConnection(host, port, TIMEOUT_SECONDS)) as connection:
            connection.request(method, path, body, dict(headers))
            response = connection.getresponse()
            response.text = response.read().decode(errors="replace")
            return response

    return executor.submit(connect_and_send).result()


def get_cookie_header(response):
    return {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_no_route_gives_anything_without_login(namespaces, output_directory, host):
    with run_server_in_namespace(namespaces.server, output_directory, host=host) as (app, port):

        def request(*arguments):
            return send_request(namespaces.client, port, *arguments)

        form = request("GET", "/login")
        token = parse_csrf_token(form.text)
        # The login form's cookie and token are all that a visitor can obtain.
        visitor_headers = get_cookie_header(form) | {"X-CSRFToken": token}
        local_headers = {"Host": "localhost", "X-Forwarded-For": "127.0.0.1"}
        query = f"?video={VIDEO}&start=0&frame=0"
        paths = [*list_route_paths(app), "/history.sqlite", "/login/password.txt"]
        for path, method, headers in product(paths, METHODS, [visitor_headers, local_headers]):
            response = request(method, path + query, None, headers)
            if response.status == 303:
                assert path in ("/", "/login")
                assert response.headers["Location"].startswith("/login?")
            elif path == "/login":
                assert "ch01" not in response.text
                assert str(output_directory) not in response.text
            else:
                expected_body = "" if method == "HEAD" else UNAUTHORIZED_BODY
                assert (response.status, response.text) == (401, expected_body), (method, path)

        body = urlencode({"password": read_password(output_directory)})
        headers = visitor_headers | {"Content-Type": "application/x-www-form-urlencoded"}
        owner_headers = get_cookie_header(request("POST", "/login", body, headers))
        assert request("GET", f"/original{query}", None, owner_headers).status == 200


@pytest.mark.parametrize("options", [{}, {"public_url": "https://home.test/"}])
def test_server_without_host_option_is_unreachable(namespaces, output_directory, options):
    with run_server_in_namespace(namespaces.server, output_directory, **options) as (_, port):
        response = send_request(namespaces.server, port, "GET", "/review", host="127.0.0.1")
        assert response.status in (401, 403)
        with pytest.raises(ConnectionRefusedError):
            send_request(namespaces.client, port, "GET", "/review")
