"""`vadflow review`: serving an output directory, on loopback with a token or with a login."""

import errno
import logging
import os
import secrets
import socket
import threading
import time
from contextlib import nullcontext, suppress
from pathlib import Path
from urllib.parse import urlsplit

from flask import Flask
from waitress.server import create_server

from vadflow.core.errors import VadflowError, logger
from vadflow.review.service import ReviewService
from vadflow.server import addresses
from vadflow.server.addresses import IpAddress
from vadflow.server.app import create_app, create_login_app
from vadflow.server.browser import open_url_privately
from vadflow.server.credentials import CredentialStore
from vadflow.server.history_wait import wait_for_history
from vadflow.server.security import MAX_REQUEST_BYTES
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey

DEFAULT_HOST = "127.0.0.1"
DEFAULT_LOGIN_PORT = 8710  # It is fixed, so that the links in notifications survive a restart.
TOKEN_BYTES = 24
# Several requests may be waiting for a decoder, and they must not block a verdict.
THREAD_COUNT = 16
# Loading the text encoder occupies a core, so the page loads first.
SEARCH_WARM_UP_DELAY_SECONDS = 2
PLAIN_HTTP_WARNING = (
    "Warning: plain HTTP is not encrypted. Anyone who can observe the network path "
    "to %s can read the password, take over the session, and see the video. Use it only on a "
    "network that you trust or in a VPN, and never forward the port from the internet. For "
    "encryption, serve through an HTTPS proxy with --public-url and without --host."
)


def serve_review_app(
    output_directory: Path,
    port: int | None,
    open_browser: bool,
    host: str | None = None,
    public_url: str | None = None,
) -> None:
    """Print the app's URL, and serve until Ctrl-C.

    A `host` beyond loopback or a `public_url` requires a login, and otherwise the URL has a token.
    If `port` is None, it is `DEFAULT_LOGIN_PORT` with a login, and any free port with a token.
    """
    address = addresses.resolve_host(DEFAULT_HOST if host is None else host)
    if public_url is not None:
        public_url = addresses.normalize_public_url(public_url)
    has_login = public_url is not None or not address.is_loopback
    default_port = DEFAULT_LOGIN_PORT if has_login else 0
    with _create_listening_socket(address, default_port if port is None else port) as listener:
        wait_for_history(output_directory)
        service = ReviewService(output_directory)
        reachable_host = addresses.find_reachable_host(address)
        direct_url = addresses.format_http_url(reachable_host, listener.getsockname()[1])
        if has_login:
            url = public_url or direct_url
            app, instructions = _set_up_login(service, url, direct_url)
            _warn_of_plain_http(address, url, direct_url)
        else:
            token = secrets.token_urlsafe(TOKEN_BYTES)
            app, url = create_app(service, token), f"{direct_url}{token}/"
            instructions = ["Only this computer can open it. For a phone, use --host 0.0.0.0."]
        lines = [f"Review {output_directory} at", url, *instructions, "Press Ctrl-C to stop."]
        print("\n".join(lines), flush=True)
        _run_server(app, service, listener, url if open_browser else None)


def _set_up_login(service: ReviewService, url: str, direct_url: str) -> tuple[Flask, list[str]]:
    """Return the app and the lines to print, and store `url` for the links in notifications."""
    credentials = CredentialStore(service.directory)
    EventStore(service.directory).metadata.set_value(MetadataKey.APP_URL, url)
    # The password itself would reach a service's journal.
    instructions = [f"The password is in {credentials.password_path}"]
    if url != direct_url:
        instructions.append(f"That URL must lead to this server, which is at {direct_url}")
    return create_login_app(service, credentials, url), instructions


def _warn_of_plain_http(address: IpAddress, url: str, direct_url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme == "http" and not addresses.is_loopback_netloc(parts.netloc):
        logger.warning(PLAIN_HTTP_WARNING, url)
    elif not address.is_loopback:
        logger.warning(PLAIN_HTTP_WARNING, direct_url)


def _run_server(
    app: Flask, service: ReviewService, listener: socket.socket, browser_url: str | None
) -> None:
    page_loaded = threading.Event()
    app.before_request(page_loaded.set)  # It runs only after the token has been checked.
    server = create_server(
        app,
        sockets=[listener],
        threads=THREAD_COUNT,
        ident="vadflow",
        # Waitress writes a request's body to disk before the app can reject it.
        max_request_body_size=MAX_REQUEST_BYTES,
    )
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    threading.Thread(target=_warm_up_service, args=[service], daemon=True).start()
    service.evidence_preserver.request_run()
    with open_url_privately(browser_url, page_loaded) if browser_url else nullcontext():
        server.run()


def _create_listening_socket(address: IpAddress, port: int) -> socket.socket:
    is_ipv6 = address.version == 6
    try:
        return socket.create_server(
            (str(address), port),
            family=socket.AF_INET6 if is_ipv6 else socket.AF_INET,
            dualstack_ipv6=is_ipv6 and address.is_unspecified and socket.has_dualstack_ipv6(),
        )
    except OverflowError:
        reason = "it is not in 0-65535"
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise VadflowError(
                f"--host {address} cannot be used: {error.strerror}. Give an address of this "
                "computer, or 0.0.0.0 for all of them."
            ) from None
        reason = os.strerror(error.errno)
    raise VadflowError(f"Port {port} cannot be used: {reason}. Choose another --port.")


def _warm_up_service(service: ReviewService) -> None:
    """Load the review while the browser loads the page, and the text encoder only after that."""
    with suppress(VadflowError, OSError):  # A request raises the same error, and displays it.
        service.get_review()
        time.sleep(SEARCH_WARM_UP_DELAY_SECONDS)
        service.search.warm_up_search()
