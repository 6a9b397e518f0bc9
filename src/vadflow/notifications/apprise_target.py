"""Sending a message to one Apprise URL. No exception, log record or repr contains the URL."""

import base64
import hashlib
import json
import re
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from apprise.attachment.memory import AttachMemory
from apprise.plugins import N_MGR
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.mqtt import NotifyMQTT
from apprise.plugins.ntfy import NotifyNtfy, NtfyMode

from vadflow.core.errors import VadflowError
from vadflow.notifications.library_logs import capture_library_logs, classify_failure
from vadflow.notifications.message import Message

# Apprise's 4 s would make a slow server's accepted message count as failed, and repeat it.
READ_TIMEOUT_SECONDS = 15
SCHEME_PATTERN = re.compile(r"([a-z][a-z0-9+.-]{0,19})://", re.IGNORECASE)
WEBHOOK_SCHEMES = {"http": "json", "https": "jsons"}
EXAMPLE_URLS = {
    "ntfy": "ntfys://HOST/TOPIC",
    "mqtt": "mqtt://USER:PASSWORD@HOST:PORT/TOPIC",
    "json": "json://HOST:PORT/PATH",
    "http": "https://HOST:PORT/PATH",
}
FORMATS_REMEDY = "https://appriseit.com/services/ lists the formats"
ENCODING_REMEDY = "Percent-encode any @, /, ?, # or space in a password"
# Without a `service_timeout` Apprise sends in the calling thread, which cannot block the exit.
ASSET = AppriseAsset(
    service_timeout=0,
    app_id="vadflow",
    app_desc="vadflow",
    image_url_mask="",
    image_url_logo="",
    interpret_emojis=False,
)


class AppriseTarget:
    """One `--notify` URL. `position` counts from 1. An invalid URL raises `VadflowError`."""

    def __init__(self, url: str, position: int) -> None:
        url = url.strip()
        match = SCHEME_PATTERN.match(url)
        if not match:
            raise VadflowError(
                f"Notification URL {position} does not start with a scheme. "
                f"Write it like {EXAMPLE_URLS['ntfy']}; {FORMATS_REMEDY}."
            )
        self._scheme = match[1].lower()
        self.name = f"Notification URL {position} ({self._scheme}://)"
        with capture_library_logs():
            self._url = self._resolve_url(url)

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def has_same_url(self, other: AppriseTarget) -> bool:
        return self._url == other._url

    def compute_key(self, secret: bytes) -> str:
        """Return an identifier from which the URL cannot be guessed without `secret`."""
        url = self._url.encode(errors="backslashreplace")
        return hashlib.scrypt(url, salt=secret, n=2**14, r=8, p=1, dklen=8).hex()

    def send_message(self, message: Message) -> None:
        """Return once the service has accepted `message`. Raise `DeliveryError` if it has not."""
        is_sent = False
        # The text of an exception from Apprise can quote the URL.
        with capture_library_logs() as log_lines, suppress(Exception):
            is_sent = self._notify_service(message, log_lines)
        if not is_sent:
            raise classify_failure(log_lines)

    def _resolve_url(self, url: str) -> str:
        """Return the URL to give to Apprise, which knows some services by their https:// URLs."""
        if re.search(r"[\s,;][a-z]+://", url, re.IGNORECASE):
            raise VadflowError(f"{self.name} contains several URLs. Give each one separately.")
        if _is_valid_url(url):
            return url
        if self._scheme in WEBHOOK_SCHEMES:
            webhook_url = _convert_webhook_url(url)
            if _is_valid_url(webhook_url):
                return webhook_url
        elif self._scheme not in N_MGR:
            raise VadflowError(f"{self.name} has an unknown scheme; {FORMATS_REMEDY}.")
        elif not N_MGR[self._scheme].enabled:
            raise VadflowError(f"{self.name} needs a package that is not installed.")
        example = EXAMPLE_URLS.get(self._scheme.removesuffix("s"))
        remedy = f"Write it like {example}" if example else FORMATS_REMEDY
        raise VadflowError(f"{self.name} is invalid. {remedy}. {ENCODING_REMEDY}.")

    def _notify_service(self, message: Message, log_lines: list[str]) -> bool:
        # A new instance has no state of an earlier message, and closes its connection when freed.
        service = Apprise.instantiate(self._url, asset=ASSET)
        if service is None:
            return False
        if not self._has_parameter("rto"):
            service.socket_read_timeout = max(service.socket_read_timeout, READ_TIMEOUT_SECONDS)
        if isinstance(service, NotifyMQTT):
            self._configure_mqtt(service, log_lines)
            return bool(Apprise(service, asset=ASSET).notify(_serialize_message(message)))
        _add_structured_fields(service, message)
        attachment = None
        if message.image and service.attachment_support:
            attachment = AttachMemory(message.image, name="snapshot.jpg", mimetype="image/jpeg")
        result = Apprise(service, asset=ASSET).notify(
            message.body,
            message.title,
            NotifyType.WARNING if message.is_warning else NotifyType.INFO,
            body_format=NotifyFormat.TEXT,  # Apprise escapes it for HTML and Markdown services.
            attach=attachment,
        )
        return bool(result)

    def _configure_mqtt(self, service: NotifyMQTT, log_lines: list[str]) -> None:
        # At Apprise's default of 0, a message counts as sent even if the login was rejected.
        if not self._has_parameter("qos"):
            service.qos = 1
        # A reference cycle would keep the connection open after the message.
        service.client.on_connect = partial(_record_mqtt_login, weakref.proxy(service), log_lines)

    def _has_parameter(self, name: str) -> bool:
        return bool(re.search(rf"[?&;]{name}=", self._url, re.IGNORECASE))


