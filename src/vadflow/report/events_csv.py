"""Writing events.csv."""

from collections.abc import Iterable
from pathlib import Path

from vadflow.core.events import OBJECTS_DETAIL
from vadflow.core.tracks import BOX_SIDES
from vadflow.report.view_models import Page
from vadflow.storage.csv import write_csv

EVENT_COLUMNS = "video label start end score id camera time peak".split()


def write_events_csv(path: Path, page: Page, detail_columns: Iterable[str]) -> None:
    """Write `page.events`.

    The `partial` and `assumed_fps` columns appear only if they apply. `objects` is always the last.
    """
    totals = page.get_totals()
    columns = [*EVENT_COLUMNS, *BOX_SIDES, "why"]
    if totals.has_partial_video:
        columns.append("partial")
    if totals.has_assumed_fps:
        columns.append("assumed_fps")
    columns += [name for name in detail_columns if name != OBJECTS_DETAIL]
    rows = [
        {
            **event.details,
            **{column: getattr(event, column) for column in EVENT_COLUMNS},
            **dict(zip(BOX_SIDES, event.box or (), strict=False)),
            "score": float(f"{event.score:.6g}"),
            "why": event.why,
            "partial": event.partial,
            "assumed_fps": page.all_files[event.video].metadata.assumed_fps,
        }
        for event in page.events
    ]
    write_csv(path, list(dict.fromkeys([*columns, OBJECTS_DETAIL])), rows)
