"""The state of a camera's rules between two snippets, from which evaluation can resume.

Times count from the start of the footage that is evaluated. The serialized form counts them from
the end of the video that it is stored with. Its keys are the field names.
"""

import base64
import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from vadflow.core.tracks import Array, Offset

type NormalizedBox = tuple[float, float, float, float]


@dataclass(frozen=True)
class MatchRun:
    """A rule's conditions have held from `start` to `end_seconds`, apart from short gaps."""

    start: Offset
    end_seconds: float


@dataclass(kw_only=True)
class TrackedObject:
    """One object, as of its latest detection. Boxes and velocities are in fractions of the frame.

    Attributes:
        label_scores: The sum of the detections' confidences, by class.
        miss_count: The number of inspected frames since the latest detection.
        contrast: How much its region differed from the background at the latest detection.
        pixels: The thumbnail's values in its box at that time.
        present_time: The latest snippet in which it was detected, or its contrast remained.
        anchor_box: The box of an earlier reliable detection, at `anchor_time`.
        moved_time: The latest detection that passed the movement test, or None if none has.
        runs: Its current run of matches, by rule name.
    """

    label_scores: dict[str, float] = field(default_factory=dict)
    box: NormalizedBox = (0, 0, 0, 0)
    velocity: tuple[float, float] = (0, 0)
    is_moving: bool = False
    miss_count: int = 0
    contrast: float = 0
    pixels: list[int] = field(default_factory=list)
    detected_time: float = 0
    present_time: float = 0
    anchor_box: NormalizedBox | None = None
    anchor_time: float = 0
    moved_time: float | None = None
    runs: dict[str, MatchRun] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return max(self.label_scores, key=self.label_scores.__getitem__)


@dataclass
class RuleState:
    """`frame_runs` has the runs of rules that match the whole frame, by rule name.

    `background` is a thumbnail of the view without `objects`.
    """

    objects: list[TrackedObject] = field(default_factory=list)
    frame_runs: dict[str, MatchRun] = field(default_factory=dict)
    background: Array | None = None


def serialize_state(state: RuleState, origin: Offset) -> str:
    """Return `state` as JSON, with its times counted from `origin`."""
    state = _shift_state(state, Offset() - origin)
    background = state.background
    return json.dumps(
        {
            "objects": [asdict(item) for item in state.objects],
            "frame_runs": {name: asdict(run) for name, run in state.frame_runs.items()},
            "background_shape": None if background is None else background.shape,
            "background": "" if background is None else base64.b64encode(background).decode(),
        }
    )


def deserialize_state(text: str, origin: Offset) -> RuleState:
    """Return the state that `serialize_state` stored, with its time 0 at `origin`."""
    stored = json.loads(text)
    objects = [
        TrackedObject(**item | {"runs": _deserialize_runs(item["runs"])})
        for item in stored["objects"]
    ]
    state = RuleState(objects, _deserialize_runs(stored["frame_runs"]))
    if stored["background_shape"]:
        pixels = np.frombuffer(base64.b64decode(stored["background"]), np.uint8)
        state.background = pixels.reshape(stored["background_shape"])
    return _shift_state(state, origin)


def _deserialize_runs(stored: dict[str, Any]) -> dict[str, MatchRun]:
    return {
        name: MatchRun(Offset(**run["start"]), run["end_seconds"]) for name, run in stored.items()
    }


def _shift_state(state: RuleState, shift: Offset) -> RuleState:
    seconds = shift.seconds
    objects = [
        replace(
            item,
            detected_time=item.detected_time + seconds,
            present_time=item.present_time + seconds,
            anchor_time=item.anchor_time + seconds,
            moved_time=None if item.moved_time is None else item.moved_time + seconds,
            runs=_shift_runs(item.runs, shift),
        )
        for item in state.objects
    ]
    return RuleState(objects, _shift_runs(state.frame_runs, shift), state.background)


def _shift_runs(runs: dict[str, MatchRun], shift: Offset) -> dict[str, MatchRun]:
    return {
        name: MatchRun(run.start + shift, run.end_seconds + shift.seconds)
        for name, run in runs.items()
    }
