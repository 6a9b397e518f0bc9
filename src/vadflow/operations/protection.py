"""What verdicts.csv protects from retention."""

from vadflow.core.names import VERDICTS_FILENAME
from vadflow.feedback.real_footage import RealFootage, find_real_footage
from vadflow.storage.files import get_stat_signature
from vadflow.store.event_store import EventStore

# A row written now can reach into an open event's next segments, but no further.
OPEN_EVENT_SEGMENT_COUNT = 500


class VerdictProtection:
    """Caches `find_real_footage`, whose cost grows with the number of real verdicts.

    Attributes:
        last_segment_id: No row of the file that was last read can concern a later segment.
    """

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._path = store.output_directory / VERDICTS_FILENAME
        self._footage: RealFootage | None = None
        self._signature, self._max_video_number = "", 0
        self.last_segment_id = 0

    def get_or_load_footage(self, video_number: int | None = None) -> RealFootage:
        """Return a result that covers the videos up to `video_number`, or all if it is None."""
        signature = get_stat_signature(self._path)
        if signature != self._signature:
            self._footage, self._signature = None, signature
            last_id = self._store.retention.get_last_segment_id()
            self.last_segment_id = last_id + OPEN_EVENT_SEGMENT_COUNT
        is_covered = video_number is not None and video_number <= self._max_video_number
        if self._footage is None or self._footage.errors or not is_covered:
            _, self._max_video_number = self._store.search_embeddings.get_number_range()
            self._footage = find_real_footage(self._store)
        return self._footage
