"""The fitted constants of the rules."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RuleConstants:
    """The movement test was chosen on `ordinary`, `urfall` and `falls`. The rest is not fitted."""

    # The detector hallucinates static objects, so an object counts only once it has moved. That
    # takes two detections within `max_movement_seconds`, each with this confidence and this optical
    # flow in object sizes per second, between which the box's center shifts this many object sizes.
    min_confidence: float = 0.8
    min_relative_speed: float = 0.1
    min_relative_shift: float = 0.2
    max_movement_seconds: float = 10
    # People who pass a parked car give it a slow flow, and shift its box by up to 0.3. An object
    # below this speed, other than a person, therefore needs this larger shift.
    slow_relative_speed: float = 0.4
    min_slow_shift: float = 0.4
    # A person with this confidence and this size, in frame heights, needs only one of two things:
    # the flow in their first detection, which saves a second, or the shift.
    clear_person_confidence: float = 0.98
    clear_person_size: float = 0.1
    # A larger person counts as this size, since one who fills the frame moves little in it.
    max_person_size: float = 0.3
    # An object that last stood still may be missed in this many consecutive inspected frames.
    max_static_miss_count: int = 10
    # An undetected object is present while its region keeps this fraction of its contrast with the
    # background.
    min_contrast_fraction: float = 0.5
    # If the detector has missed it, its pixels must also be within this RMS of gray levels.
    max_pixel_change: float = 8
    # Matches that are at most this far apart are one visit.
    max_gap_seconds: float = 10
    # An object stops matching once it has not moved for this long, plus the rule's `min_seconds`.
    # Otherwise a parked car would keep an event open, which would absorb the next car's.
    max_idle_seconds: float = 5
    max_person_idle_seconds: float = 600
    # The snapshot shows the largest box within this time after the rule fires.
    snapshot_seconds: float = 6
    # A prompt's match on a crop applies to the objects whose boxes have this IoU with its box.
    min_match_iou: float = 0.4


RULES = RuleConstants()
