"""Serving the app under a path prefix, whether or not the proxy strips it from requests."""

from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask


def install_path_prefix(app: Flask, prefix: str) -> None:
    """Make `app` accept paths with and without `prefix`, and build URLs with it.

    `prefix` is empty, or has a leading slash and no trailing one.
    """
    wsgi_app = app.wsgi_app

    def strip_path_prefix(
        environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]:
        path = environ.get("PATH_INFO", "")
        # A prefix such as /review or /events is also the start of one of the app's own routes.
        is_route = app.url_map.bind("").test(path or "/", environ["REQUEST_METHOD"])
        if not is_route and f"{path}/".startswith(f"{prefix}/"):
            path = path.removeprefix(prefix)
        return wsgi_app(environ | {"SCRIPT_NAME": prefix, "PATH_INFO": path or "/"}, start_response)

    app.wsgi_app = strip_path_prefix  # type: ignore[method-assign]
