"""A message as a target receives it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vadflow.store.notifications import MessageKind

MAX_NAME_LENGTH = 60
# Control characters, line separators, surrogates, and the overrides of the text's direction.
UNSAFE_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")
# Every message has every field, so that a template never meets an undefined one.
EMPTY_EVENT_FIELDS: Mapping[str, Any] = {
    "id": "",
    "camera": "",
    "label": "",
    "labels": [],
    "why": "",
    "objects": [],
    "score": 0,
    "time": "",
    "url": "",
}


@dataclass(frozen=True)
class Message:
    """Plain text, a JPEG image, and the same content as JSON values in `fields`."""

    title: str
    body: str
    fields: Mapping[str, Any]
    image: bytes | None = None

    @property
    def url(self) -> str:
        return self.fields["url"]

    @property
    def is_warning(self) -> bool:
        return self.fields["kind"] == MessageKind.CAMERA


def build_fields(kind: MessageKind, **values: Any) -> dict[str, Any]:
    """Return a message's fields, with an empty value for each that is not in `values`."""
    defaults = {"count": 0, "held_count": 0, "events": [], "problems": []}
    return {"kind": kind.value, **EMPTY_EVENT_FIELDS, **defaults, **values}


def sanitize_text(text: str, max_length: int = MAX_NAME_LENGTH) -> str:
    """Return `text` as one line of at most `max_length` characters that is valid in UTF-8."""
    line = UNSAFE_CHARACTERS.sub(" ", text).strip()
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"
