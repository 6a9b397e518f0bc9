"""The detected event. A ground-truth event is `vadflow.datasets.schema.Annotation`."""

from dataclasses import dataclass, field, replace

from vadflow.core.tracks import Offset

# (left, top, right, bottom), in pixels.
Box = tuple[int, int, int, int]
# The detail that lists the object classes, and their separator, as in "person|bicycle".
OBJECTS_DETAIL = "objects"
OBJECT_SEPARATOR = "|"
OFFLINE_LABEL = "camera offline"
ONLINE_LABEL = "camera online"
RULE_DETAIL = "rule"  # Only the event of a rule has this detail.


@dataclass(frozen=True)
class Event:
    """A time interval in which an anomaly was detected.

    Times, frames and snippets count from the start of `video`, in which the event starts. They
    pass that video's length if the event continues into the camera's next videos.

    The field names are part of the public API and of the stored formats.

    Attributes:
        video: The video's name.
        label: The predicted class, or the query that matched.
        start: The start time, in seconds of video time.
        end: The end time, in seconds of video time.
        score: The maximum snippet score in the interval.
        peak: The time of that maximum, in seconds of video time.
        frame: The index of the frame at `peak`.
        rows: The half-open range of snippet indices that the event covers.
        box: The anomaly's bounding box in `frame`, or None if it was not localized.
        why: A human-readable reason for the detection.
        camera: The camera's name.
        partial: Whether the video is damaged, so that only part of it could be decoded.
        details: The values of `Track.details` at the peak, other than `why`.
        time: The wall-clock start time, or "" if it is unknown.
        id: An identifier that is stable across scans into the same output directory.
    """

    video: str
    label: str
    start: float
    end: float
    score: float
    peak: float
    frame: int
    rows: tuple[int, int]
    box: Box | None = None
    why: str = ""
    camera: str = ""
    partial: bool = False
    details: dict[str, str] = field(default_factory=dict)
    time: str = ""
    id: str = ""

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def objects(self) -> tuple[str, ...]:
        """The classes of the objects at `peak`. It is empty if the model detects no objects."""
        return tuple(filter(None, self.details.get(OBJECTS_DETAIL, "").split(OBJECT_SEPARATOR)))

    @property
    def rule(self) -> str:
        """The name of the rule that raised the event, or "" if no rule did."""
        return self.details.get(RULE_DETAIL, "")

    def rebase(self, video: str, offset: Offset) -> Event:
        """Return the event counted from the start of `video`, which is `offset` after its own."""
        start_row, stop_row = self.rows
        return replace(
            self,
            video=video,
            start=round(self.start - offset.seconds, 3),
            end=round(self.end - offset.seconds, 3),
            peak=round(self.peak - offset.seconds, 3),
            frame=self.frame - offset.frames,
            rows=(start_row - offset.snippets, stop_row - offset.snippets),
        )
