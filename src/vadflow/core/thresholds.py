"""Score thresholds by false-alarm rate, calibrated on normal video."""

import math

from vadflow.core.errors import VadflowError
from vadflow.core.settings import Settings

# The keys of a model's metadata that the pipeline reads. They are part of the model file format.
DEFAULT_THRESHOLD_KEY = "own_threshold"
MIN_THRESHOLD_KEY = "least_threshold"
MAX_THRESHOLD_KEY = "max_threshold"
# The one-class detector scores a clear fire, fall or covered lens above this.
CLEAR_EVENT_SCORE = 0.8


def validate_false_alarm_rate(false_alarms_per_hour: float) -> None:
    if not 0 < false_alarms_per_hour < 1e6:
        raise VadflowError(
            "false_alarms_per_hour must be greater than 0 and less than 1e6, "
            f"got {false_alarms_per_hour}."
        )


class ThresholdTable(Settings):
    """Thresholds indexed by false-alarm count.

    `normal_hours` of normal video produce at most k events at `thresholds[k]` or above.
    """

    normal_hours: float
    thresholds: list[float]

    def can_estimate_rate(self, false_alarms_per_hour: float) -> bool:
        """Return whether at least one false alarm is expected in `normal_hours` at this rate."""
        return false_alarms_per_hour * self.normal_hours >= 1

    def get_threshold(self, false_alarms_per_hour: float) -> float:
        """Return the threshold for the expected count minus one Poisson standard deviation."""
        expected_count = false_alarms_per_hour * self.normal_hours
        allowed_count = max(int(expected_count - math.sqrt(expected_count)), 0)
        return self.thresholds[min(allowed_count, len(self.thresholds) - 1)]


class Calibration(Settings):
    """The threshold tables of all scenes pooled and of each scene, and optional bounds."""

    pooled_table: ThresholdTable
    scene_tables: dict[str, ThresholdTable]
    min_threshold: float | None = None
    max_threshold: float | None = None

    def get_threshold(self, false_alarms_per_hour: float, scene: str = "") -> float:
        """Return the threshold of `scene`, or the pooled one if it has too little normal video."""
        threshold = self._get_unbounded_threshold(false_alarms_per_hour, scene)
        if self.max_threshold is not None:
            threshold = min(threshold, self.max_threshold)
        return threshold if self.min_threshold is None else max(threshold, self.min_threshold)

    def get_insufficient_data_warnings(self, false_alarms_per_hour: float) -> list[str]:
        """Return a warning if the normal video cannot set a threshold for the rate."""
        thresholds = [
            self._get_unbounded_threshold(false_alarms_per_hour, scene)
            for scene in ["", *self.scene_tables]
        ]
        if self.max_threshold is not None and max(thresholds) > self.max_threshold:
            return [
                f"the threshold is limited to {self.max_threshold:g} so that clear events pass, "
                f"but the normal footage scores up to {self.pooled_table.thresholds[0]:.2f}: "
                "check that it has no real event"
            ]
        if self.pooled_table.can_estimate_rate(false_alarms_per_hour):
            return []
        seconds = self.pooled_table.normal_hours * 3600
        return [
            f"the threshold is at least the highest normal score: {seconds:,.0f} s of normal "
            f"footage cannot establish a rate of {false_alarms_per_hour:g} false alarms per hour"
        ]

    def _get_unbounded_threshold(self, false_alarms_per_hour: float, scene: str) -> float:
        table = self.scene_tables.get(scene)
        if table is None or not table.can_estimate_rate(false_alarms_per_hour):
            table = self.pooled_table
        return table.get_threshold(false_alarms_per_hour)
