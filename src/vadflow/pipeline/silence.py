"""Learning how long a camera usually goes without a new file."""

from vadflow.runtime.progress import format_approximate_duration
from vadflow.store.camera_health import CameraHealth, CameraHealthRepository, VideoTiming

MIN_OFFLINE_SECONDS = 300
OFFLINE_FACTOR = 2  # Times the usual silence.
LEARNING_SECONDS = 8 * 24 * 3600  # Covers a week's schedule, including the gap that begins it.
MIN_GAP_SECONDS = 30
# A camera with this many gaps, or with gaps after this fraction of its files, records on demand.
MIN_ON_DEMAND_GAP_COUNT = 10
MIN_ON_DEMAND_GAP_FRACTION = 0.25
MAX_PAST_SILENCE_COUNT = 10


def end_silence(health: CameraHealth, now: float) -> None:
    """Restart the camera's silence, and remember it if it is among the longest recent ones."""
    if health.silent_seconds >= MIN_OFFLINE_SECONDS / OFFLINE_FACTOR:
        silences = [*_list_recent_silences(health, now), [now, health.silent_seconds]]
        silences.sort(key=lambda item: (item[1], item[0]))
        health.past_silences = silences[-MAX_PAST_SILENCE_COUNT:]
    health.silent_seconds, health.max_silent_seconds = 0, None


def compute_max_silence(
    repository: CameraHealthRepository, health: CameraHealth, last_video: VideoTiming, now: float
) -> float:
    """Return the seconds without a new file after which the camera counts as offline.

    The past silences cover a recorder that delivers its files in bursts.
    """
    past_seconds = [seconds for _, seconds in _list_recent_silences(health, now)]
    recording_seconds = _compute_usual_file_interval(repository, last_video)
    usual_seconds = max(recording_seconds, _get_second_longest(past_seconds))
    return max(MIN_OFFLINE_SECONDS, OFFLINE_FACTOR * usual_seconds)


def format_silence(seconds: float) -> str:
    return f"it wrote no video for {format_approximate_duration(seconds)}"


def _compute_usual_file_interval(repository: CameraHealthRepository, video: VideoTiming) -> float:
    """Return the longest usual time between the ends of two files, up to `video`."""
    if video.start_timestamp is None:
        return video.length_seconds
    video_count, max_length_seconds, gaps = repository.get_recording_pattern(
        video.camera,
        video.start_timestamp - LEARNING_SECONDS,
        video.start_timestamp,
        MIN_GAP_SECONDS,
    )
    min_gap_count = min(MIN_ON_DEMAND_GAP_COUNT, MIN_ON_DEMAND_GAP_FRACTION * video_count)
    # A continuous recording's longest gap was an outage, unless there is another like it.
    gap_seconds = max(gaps, default=0) if len(gaps) >= min_gap_count else _get_second_longest(gaps)
    return max_length_seconds + gap_seconds


def _list_recent_silences(health: CameraHealth, now: float) -> list[list[float]]:
    return [item for item in health.past_silences if item[0] >= now - LEARNING_SECONDS]


def _get_second_longest(durations: list[float]) -> float:
    return sorted([0, 0, *durations])[-2]
