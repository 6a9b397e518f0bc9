"""Intercepting the log records of Apprise and its dependencies, which contain parts of URLs.

Their text is never shown. A failure is described only in the fixed phrases below.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from http import HTTPStatus

from vadflow.notifications.target import (
    AttachmentRejectedError,
    DeliveryError,
    TargetUnavailableError,
)

# ntfy appends two digits of its own to the HTTP status.
HTTP_STATUS_PATTERN = re.compile(r"error[=: ]+([45]\d\d)(?:\d\d)?\b", re.IGNORECASE)
HTTP_REMEDIES = {
    HTTPStatus.UNAUTHORIZED: "check the user name and the password or token",
    HTTPStatus.FORBIDDEN: "check the user name and the password or token",
    HTTPStatus.NOT_FOUND: "check the path or topic",
}
UNAVAILABLE_STATUSES = {401, 403, 404, 429, 502, 503, 504}
ATTACHMENT_REJECTED_PATTERN = re.compile(r"error=(413|40014)")
# The first pattern that matches any record gives the reason.
UNAVAILABLE_REASONS = {
    r"not authorized|bad user name|authentication (error|failed)": (
        "the server rejected the user name or the password"
    ),
    r"connection refused": "the connection was refused; check the host and the port",
    r"name or service not known|name resolution|failed to resolve|nodename|no address": (
        "the host name could not be resolved"
    ),
    r"no route to host|is unreachable": "the host is unreachable",
    r"certificate.verify.failed|certificate error": "the server's TLS certificate is not trusted",
    r"sslerror|ssl error": "the TLS handshake failed; check that the port uses TLS",
    r"timed out|could not be delivered": "the server did not respond before the timeout",
    r"connection (aborted|reset)|broken pipe": "the server closed the connection",
    r"connection error|socket error": "the connection failed",
    r"publishing error": "the MQTT topic is invalid",
}

_captured_lines: ContextVar[list[str] | None] = ContextVar("captured_lines", default=None)


@contextmanager
def capture_library_logs() -> Iterator[list[str]]:
    """Yield a list that receives this thread's log messages, which then reach no handler."""
    # Apprise logs the cause of a connection error only at this level.
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    # A logger's filter does not apply to its children, so each one needs it.
    for library_logger in list(logging.root.manager.loggerDict.values()):
        if isinstance(library_logger, logging.Logger):
            library_logger.addFilter(_intercept_record)
    lines: list[str] = []
    with _captured_lines.set(lines):
        yield lines


def classify_failure(lines: Sequence[str]) -> DeliveryError:
    """Return the error of a failed delivery, given the lines that were captured during it."""
    text = "\n".join(lines)
    if ATTACHMENT_REJECTED_PATTERN.search(text):
        return AttachmentRejectedError("the server does not accept the attached image")
    match = HTTP_STATUS_PATTERN.search(text)
    if match:
        code = int(match[1])
        error_type = TargetUnavailableError if code in UNAVAILABLE_STATUSES else DeliveryError
        return error_type(_describe_http_status(code))
    for pattern, reason in UNAVAILABLE_REASONS.items():
        if re.search(pattern, text, re.IGNORECASE):
            return TargetUnavailableError(reason)
    return DeliveryError("the service did not accept the message")


def _describe_http_status(code: int) -> str:
    if code not in HTTPStatus:
        return f"the server responded with HTTP {code}"
    status = HTTPStatus(code)
    reason = f"the server responded with HTTP {code} {status.phrase}"
    return f"{reason}; {HTTP_REMEDIES[status]}" if status in HTTP_REMEDIES else reason


def _intercept_record(record: logging.LogRecord) -> bool:
    lines = _captured_lines.get()
    if lines is None:
        return True
    # The other debug records quote the message, whose text could be mistaken for a cause.
    if record.levelno >= logging.WARNING or "Exception" in str(record.msg)[:40]:
        lines.append(record.getMessage())
    return False
