"""The fitted constants of the object signals and of their fusion with the cell signals."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ObjectConstants:
    """The constants that determine scores with objects. Changing one changes a saved model's.

    Sizes are in frame heights. Speeds are in lengths of the object's box per second, which for a
    person are body heights. A pair is the range over which a weight rises from 0 to 1. A signal
    score of 4 is an event by itself. Ped1's even-numbered test clips took no part in any choice.
    """

    # Objects that travel. Chosen on `ordinary`, and on Ped1's training and odd test clips.
    confidence_range: tuple[float, float] = (0.6, 0.9)
    credible_detection_count: float = 2
    min_relative_extent: float = 1
    travel_speed_range: tuple[float, float] = (0.05, 0.2)
    bicycle_speed_range: tuple[float, float] = (0.6, 1.4)
    skateboard_speed_range: tuple[float, float] = (1.2, 2.4)
    min_parked_detection_count: int = 5
    min_moving_speed: float = 0.1

    # Rare classes. Chosen on the same data.
    max_rare_share: float = 0.2
    rarity_prior_count: float = 6  # Added to the count of each category.
    recurring_count_range: tuple[float, float] = (50, 200)  # Over it, any share becomes usual.
    # The class signal is scaled by the nearby cell scores divided by this, within these bounds.
    corroborating_cell_score: float = 2.5
    corroboration_bounds: tuple[float, float] = (0.4, 1.5)
    corroboration_margin: float = 1  # In sizes of the object.
    corroboration_seconds: float = 2.5

    # Running. Chosen on `crowd` and `ordinary`.
    min_person_confidence: float = 0.8
    min_person_height: float = 0.06
    min_edge_distance: float = 0.01
    running_speed: float = 1.5  # About 2.5 m/s, above any walking pace.
    max_running_speed: float = 6  # About 10 m/s.
    median_speed_factor: float = 2.5  # Running is also this multiple of the camera's median speed.
    min_speed_sample_count: int = 10
    running_weight: float = 2.25  # The score of one observation.
    max_running_score: float = 12
    min_rider_coverage: float = 0.1
    min_rider_fraction: float = 0.3

    # Falls. Chosen on `urfall`, with Ped1's training clips as counterexamples.
    min_falling_height: float = 0.15
    max_upright_aspect_ratio: float = 0.7
    lying_aspect_ratio: float = 1.5
    fall_seconds: float = 2.5
    fall_event_seconds: float = 5
    # The speed of descent times the fraction of height lost that is an event by itself.
    fall_intensity: float = 0.3
    max_fall_score: float = 24

    # Fusion. `benchmarks.leave_one_out` chooses the first four without each dataset in turn.
    # With traffic, the cell signals have half their weight at this much motion in the baseline.
    object_prior_seconds: float = 120
    appearance_weight: float = 1.25
    rarity_weight: float = 1.8
    text_cap_offset: float = 0.7  # With traffic, it replaces that of `OneClassConstants`.
    presence_seconds: float = 8.5  # An object counts as in view throughout a window this long.
    # A second of verified or of still footage counts as this many seconds of unverified motion.
    verified_footage_weight: float = 2
    still_footage_weight: float = 0.1
    unknown_camera_seconds: float = 120
    frame_edge_weight: float = 0.4  # Chosen on the two halves of Ped1's training clips.
    absent_subject_weight: float = 0.3  # Of a prompt about a person or a car that is not there.
    # Activity closes up to this fraction of a score's gap to the threshold. Chosen on `crimes`.
    activity_weight: float = 0.7
    activity_sigma_seconds: float = 1.5
    # An object signal gives the reason if it has this fraction of the highest cell signal's score.
    min_reason_fraction: float = 0.4


OBJECTS = ObjectConstants()
