"""The login that guards the app beyond loopback: its session cookie and its routes.

No forwarding header is trusted, and neither is the Host header. Every redirect is to a fixed path
of the app, so a proxy needs no configuration and a link cannot choose the target.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from urllib.parse import SplitResult, urlencode

from flask import Flask, abort, current_app, redirect, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError, CSRFProtect, generate_csrf

from vadflow.core.errors import VadflowError, logger
from vadflow.report.template import render_template
from vadflow.server.credentials import SESSION_LIFETIME, CredentialStore
from vadflow.server.security import get_csp_nonce
from vadflow.server.throttling import AttemptThrottle
from vadflow.storage.files import hash_values

TEMPLATE_PATH = Path(__file__).with_name("page") / "login.html"
PAGE_ENDPOINT = "page"
LOGIN_ENDPOINT = "login"
SESSION_ID_KEY = "session_id"
CSRF_HEADER = "X-CSRFToken"
NOTICE_PARAMETER = "notice"
NOTICES = {
    "expired": "Your session has ended. Log in again to continue.",
    "logged-out": "You have logged out.",
    "invalid-form": "The form expired. Try again. If this repeats, allow cookies and open {url}",
}


def install_login(app: Flask, credentials: CredentialStore, app_url: SplitResult) -> None:
    """Require a session in every request except the login's, and a CSRF token in every POST."""
    _configure_session_cookie(app, credentials, app_url)
    # The strict mode needs a Referer header, which the app's referrer policy removes.
    app.config.update(WTF_CSRF_TIME_LIMIT=None, WTF_CSRF_SSL_STRICT=False)
    views = _LoginViews(credentials, app_url.geturl())
    app.before_request(views.require_session)
    CSRFProtect(app)
    app.add_url_rule("/login", LOGIN_ENDPOINT, views.handle_login, methods=["GET", "POST"])
    app.add_url_rule("/logout", "logout", views.log_out, methods=["POST"])
    app.register_error_handler(CSRFError, _handle_csrf_error)


def get_csrf_token() -> str:
    """Return the current session's CSRF token, or an empty string if the app has no login."""
    return generate_csrf() if "csrf" in current_app.extensions else ""


def _configure_session_cookie(
    app: Flask, credentials: CredentialStore, app_url: SplitResult
) -> None:
    is_secure = app_url.scheme == "https"
    # Browsers share a host's cookies between its ports, so each history needs its own name.
    name = f"vadflow-{hash_values(credentials.signing_key, credentials.directory, app_url.path)}"
    app.config.update(
        SECRET_KEY=credentials.signing_key,
        PERMANENT_SESSION_LIFETIME=SESSION_LIFETIME,
        SESSION_COOKIE_NAME=f"__Secure-{name}" if is_secure else name,
        SESSION_COOKIE_PATH=app_url.path,
        # A Strict cookie would not be sent with a link from a notification.
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=is_secure,
        # A slow response must not restore the cookie that a later login has replaced.
        SESSION_REFRESH_EACH_REQUEST=False,
    )


class _LoginViews:
    """The request handlers that need the credentials."""

    def __init__(self, credentials: CredentialStore, app_url: str) -> None:
        self._credentials, self._app_url = credentials, app_url
        self._throttle = AttemptThrottle()

    def require_session(self) -> ResponseReturnValue | None:
        if request.endpoint == LOGIN_ENDPOINT:
            return None
        if self._is_logged_in():
            if request.endpoint == PAGE_ENDPOINT:
                self._credentials.renew_session(session[SESSION_ID_KEY])
                session.modified = True
            return None
        if request.endpoint != PAGE_ENDPOINT:
            abort(HTTPStatus.UNAUTHORIZED, "You are not logged in. Reload the page to log in.")
        return _redirect_with_query(LOGIN_ENDPOINT, "expired" if SESSION_ID_KEY in session else "")

    def handle_login(self) -> ResponseReturnValue:
        if request.method == "POST":
            return self._check_password_and_log_in()
        if self._is_logged_in():
            return _redirect_with_query(PAGE_ENDPOINT)
        notice = NOTICES.get(request.args.get(NOTICE_PARAMETER, ""), "")
        return _render_login_page(notice.format(url=self._app_url))

    def log_out(self) -> ResponseReturnValue:
        self._credentials.delete_session(session[SESSION_ID_KEY])
        session.clear()
        return "", HTTPStatus.NO_CONTENT

    def _is_logged_in(self) -> bool:
        session_id = session.get(SESSION_ID_KEY)
        with _hide_credential_errors():
            return session_id is not None and self._credentials.is_valid_session(session_id)

    def _check_password_and_log_in(self) -> ResponseReturnValue:
        address = request.environ["REMOTE_ADDR"]
        retry_seconds = self._throttle.acquire_attempt(address)
        if retry_seconds:
            minutes = math.ceil(retry_seconds / 60)
            page = _render_login_page(f"Too many attempts. Try again in {minutes} min.")
            return page, HTTPStatus.TOO_MANY_REQUESTS, {"Retry-After": str(retry_seconds)}
        with _hide_credential_errors():
            if not self._credentials.is_correct_password(request.form.get("password", "")):
                logger.warning("Failed login from %s", address)
                return _render_login_page("The password is incorrect."), HTTPStatus.UNAUTHORIZED
            session_id = self._credentials.create_session()
        self._throttle.clear_attempts(address)
        session.clear()  # The anonymous session's CSRF token must not outlive it.
        session.permanent = True
        session[SESSION_ID_KEY] = session_id
        generate_csrf()  # Otherwise, pages that load concurrently would each create their own.
        return _redirect_with_query(PAGE_ENDPOINT)


@contextmanager
def _hide_credential_errors() -> Iterator[None]:
    """Log an error in the credentials' files, and do not show their paths to the client."""
    try:
        yield
    except (VadflowError, OSError) as error:
        logger.error("Error: %s", error)
        abort(
            HTTPStatus.SERVICE_UNAVAILABLE,
            "The login's files cannot be used. The log of `vadflow review` has the cause.",
        )


def _handle_csrf_error(_: CSRFError) -> ResponseReturnValue:
    if request.endpoint == LOGIN_ENDPOINT:
        # Another site's POST has no cookie. Rendering the form would set one, and end the session.
        return _redirect_with_query(LOGIN_ENDPOINT, "invalid-form")
    # A page that was opened before another tab's login retries with the new token.
    headers = {CSRF_HEADER: generate_csrf(), "Content-Type": "text/plain; charset=utf-8"}
    return "The CSRF token is missing or invalid. Reload the page.", HTTPStatus.FORBIDDEN, headers


def _redirect_with_query(endpoint: str, notice: str = "") -> ResponseReturnValue:
    """Redirect with the request's query, such as a link's `event`. Browsers keep the fragment."""
    parameters = [item for item in request.args.items(multi=True) if item[0] != NOTICE_PARAMETER]
    if notice:
        parameters.append((NOTICE_PARAMETER, notice))
    query = f"?{urlencode(parameters)}" if parameters else ""
    return redirect(url_for(endpoint) + query, HTTPStatus.SEE_OTHER)


def _render_login_page(message: str) -> str:
    return render_template(
        TEMPLATE_PATH, nonce=get_csp_nonce(), csrf_token=generate_csrf(), message=message
    )
