"""Choosing the keyframes at which a live camera's segments end.

A segment is scored only once it has ended, so short segments give early alerts. Each also has a
fixed cost, so they are shortest when something has just appeared, and long while nothing changes.
"""

from vadflow.core.tracks import Array
from vadflow.video.change_detection import SALIENT_LUMA_THRESHOLD, ChangeDetector

# A segment ends this long after its first change. The detector needs that to recognize an object.
ONSET_DELAY_SECONDS = 2
# After this much uninterrupted activity, the delay is the second value.
ONSET_SECONDS = 4
SUSTAINED_DELAY_SECONDS = 6
QUIET_SEGMENT_SECONDS = 15
BACKLOG_SEGMENT_SECONDS = 20
# Timestamps jitter, so a keyframe that is this early still ends the segment.
TOLERANCE_SECONDS = 0.25


class SegmentPolicy:
    """Decides from one camera's keyframes whether its open segment ends.

    Attributes:
        has_ended_onset: Whether the last segment that it ended shows the onset of an activity.
    """

    def __init__(self) -> None:
        self._change_detector = ChangeDetector(SALIENT_LUMA_THRESHOLD)
        self._previous_image: Array | None = None
        self._previous_seconds = 0.0  # Of the previous keyframe, from the start of the segment.
        self._activity_seconds = 0.0  # How long the image has been changing.
        self._due_seconds: float | None = None  # Set by the segment's first change.
        self._is_onset = self.has_ended_onset = False

    def should_end_segment(self, image: Array, segment_seconds: float, has_backlog: bool) -> bool:
        """Return whether a segment that has lasted `segment_seconds` ends before this keyframe.

        `image` is the keyframe as (3, 160, 240) YUV planes. `has_backlog` says that the scoring
        is behind this camera.
        """
        if segment_seconds <= self._previous_seconds:  # The segment has ended for another reason.
            self._previous_seconds, self._due_seconds = 0, None
        self._record_activity(image, segment_seconds)
        due_seconds = self._due_seconds or QUIET_SEGMENT_SECONDS
        if has_backlog:
            due_seconds = BACKLOG_SEGMENT_SECONDS
        self._previous_seconds = segment_seconds
        if segment_seconds < due_seconds - TOLERANCE_SECONDS:
            return False
        self.has_ended_onset = self._is_onset and self._due_seconds is not None
        self._previous_seconds, self._due_seconds = 0, None
        return True

    def _record_activity(self, image: Array, segment_seconds: float) -> None:
        previous, self._previous_image = self._previous_image, image
        if previous is None or not self._change_detector.has_changed(
            previous, image, update_mask=True
        ):
            self._activity_seconds = 0
            return
        if self._due_seconds is None:
            self._is_onset = self._activity_seconds < ONSET_SECONDS - TOLERANCE_SECONDS
            delay_seconds = ONSET_DELAY_SECONDS if self._is_onset else SUSTAINED_DELAY_SECONDS
            self._due_seconds = self._previous_seconds + delay_seconds
        self._activity_seconds += segment_seconds - self._previous_seconds
