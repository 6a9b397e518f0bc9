"""The security headers, and the token that guards the app on loopback.

The token is the first segment of every path. A cookie would leak to other local users, because
browsers send a host's cookies to all of its ports.
"""

import secrets
from http import HTTPStatus

from flask import Flask, Response, abort, g, request

from vadflow.server.addresses import is_loopback_netloc

MAX_REQUEST_BYTES = 4 * 1024 * 1024
NONCE_BYTES = 16
# Static imports inherit the entry script's nonce, so script-src does not need to allow `data:`.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
    "img-src 'self' data:; media-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def install_token_check(app: Flask, token: str) -> None:
    """Require `token` and a loopback host in every request."""

    @app.before_request
    def check_host() -> None:
        """Prevent DNS rebinding. Flask's TRUSTED_HOSTS cannot express an IPv6 address."""
        if not is_loopback_netloc(request.host):
            abort(
                HTTPStatus.BAD_REQUEST,
                f"Host {request.host!r} is not trusted. To serve the app through a proxy, run "
                "`vadflow review` with --public-url.",
            )

    @app.before_request
    def check_token() -> None:
        request_token = request.path.removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(request_token.encode(), token.encode()):
            abort(
                HTTPStatus.FORBIDDEN,
                "The URL's token is missing or invalid. Open the full URL that `vadflow review` "
                "printed when it last started.",
            )


def install_security_headers(app: Flask) -> None:
    @app.after_request
    def add_security_headers(response: Response) -> Response:
        headers = response.headers
        headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY.format(nonce=get_csp_nonce())
        headers["Cross-Origin-Resource-Policy"] = "same-origin"
        headers["Referrer-Policy"] = "no-referrer"
        headers["X-Content-Type-Options"] = "nosniff"
        headers.setdefault("Cache-Control", "no-store")
        response.cache_control.private = True  # A caching proxy must not store a video.
        return response


def get_csp_nonce() -> str:
    """Return the current response's nonce, which authorizes its inline scripts and styles."""
    return g.setdefault("nonce", secrets.token_urlsafe(NONCE_BYTES))
