"""Turning the URL that a user wrote into one that FFmpeg reads. No error here quotes it."""

import os
import re
from typing import NamedTuple
from urllib.parse import quote

from pydantic import SecretStr

from vadflow.core.errors import VadflowError

VARIABLE_PATTERN = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
# `pathlib` collapses the two slashes into one.
SCHEME_PATTERN = re.compile(r"(rtsps?)://?", re.IGNORECASE)
ADDRESS_PATTERN = re.compile(
    r"(?P<host>[\w.-]+|\[[\da-fA-F:.]+\])(?::(?P<port>\d{1,5}))?", re.ASCII
)
# A percent sign that starts an escape sequence is kept.
UNESCAPED_TEXT_PATTERN = re.compile(r"(?:(?!%[\da-fA-F]{2})[^:])+")
# An address that a fragment of a password does not resemble: an IP address, or a variable.
EXPLICIT_ADDRESS_PATTERN = re.compile(r"(\d+(\.\d+){3}|\[.+\])(:\d+)?|\$\{.+")
QUERY_VALUE_PATTERN = re.compile(r"/[^?@]*\?[^@]*=")
MAX_VARIABLE_DEPTH = 2  # `vadflow service` puts a SOURCE that starts with a variable in another.
MAX_PORT = 65535
URL_EXAMPLE = "rtsp://viewer:${GATE_PASSWORD}@192.168.1.20:554/stream2"


class _UrlParts(NamedTuple):
    """What follows the scheme. `resource` is the path and the query."""

    credentials: str
    address: str
    resource: str

    @property
    def has_valid_address(self) -> bool:
        return bool(ADDRESS_PATTERN.fullmatch(VARIABLE_PATTERN.sub("0", self.address)))

    @property
    def has_explicit_address(self) -> bool:
        return bool(EXPLICIT_ADDRESS_PATTERN.fullmatch(self.address))


def resolve_stream_url(template: SecretStr, subject: str) -> tuple[SecretStr, str]:
    """Return the URL with its variables expanded and its credentials escaped, and its host.

    `subject` names the URL in the message of a `VadflowError`.
    """
    text = template.get_secret_value().strip()
    _validate_variables(text, subject)
    # A variable may hold the start of the URL, or all of it.
    for _ in range(MAX_VARIABLE_DEPTH):
        if not SCHEME_PATTERN.match(text):
            text = VARIABLE_PATTERN.sub(lambda match: os.environ[match[1]].strip(), text, count=1)
            _validate_variables(text, subject)
    scheme = SCHEME_PATTERN.match(text)
    if scheme is None:
        raise VadflowError(f"{subject} must start with rtsp:// or rtsps://, as in {URL_EXAMPLE}")
    credentials, address, resource = _split_url(text[scheme.end() :], subject)
    address = _expand_variables(address, escape=False)
    match = ADDRESS_PATTERN.fullmatch(address)
    if match is None or int(match["port"] or 0) > MAX_PORT:
        raise VadflowError(f"{subject} has no valid host and port. Write it like {URL_EXAMPLE}")
    path, separator, query = resource.partition("?")
    resource = _expand_variables(path, escape=False) + separator + _expand_variables(query, True)
    prefix = f"{_escape_credentials(credentials)}@" if credentials else ""
    url = f"{scheme[1].lower()}://{prefix}{address}{resource.replace(' ', '%20')}"
    return SecretStr(url), match["host"].strip("[]").lower()


def _validate_variables(text: str, subject: str) -> None:
    for name in VARIABLE_PATTERN.findall(text):
        if name not in os.environ:
            raise VadflowError(
                f"{subject} uses the environment variable {name}, which is not set. "
                f"Set it before the watch starts, as in: export {name}='...'"
            )


def _split_url(text: str, subject: str) -> _UrlParts:
    """Split what follows the scheme.

    A password may contain an unescaped "/", "?", "#" or "@", and a path or query may contain "@".
    A wrong guess would send a part of the password to DNS, so an ambiguous URL is an error.
    """
    authority, resource = _split_authority(text)
    credentials, _, address = authority.rpartition("@")
    standard = _UrlParts(credentials, address, resource)
    if "@" not in resource:
        return standard
    credentials, _, remainder = text.rpartition("@")
    last = _UrlParts(credentials, *_split_authority(remainder))
    if not standard.has_valid_address:
        return last
    if ":" not in authority or _is_standard_split_certain(standard, last):
        return standard
    if _is_last_split_certain(standard, last):
        return last
    raise VadflowError(
        f"{subject} is ambiguous, because an @ may end the password or be a part of the path. "
        f"Put the password in a variable of its own, as in {URL_EXAMPLE}"
    )


def _is_standard_split_certain(standard: _UrlParts, last: _UrlParts) -> bool:
    if standard.has_explicit_address:
        return True
    if standard.credentials:
        return bool(VARIABLE_PATTERN.fullmatch(standard.credentials.rpartition(":")[2]))
    return not last.has_valid_address or bool(QUERY_VALUE_PATTERN.match(standard.resource))


def _is_last_split_certain(standard: _UrlParts, last: _UrlParts) -> bool:
    # RTSP has no use for a fragment.
    if standard.resource.startswith("#") or last.has_explicit_address:
        return True
    # A user name and the first digits of a password look like a host without a domain, and a port.
    is_user_name = not standard.credentials and "." not in standard.address
    return is_user_name and bool({".", ":"} & set(last.address))


def _split_authority(text: str) -> tuple[str, str]:
    authority = re.split("[/?#]", text, maxsplit=1)[0]
    return authority, text[len(authority) :]


def _escape_credentials(text: str) -> str:
    parts = VARIABLE_PATTERN.split(text)  # Literal text alternates with variables' names.
    return "".join(
        _escape_text(os.environ[part])
        if index % 2
        else UNESCAPED_TEXT_PATTERN.sub(lambda match: _escape_text(match[0]), part)
        for index, part in enumerate(parts)
    )


def _expand_variables(text: str, escape: bool) -> str:
    convert_value = _escape_text if escape else str
    return VARIABLE_PATTERN.sub(lambda match: convert_value(os.environ[match[1]]), text)


def _escape_text(text: str) -> str:
    return quote(os.fsencode(text), safe="")
