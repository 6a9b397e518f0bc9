"""Formatting sizes, and measuring the free space that retention maintains."""

import shutil
from pathlib import Path
from typing import NamedTuple

# Retention keeps this fraction of a disk free, or the maximum if that is less.
RESERVED_FRACTION = 0.1
MAX_RESERVED_BYTES = 5 * 10**9
SIZE_UNITS = ("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3)


class DiskSpace(NamedTuple):
    """A file system's capacity, and how much of it an unprivileged process may still write."""

    total_bytes: int
    free_bytes: int

    @property
    def reserved_bytes(self) -> int:
        return min(int(RESERVED_FRACTION * self.total_bytes), MAX_RESERVED_BYTES)


def measure_disk_space(directory: Path) -> DiskSpace:
    usage = shutil.disk_usage(directory)
    return DiskSpace(usage.total, usage.free)


def format_size(byte_count: float) -> str:
    """Return a size in decimal units, such as `1.5 GB`."""
    for unit, unit_bytes in SIZE_UNITS:
        if byte_count >= unit_bytes:
            return f"{byte_count / unit_bytes:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{byte_count:.0f} B"
