"""Choosing which of the waiting segments a live watch scores next."""

from collections.abc import Collection, Sequence

from vadflow.store.file_states import FileState

# Once a segment has waited this long, all are scored in one batch, which is more efficient.
MAX_WAIT_SECONDS = 60


def select_next_segments(
    waiting: Sequence[FileState], onsets: Collection[FileState], now: float
) -> list[FileState]:
    """Return one camera's `waiting` segments, so that an onset never waits for more than that.

    Cameras with one of the `onsets`, in which something has just appeared, go first.
    """
    if any(now - file.change_time > MAX_WAIT_SECONDS for file in waiting):
        return list(waiting)
    first = min(waiting, key=lambda file: (file not in onsets, file.change_time), default=None)
    return [file for file in waiting if first and _get_camera(file) == _get_camera(first)]


def _get_camera(file: FileState) -> str:
    return file.directory.partition("/")[0]
