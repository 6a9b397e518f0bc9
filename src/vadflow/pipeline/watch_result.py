"""What `watch` returns."""

from dataclasses import dataclass, field
from pathlib import Path

from vadflow.core.events import Event


@dataclass
class WatchResult:
    """What one poll of the recorder's directory found.

    Attributes:
        report: The path of report.html.
        videos: The videos that were scored.
        events: Their new events, and those of cameras that went offline or came online.
        unreadable: The error of each file or directory that could not be read. A corrupt file is
            included only when it is first found.
        unfinished: The files that are still being written.
        waiting: The number of events whose notification is still pending.
    """

    report: Path
    videos: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    unfinished: list[str] = field(default_factory=list)
    waiting: int = 0
