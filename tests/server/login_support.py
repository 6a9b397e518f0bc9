"""Helpers for the tests of the app with a login."""

import queue
import re
import threading
from contextlib import contextmanager
from unittest.mock import patch

from waitress import create_server, wasyncore

from vadflow.review.service import ReviewService
from vadflow.server import serve
from vadflow.server.app import create_login_app
from vadflow.server.credentials import CredentialStore

METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")
TIMEOUT_SECONDS = 30


@contextmanager
def run_review_server(output_directory, port=None, **options):
    """Run `serve_review_app` in a thread, and yield its Flask app and its port."""
    servers = queue.Queue()

    def create_and_publish_server(app, **server_options):
        server = create_server(app, **server_options)
        servers.put((app, server))
        return server

    arguments = output_directory, port, False
    thread = threading.Thread(
        target=serve.serve_review_app, args=arguments, kwargs=options, daemon=True
    )
    with (
        patch.object(serve, "create_server", create_and_publish_server),
        patch.object(serve, "_warm_up_service", lambda _: None),
    ):
        thread.start()
        app, server = servers.get(timeout=TIMEOUT_SECONDS)
        try:
            yield app, int(server.effective_port)
        finally:
            server.task_dispatcher.shutdown()
            server.trigger.pull_trigger(lambda: wasyncore.close_all(server._map))
            thread.join(TIMEOUT_SECONDS)


def build_login_app(output_directory, app_url="http://localhost/"):
    """Return a new app on `output_directory`, as a restart of the server creates it."""
    credentials = CredentialStore(output_directory)
    return create_login_app(ReviewService(output_directory), credentials, app_url)


def get_password_path(output_directory):
    return output_directory / "login" / "password.txt"


def read_password(output_directory):
    return get_password_path(output_directory).read_text().strip()


def parse_csrf_token(html):
    """Return the CSRF token of the login page or of the app's page."""
    return re.search(r'(?:name="csrf_token" value|data-csrf-token)="([^"]+)"', html)[1]


def submit_password(client, password, path="/login", **options):
    """Load the login form with a Flask test client, submit it, and return the response."""
    token = parse_csrf_token(client.get(path, **options).text)
    return client.post(path, data={"password": password, "csrf_token": token}, **options)


def list_route_paths(app):
    """Return a path for each route of `app`, with its variables filled in."""
    return [
        re.sub("<[^>]*>", "1", re.sub(r"<any\((\w+)[^>]*>", r"\1", rule.rule))
        for rule in app.url_map.iter_rules()
    ]
