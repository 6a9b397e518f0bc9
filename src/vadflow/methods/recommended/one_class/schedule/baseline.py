"""The activity logs of the footage that a detector was fitted to."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from vadflow.core.tracks import Array
from vadflow.methods.interface import Footage
from vadflow.methods.recommended.one_class.schedule.sightings import build_activity_log
from vadflow.tracking.activity_log import RECORDED_CHANNEL, ActivityLog
from vadflow.tracking.categories import Category

HEADER_KEY = "schedule.header"


@dataclass
class ScheduleBaseline:
    """A log per scene, for all of its shots, because a camera switches to infrared at night.

    Attributes:
        logs: By scene, and by whether the footage has a clock. Undated videos are laid end to end.
    """

    logs: dict[tuple[str, bool], ActivityLog] = field(default_factory=dict)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> ScheduleBaseline:
        header = json.loads(arrays[HEADER_KEY].tobytes()) if HEADER_KEY in arrays else []
        return cls(
            {
                (scene, has_clock): ActivityLog(
                    {channel: arrays[f"schedule{index}.{channel}"] for channel in channels}
                )
                for index, (scene, has_clock, channels) in enumerate(header)
            }
        )

    def to_arrays(self) -> dict[str, Array]:
        header = [[*key, list(log.intervals)] for key, log in self.logs.items()]
        return {HEADER_KEY: np.frombuffer(json.dumps(header).encode(), np.uint8)} | {
            f"schedule{index}.{channel}": intervals
            for index, log in enumerate(self.logs.values())
            for channel, intervals in log.intervals.items()
        }

    def fit_logs(self, videos: Sequence[Footage], is_verified_normal: bool) -> None:
        """Replace the logs of the scenes in `videos`.

        Unverified videos without a clock are omitted. They are the scored ones, so they would be
        counted again through `Footage.activity_log`.
        """
        videos_by_scene = defaultdict(list)
        for video in videos:
            videos_by_scene[video.scene].append(video)
        for scene, scene_videos in videos_by_scene.items():
            dated_logs, undated_log = [], ActivityLog()
            for video in scene_videos:
                if video.wall_clock_times is not None:
                    dated_logs.append(build_activity_log(video))
                elif is_verified_normal:
                    undated_log = undated_log.append_undated(build_activity_log(video))
            self.logs[scene, True] = ActivityLog.merge_logs(dated_logs)
            self.logs[scene, False] = undated_log

    def has_scene(self, scene: str) -> bool:
        return bool(scene) and (scene, True) in self.logs

    def get_dated_log(self, scene: str) -> ActivityLog:
        """Return the log of `scene`, or the union of all scenes' if it is unknown."""
        if (scene, True) in self.logs:
            return self.logs[scene, True]
        return ActivityLog.merge_logs(log for (_, has_clock), log in self.logs.items() if has_clock)

    def measure_unvisited_seconds(self, scene: str, category: Category) -> float:
        """Return the duration of the footage of `scene`, or 0 if any of it shows `category`."""
        logs = [log for (name, _), log in self.logs.items() if name == scene] or self.logs.values()
        if any(len(log.get_intervals(category)) for log in logs):
            return 0
        return float(sum(np.diff(log.get_intervals(RECORDED_CHANNEL)).sum() for log in logs))
