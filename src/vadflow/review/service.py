"""The operations of the review app on one output directory."""

import threading
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from vadflow.core.errors import VadflowError
from vadflow.core.names import VERDICTS_FILENAME
from vadflow.events.score_curve import ScoreCurve
from vadflow.operations.health import HealthReport, build_health_report
from vadflow.report.view_models import FileView
from vadflow.review.area_editor import AreaEditor
from vadflow.review.evidence import BackgroundPreserver
from vadflow.review.feed import FeedQuery, FeedUpdate, build_feed_update
from vadflow.review.page_builder import build_file_view
from vadflow.review.search_service import SearchService
from vadflow.review.state import Review, load_history_contents, require_scoring_info
from vadflow.review.verdict_editor import VerdictEditor
from vadflow.storage.files import StrPath, get_stat_signature
from vadflow.store.event_store import EventStore
from vadflow.store.sources import find_source_index
from vadflow.video.index import VideoIndex

# A live watch changes the revision every second or two, and needs the cores for scoring.
MAX_POLL_RELOAD_CPU_FRACTION = 0.02


class ReviewService:
    """Serves the review of a scan's or a watch's output directory. Threads may share it."""

    def __init__(self, output_directory: StrPath) -> None:
        self.directory = Path(output_directory).absolute()
        self._store = EventStore(self.directory)
        require_scoring_info(self._store)
        self._verdicts_path = self.directory / VERDICTS_FILENAME
        self._review_lock = threading.RLock()
        self._review: Review | None = None
        self._review_verdicts_signature = ""
        self._next_poll_reload_time = 0.0
        self.evidence_preserver = BackgroundPreserver(self._store)
        self.verdicts = VerdictEditor(self._store, self.evidence_preserver)
        self.areas = AreaEditor(self._store, self.get_review)
        self.search = SearchService(self._store)

    def get_review(self) -> Review:
        """Return the current review. It reads the verdicts and the events only on first use."""
        with self._review_lock:
            review, verdicts_signature = self._review, get_stat_signature(self._verdicts_path)
            if review is None or review.history.revision != self._store.metadata.get_revision():
                review = Review(load_history_contents(self._store))
            elif verdicts_signature != self._review_verdicts_signature:
                review = Review(review.history)
            if self._review and verdicts_signature != self._review_verdicts_signature:
                self.evidence_preserver.request_run()  # A row may have been written by hand.
            self._review, self._review_verdicts_signature = review, verdicts_signature
            return review

    def get_feed_update(self, query: FeedQuery) -> FeedUpdate | None:
        """Return what the page at `query.cursor` lacks, or None if it is up to date."""
        with self._review_lock:
            review = self._get_recent_review() if query.cursor else self.get_review()
            review.load_summaries()
        return build_feed_update(review, query)

    def get_health_report(self, now: float) -> HealthReport:
        return build_health_report(self._store, now)

    def set_events_seen(self, event_ids: Collection[str], is_seen: bool) -> None:
        self._store.review.set_seen(event_ids, is_seen)

    def find_video_index(self, video: str, version: str = "") -> VideoIndex | None:
        """Return None for an unknown name, and for a file that was deleted or overwritten.

        `version` is a prefix of a content hash that the file must have had.
        """
        source = self._store.videos.get_source(video)
        if source is None or not any(item.startswith(version) for item in source.content_hashes):
            return None
        return find_source_index(self.directory, source)

    def locate_frame(self, video: str, frame: int) -> tuple[str, int]:
        """Return the video that has `frame`, which may pass the end of `video`, and its index."""
        overview = self._store.overview
        with self._store.begin_read():
            origin = overview.get_videos([video]).get(video)
            frame_location = origin and overview.find_video_at_frame(origin, frame)
        if origin is None or frame_location is None:
            return video, frame
        return (
            frame_location.name,
            frame + origin.position.offset.frames - frame_location.position.offset.frames,
        )

    def get_part_files(self, video: str) -> dict[str, FileView]:
        """Return the files of the part of a recording that `video` is in, in time order."""
        overview = self._store.overview
        with self._store.begin_read():
            origin = overview.get_videos([video]).get(video)
            if origin is None:
                raise VadflowError(f"{video} is not among the scanned videos.")
            files = overview.get_part_videos(origin.part_key)
        return {file.name: build_file_view(file, files[0].name) for file in files}

    def get_part_curves(self, videos: Iterable[str]) -> dict[str, Mapping[str, ScoreCurve]]:
        """Return the curves by query of the part that each stored one of `videos` is in."""
        overview = self._store.overview
        with self._store.begin_read():
            keys = {name: video.part_key for name, video in overview.get_videos(videos).items()}
            curves = {part.key: part.curves for part in overview.get_parts(keys.values())}
        return {name: curves[key] for name, key in keys.items() if key in curves}

    def _get_recent_review(self) -> Review:
        """Return a review with the current verdicts, whose notes and model may lag the history."""
        has_same_verdicts = self._review_verdicts_signature == get_stat_signature(
            self._verdicts_path
        )
        if self._review and has_same_verdicts and time.monotonic() < self._next_poll_reload_time:
            return self._review
        start_cpu_seconds = time.thread_time()
        review = self.get_review()
        review.load_summaries()
        cpu_seconds = time.thread_time() - start_cpu_seconds
        self._next_poll_reload_time = time.monotonic() + cpu_seconds / MAX_POLL_RELOAD_CPU_FRACTION
        return review
