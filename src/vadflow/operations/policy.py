"""The limits that an owner sets with `--keep-days` and `--max-disk`."""

import math
import re
from contextlib import suppress

from pydantic import ByteSize, TypeAdapter

from vadflow.core.errors import VadflowError

SECONDS_PER_DAY = 24 * 3600
DEFAULT_MAX_DISK_BYTES = 50 * 10**9
MIN_MAX_DISK_BYTES = 10**5
# The unit is required, because 50 could mean gigabytes, and 50 bytes would delete everything.
SIZE_PATTERN = re.compile(r"\s*(\d*\.?\d+)\s*([kmgt]i?)b?\s*", re.IGNORECASE)


class RetentionPolicy:
    """Validated limits. `max_disk` is text such as "50GB", a byte count, or None for the default.

    Attributes:
        keep_days: The maximum age of segments and of event media, or None for no limit.
        max_disk_bytes: The maximum total size of segments.
    """

    def __init__(self, keep_days: float | None = None, max_disk: str | int | None = None) -> None:
        self.keep_days = None if keep_days is None else _validate_keep_days(keep_days)
        self.max_disk_bytes = DEFAULT_MAX_DISK_BYTES if max_disk is None else _parse_size(max_disk)

    @property
    def keep_seconds(self) -> float:
        return math.inf if self.keep_days is None else self.keep_days * SECONDS_PER_DAY


def _validate_keep_days(keep_days: float) -> float:
    with suppress(TypeError, ValueError):
        if 0 < float(keep_days) < math.inf:
            return float(keep_days)
    raise VadflowError(
        f"--keep-days must be a number above 0, such as 7 or 0.5, got {keep_days}. "
        "Omit it to set no age limit."
    )


def _parse_size(size: str | int) -> int:
    byte_count = size if isinstance(size, int | float) else 0
    match = SIZE_PATTERN.fullmatch(str(size))
    if match:
        byte_count = TypeAdapter(ByteSize).validate_python(f"{match[1]}{match[2]}B")
    if not MIN_MAX_DISK_BYTES <= byte_count < math.inf:
        raise VadflowError(
            "--max-disk must be a size of at least 100 kB with a unit, such as 50GB, 1.5TB or "
            f"500MB, got {size!r}."
        )
    return int(byte_count)
