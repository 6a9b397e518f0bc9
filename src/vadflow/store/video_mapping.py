"""A read-only mapping of the stored videos that loads nothing in advance."""

from collections.abc import Callable, Iterator, Mapping

from vadflow.store.event_store import EventStore


class VideoMapping[Value](Mapping[str, Value]):
    """Maps each stored video's name to `get_value(name)`. Only iteration reads all videos."""

    def __init__(self, store: EventStore, get_value: Callable[[str], Value | None]) -> None:
        self._store, self._get_value = store, get_value

    def __getitem__(self, name: str) -> Value:
        value = self._get_value(name)
        if value is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._store.overview.list_video_names())

    def __len__(self) -> int:
        return self._store.overview.get_totals().video_count
