"""The Flask application: its routes, its page and its error responses."""

from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from flask import Flask, Response
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException

from vadflow.core.errors import VadflowError
from vadflow.report.template import render_template
from vadflow.review.service import ReviewService
from vadflow.server.area_routes import create_area_blueprint
from vadflow.server.credentials import CredentialStore
from vadflow.server.export_routes import create_export_blueprint
from vadflow.server.login import PAGE_ENDPOINT, get_csrf_token, install_login
from vadflow.server.media_routes import create_media_blueprint
from vadflow.server.path_prefix import install_path_prefix
from vadflow.server.review_routes import create_review_blueprint
from vadflow.server.search_routes import create_search_blueprint
from vadflow.server.security import (
    MAX_REQUEST_BYTES,
    get_csp_nonce,
    install_security_headers,
    install_token_check,
)
from vadflow.server.transcoding import SEGMENT_SECONDS
from vadflow.server.verdict_routes import create_verdict_blueprint

TEMPLATE_PATH = Path(__file__).with_name("page") / "app.html"
BLUEPRINT_FACTORIES = (
    create_review_blueprint,
    create_media_blueprint,
    create_verdict_blueprint,
    create_search_blueprint,
    create_area_blueprint,
    create_export_blueprint,
)


def create_app(service: ReviewService, token: str) -> Flask:
    """Return the review app for loopback, with every route under `/<token>/`."""
    app = _create_unguarded_app(service, url_prefix=f"/{token}")
    install_token_check(app, token)
    return app


def create_login_app(service: ReviewService, credentials: CredentialStore, app_url: str) -> Flask:
    """Return the review app behind a login. `app_url` is where browsers reach it."""
    app = _create_unguarded_app(service, url_prefix="")
    url = urlsplit(app_url)
    install_path_prefix(app, url.path.removesuffix("/"))
    install_login(app, credentials, url)
    return app


def _create_unguarded_app(service: ReviewService, url_prefix: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    # Merging redirects to an absolute URL, whose scheme and host are wrong behind a proxy.
    app.url_map.merge_slashes = False
    install_security_headers(app)
    for create_blueprint in BLUEPRINT_FACTORIES:
        app.register_blueprint(create_blueprint(service), url_prefix=url_prefix)
    app.add_url_rule(f"{url_prefix}/", PAGE_ENDPOINT, _render_page)
    for error_type in (VadflowError, OSError, ValidationError, HTTPException):
        app.register_error_handler(error_type, _create_error_response)
    return app


def _render_page() -> str:
    return render_template(
        TEMPLATE_PATH,
        nonce=get_csp_nonce(),
        csrf_token=get_csrf_token(),
        segment_seconds=SEGMENT_SECONDS,
    )


def _create_error_response(error: Exception) -> Response:
    """Return the error as plain text, which the page displays verbatim."""
    message = str(error)
    status: int = HTTPStatus.BAD_REQUEST
    if isinstance(error, OSError):
        status = HTTPStatus.INTERNAL_SERVER_ERROR
    elif isinstance(error, HTTPException):
        message = error.description or error.name
        status = error.code or HTTPStatus.INTERNAL_SERVER_ERROR
    elif isinstance(error, ValidationError):
        field_errors = [
            f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors()
        ]
        message = f"Invalid request. {'; '.join(field_errors)}."
    # A file name that is not UTF-8 contains surrogates.
    return Response(message.encode(errors="backslashreplace"), status, mimetype="text/plain")
