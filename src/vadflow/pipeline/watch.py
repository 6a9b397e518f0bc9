"""`vadflow watch`: add the video of live cameras or a recorder's directory to a history."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from vadflow.core.errors import VadflowError
from vadflow.encoders.settings import DEFAULT_DETECTOR, Preset
from vadflow.notifications.options import DEFAULT_COOLDOWN_SECONDS, NotificationOptions
from vadflow.notifications.outbox import Outbox, record_enabled_targets
from vadflow.operations.retention import RetentionPolicy
from vadflow.pipeline.live_loop import LiveWatchLoop
from vadflow.pipeline.locking import hold_watch_lock
from vadflow.pipeline.options import ScanOptions
from vadflow.pipeline.outputs import validate_output_directory
from vadflow.pipeline.rule_validation import validate_rules
from vadflow.pipeline.watch_loop import WatchLoop
from vadflow.pipeline.watch_result import WatchResult
from vadflow.pipeline.watch_source import (
    WatchOptions,
    WatchSource,
    parse_source_url,
    resolve_watch_source,
)
from vadflow.storage.files import StrPath, to_absolute_paths
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey
from vadflow.streams.recorder_group import RecorderGroup
from vadflow.training.feature_set import VideoPaths

LIVE_PRESET: Preset = "fast"  # The default preset cannot keep up with four cameras on two cores.


def watch(
    folder: StrPath | None = None,
    out: StrPath | None = None,
    *,
    once: bool = False,
    on_event: str | None = None,
    notify: str | Sequence[str] = (),
    digest: str | None = None,
    cooldown: str | float = DEFAULT_COOLDOWN_SECONDS,
    keep_days: float | None = None,
    max_disk: str | None = None,
    model: StrPath | None = None,
    find: str | Sequence[str] = (),
    like: StrPath | Iterable[StrPath] = (),
    normal: VideoPaths | None = None,
    cameras: StrPath | None = None,
    scene: str = "",
    false_alarms_per_hour: float | None = None,
    preset: Preset | None = None,
    detector: StrPath | None = DEFAULT_DETECTOR,
    fps: float | None = None,
    device: str = "auto",
    trust: Sequence[str] = (),
) -> WatchResult:
    """Score new video as it arrives, and keep its history in the required directory `out`.

    `folder` is a recorder's directory or a camera's rtsp:// URL. Omit it if the `cameras` file has
    URLs. The watch runs until interrupted or, with `once`, until it has caught up with a directory.

    `on_event` is a shell command that receives each new event as JSON on standard input. `notify`
    has Apprise URLs, which also get a daily message at the time `digest`, and at most one message
    per camera and `cooldown`. `keep_days` and `max_disk`, such as "50GB", bound the recorded
    segments. `scan` documents the other arguments, but live cameras default to the fast `preset`.
    """
    if out is None:
        raise VadflowError("`out` is required. Give the directory for the history.")
    options = WatchOptions(
        source_url=parse_source_url(folder),
        model=model,
        find=find,
        like=to_absolute_paths(like),
        normal=to_absolute_paths(normal),
        cameras=cameras,
        scene=scene,
        false_alarms_per_hour=false_alarms_per_hour,
        preset=preset,
        detector=detector,
        fps=fps,
        device=device,
        trust=trust,
    )
    notification_options = NotificationOptions(on_event, notify, digest, cooldown)
    policy = RetentionPolicy(keep_days=keep_days, max_disk=max_disk)
    (output_directory,) = to_absolute_paths(out)
    source = resolve_watch_source(folder, options, output_directory, once)
    if source.live_cameras and not (preset or model):
        options = replace(options, preset=LIVE_PRESET)
    store = EventStore(output_directory)
    _validate_source_directory(store, source)
    validate_rules(options, output_directory)
    validate_output_directory(output_directory)
    with ExitStack() as delivery_scope:
        with hold_watch_lock(output_directory, once=once):
            _validate_history(store, options, source)
            record_enabled_targets(store, notification_options)
            outbox = None
            if notification_options.is_enabled:
                outbox = Outbox(store, notification_options, cameras=options.read_camera_settings())
                delivery_scope.enter_context(outbox)
            if source.live_cameras:
                # Recording starts first, because loading the model can take minutes.
                with RecorderGroup(source.live_cameras) as recorders:
                    LiveWatchLoop(
                        options, source.directory, store, outbox, policy, recorders
                    ).run_forever()
            if store.streams.list_states():  # An earlier live watch stored no video.
                store.streams.replace_states([])
            loop = WatchLoop(options, source.directory, store, outbox, policy, once=once)
            result = loop.poll_once() if once else loop.run_forever()
        # The lock is released first, so that a slow hook cannot keep cron's next run from scoring.
        if outbox:
            result.waiting = outbox.finish_deliveries()
    return result


def _validate_source_directory(store: EventStore, source: WatchSource) -> None:
    # A directory that was watched before may be on a disk that is only unmounted.
    was_watched = store.metadata.get_value(MetadataKey.WATCHED_DIRECTORY) == str(source.directory)
    if not (source.live_cameras or source.directory.is_dir() or was_watched):
        raise VadflowError(
            f"{source.directory} is not a directory. Give the one that the recorder writes to, or "
            "a camera's rtsp:// URL."
        )


def _validate_history(store: EventStore, options: ScanOptions, source: WatchSource) -> None:
    """A watch may continue a scan or watch of the same directory, with the same model or search."""
    scoring, latest = store.metadata.get_scoring_info(), store.videos.get_latest_record()
    if scoring is None or latest is None:
        return
    if scoring.fingerprint != options.compute_scoring_fingerprint():
        raise VadflowError(
            f"{store.output_directory} holds the history of another search or model "
            f"({scoring.title}). Give the same --find, --like, --model and --detector as before, "
            "or choose another --out directory."
        )
    scanned_directory = latest.source.path.removesuffix(latest.name).rstrip("/")
    previous_directory = store.metadata.get_value(MetadataKey.WATCHED_DIRECTORY, scanned_directory)
    # Segments are inside the output directory, and move with it.
    is_live_history = source.live_cameras and store.streams.list_states()
    if previous_directory != str(source.directory) and not is_live_history:
        raise VadflowError(
            f"{store.output_directory} holds the history of another directory, which has "
            f"{latest.source.path}. Choose another --out directory."
        )
