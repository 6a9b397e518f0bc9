"""The notification options of a watch, validated before it starts."""

import math
import re
from collections.abc import Sequence
from datetime import time

from vadflow.core.errors import VadflowError
lazy from vadflow.notifications.apprise_target import AppriseTarget, create_targets

DEFAULT_COOLDOWN_SECONDS = 60.0
SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600}
DURATION_PATTERN = re.compile(
    r"(?P<value>\d+(\.\d*)?|\.\d+)\s*(?P<unit>|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?)"
)
TIME_OF_DAY_PATTERN = re.compile(
    r"(?P<hour>\d\d?)(h|[:.h]?(?P<minute>[0-5]\d)(:00)?)?\s*((?P<period>[ap])\.?m\.?)?"
)


class NotificationOptions:
    """Where and when a watch sends notifications. An invalid value raises `VadflowError`.

    Args:
        on_event: A shell command that receives every new event.
        notify: One or several Apprise URLs.
        digest: The local time of the daily digest, such as "07:30" or "7am".
        cooldown: The minimum interval between a camera's messages, such as 90, "90s" or "5m".
    """

    def __init__(
        self,
        on_event: str | None = None,
        notify: str | Sequence[str] = (),
        digest: str | time | None = None,
        cooldown: str | float = DEFAULT_COOLDOWN_SECONDS,
    ) -> None:
        urls = [notify] if isinstance(notify, str) else list(notify or ())
        self.on_event = on_event
        self.cooldown_seconds = parse_cooldown(cooldown)
        self.digest_time = None if digest is None else parse_digest_time(digest)
        if self.digest_time is not None and not urls:
            raise VadflowError("--digest needs a target. Add --notify URL, or set VADFLOW_NOTIFY.")
        # This imports Apprise and its plugins, so that the first message does not wait for them.
        self.targets: list[AppriseTarget] = create_targets(urls) if urls else []

    @property
    def is_enabled(self) -> bool:
        return bool(self.on_event or self.targets)


# Neither error repeats the value, which could be a misplaced URL.
def parse_cooldown(value: str | float) -> float:
    """Return the seconds in a number, or in a text such as "90", "90s", "5m" or "1 hour"."""
    match = DURATION_PATTERN.fullmatch(str(value).strip().lower())
    seconds = float(match["value"]) * SECONDS_PER_UNIT[match["unit"][:1]] if match else math.inf
    if math.isinf(seconds):
        raise VadflowError("--cooldown must be a duration such as 90, 90s or 5m, or 0 for none.")
    return seconds


def parse_digest_time(value: str | time) -> time:
    """Return the time of day in a text such as "07:30", "7.30", "0730" or "7am"."""
    match = TIME_OF_DAY_PATTERN.fullmatch(str(value).strip().lower())
    if match:
        hour, minute = int(match["hour"]), int(match["minute"] or 0)
        if match["period"] and 1 <= hour <= 12:
            return time(hour % 12 + (12 if match["period"] == "p" else 0), minute)
        if not match["period"] and (hour < 24 or (hour, minute) == (24, 0)):
            return time(hour % 24, minute)
    raise VadflowError("--digest must be one time of day, such as 07:30 or 7am.")
