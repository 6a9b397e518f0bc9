"""The entry point to an output directory's history.sqlite."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from vadflow.core.names import HISTORY_FILENAME
from vadflow.store.activity_logs import ActivityLogRepository
from vadflow.store.baselines import BaselineRepository
from vadflow.store.camera_health import CameraHealthRepository
from vadflow.store.cameras import CameraRepository
from vadflow.store.database import Database
from vadflow.store.events import EventRepository
from vadflow.store.evidence import EvidenceRepository
from vadflow.store.feedback import FeedbackRepository
from vadflow.store.file_states import FileStateRepository
from vadflow.store.masked_videos import MaskedVideoRepository
from vadflow.store.metadata import MetadataRepository
from vadflow.store.notifications import NotificationRepository
from vadflow.store.overview import OverviewRepository
from vadflow.store.recordings import RecordingRepository
from vadflow.store.retention import RetentionRepository
from vadflow.store.review import ReviewRepository
from vadflow.store.rules import RuleRepository
from vadflow.store.score_changes import ScoreChangeRepository
from vadflow.store.score_peaks import ScorePeakRepository
from vadflow.store.search_embeddings import SearchEmbeddingRepository
from vadflow.store.search_objects import SearchObjectRepository
from vadflow.store.streams import StreamRepository
from vadflow.store.videos import VideoRepository
from vadflow.store.zones import ZoneRepository

# The tables that a scan replaces. Those with a video number come after `videos`.
SCAN_TABLES = {
    "videos": "number",
    "video_summaries": "video",
    "video_arrays": "video",
    "search_objects": "video",
    "video_positions": "video",
    "video_hashes": "video",
    "video_warnings": "video",
    "masked_videos": "video",
    "candidates": "video",
    "score_peaks": "video",
    "background_samples": None,
    "unreadable_files": None,
    "watched_directories": None,
    "watched_files": None,
    "camera_health": None,
    "activity_logs": None,
    "rule_states": "video",
    "configured_zones": None,
}


class EventStore:
    """The history of one output directory, as one repository per kind of record.

    Each repository method is atomic. Use `begin_read` or `begin_write` to group several.
    """

    def __init__(
        self, output_directory: Path, database_path: Path | None = None, *, read_only: bool = False
    ) -> None:
        self.output_directory = output_directory
        self._database = Database(
            database_path or output_directory / HISTORY_FILENAME, read_only=read_only
        )
        self.metadata = MetadataRepository(self._database)
        self.cameras = CameraRepository(self._database, self.metadata)
        self.videos = VideoRepository(self._database, self.metadata)
        self.events = EventRepository(self._database, self.metadata)
        self.feedback = FeedbackRepository(self._database)
        self.recordings = RecordingRepository(self._database)
        self.masked_videos = MaskedVideoRepository(self._database)
        self.baselines = BaselineRepository(self._database)
        self.overview = OverviewRepository(self._database)
        self.score_changes = ScoreChangeRepository(self._database)
        self.score_peaks = ScorePeakRepository(self._database)
        self.search_embeddings = SearchEmbeddingRepository(self._database)
        self.search_objects = SearchObjectRepository(self._database)
        self.evidence = EvidenceRepository(self._database, self.metadata)
        self.file_states = FileStateRepository(self._database, self.metadata)
        self.camera_health = CameraHealthRepository(self._database)
        self.activity_logs = ActivityLogRepository(self._database)
        self.streams = StreamRepository(self._database)
        self.rules = RuleRepository(self._database, self.metadata)
        self.notifications = NotificationRepository(self._database, self.metadata)
        self.zones = ZoneRepository(self._database, self.metadata)
        self.retention = RetentionRepository(self._database, self.metadata)
        self.review = ReviewRepository(self._database)

    def begin_read(self) -> AbstractContextManager[object]:
        return self._database.begin_read()

    def begin_write(self) -> AbstractContextManager[object]:
        return self._database.begin_write()

    def reuse_connection(self) -> AbstractContextManager[None]:
        return self._database.reuse_connection()

    @contextmanager
    def stage_replacement(self, staging_directory: Path) -> Iterator[EventStore]:
        """Yield a store with no videos. If the block succeeds, its videos replace this store's.

        The staged store starts with this one's verdict descriptors. It is a private file in
        `staging_directory`, so filling it blocks nobody, and an interruption changes nothing. It
        has no masks: a scan applies them before encoding, so they must not filter its events.
        """
        staged = EventStore(self.output_directory, staging_directory / HISTORY_FILENAME)
        with staged.begin_write():
            staged.feedback.update_descriptors(self.feedback.get_descriptors())
            yield staged
        with staged.begin_read(), self.begin_write():
            self._replace_scan_tables(staged)
            self.overview.update_stale_parts()
            self.cameras.replace_identities(staged.cameras)
            self.feedback.update_descriptors(staged.feedback.get_descriptors())
            query = "SELECT name, value FROM metadata WHERE name != 'revision'"
            rows = staged._database.fetch_all(query)
            self._database.execute_many("REPLACE INTO metadata VALUES (?, ?)", rows)
            self.metadata.increment_revision()

    def _replace_scan_tables(self, staged: EventStore) -> None:
        """Copy the rows of `SCAN_TABLES`, with video numbers that this store has never used."""
        row = self._database.fetch_one("SELECT seq FROM sqlite_sequence WHERE name = 'videos'")
        number_offset = row[0] if row else 0
        for table in reversed(SCAN_TABLES):
            self._database.execute(f"DELETE FROM {table}")
        for table, number_column in SCAN_TABLES.items():
            with staged._database.begin_read() as connection:
                cursor = connection.execute(f"SELECT * FROM {table} ORDER BY rowid")
                values = ", ".join(
                    f"? + {number_offset}" if column == number_column else "?"
                    for column, *_ in cursor.description
                )
                self._database.execute_many(f"INSERT INTO {table} VALUES ({values})", cursor)