def create_targets(urls: Sequence[str]) -> list[AppriseTarget]:
    """Return a target for each distinct URL."""
    targets: list[AppriseTarget] = []
    for position, url in enumerate(urls, start=1):
        target = AppriseTarget(url, position)
        if not any(map(target.has_same_url, targets)):
            targets.append(target)
    return targets


def _is_valid_url(url: str) -> bool:
    try:
        service = Apprise.instantiate(url, asset=ASSET)
    except Exception:  # Its message can quote the URL.
        return False
    if not isinstance(service, NotifyMQTT | NotifyNtfy | NotifyJSON):
        return service is not None
    address = url.partition("?")[0]
    # Apprise would take a part of the password for the host.
    if address.split("/")[2].count("@") > 1:
        return False
    # It would also send to the public server if it cannot parse a private one's host and topic.
    is_public = isinstance(service, NotifyNtfy) and service.mode == NtfyMode.CLOUD
    if is_public and (service.port or "@" in address) and "mode=cloud" not in url:
        return False
    return isinstance(service, NotifyJSON) or bool(service.topics)


def _convert_webhook_url(url: str) -> str:
    """Return the json:// equivalent of an http(s):// URL, or "" if it is malformed."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    # Apprise forwards only the parameters with this prefix, and takes the others as its options.
    parameters = [(f"-{name}", value) for name, value in parse_qsl(parts.query, True)]
    query = f"?{urlencode(parameters, quote_via=quote)}" if parameters else ""
    return f"{WEBHOOK_SCHEMES[parts.scheme]}://{parts.netloc}{parts.path}{query}"


def _add_structured_fields(service: NotifyBase, message: Message) -> None:
    """Use what a service offers beyond text. The URL's own parameters take precedence."""
    if isinstance(service, NotifyJSON):
        service.payload_extras = dict(message.fields) | service.payload_extras
    elif isinstance(service, NotifyNtfy) and service.click is None:
        service.click = message.url or None


def _record_mqtt_login(service: NotifyMQTT, log_lines: list[str], *arguments: Any) -> None:
    """Apprise ignores the broker's reason code, and would wait for its whole timeout."""
    _client, _user_data, _flags, reason_code, _properties = arguments
    if reason_code.is_failure:
        log_lines.append(str(reason_code))
        service.socket_read_timeout = 0


def _serialize_message(message: Message) -> str:
    """Return the MQTT payload. MQTT has neither a title nor attachments."""
    snapshot = base64.b64encode(message.image or b"").decode()
    text_fields = {"title": message.title, "message": message.body}
    return json.dumps(text_fields | dict(message.fields) | {"snapshot": snapshot})
