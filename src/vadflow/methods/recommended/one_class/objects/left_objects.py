"""Finding objects that a person has put down and walked away from.

The evidence is a lasting change of the background, because a detector recognizes few such objects
and loses even those. Tracklets show who brought it, how large it is and when it is unattended.
"""

from dataclasses import dataclass, replace

import numpy as np

from vadflow.core.boxes import (
    compute_box_coverages,
    compute_box_gaps,
    compute_box_ious,
    compute_box_sizes,
    enclose_boxes,
)
from vadflow.core.tracks import Array
from vadflow.encoders.protocol import GRAYSCALE_OUTPUT
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.interface import Footage
from vadflow.methods.recommended.one_class.objects.background_changes import (
    BACKGROUND_CHANGE,
    UNOBSERVED,
    BackgroundChange,
    compute_mask_box,
    compute_outline_ratio,
    is_illumination_change,
    iter_background_changes,
    iter_connected_regions,
)
from vadflow.methods.recommended.one_class.objects.detection_table import DetectionTable
from vadflow.methods.recommended.one_class.objects.findings import Finding
from vadflow.tracking.categories import Category, get_category
from vadflow.tracking.tracklet import MIN_SIZE, Tracklet

BAG_REASON = "a bag left here"
OBJECT_REASON = "something left here"
FURNITURE_LABELS = ("chair", "couch", "bench", "bed", "dining table", "stool", "door")


@dataclass(frozen=True)
class LeftObjectConstants:
    """Lengths are in body heights of the nearby person, and speeds in body heights per second.

    The values are physical estimates. They were checked on `left_objects`, on objects composited
    into `ordinary`, and on the datasets without left objects, except Ped1's test clips.
    """

    context_seconds: float = 36  # A snippet's score may depend on this much footage on each side.
    unattended_seconds: float = 15
    min_unattended_seconds: float = 4  # This suffices where the shot ends.
    max_attended_fraction: float = 0.25  # Of those seconds, by any one person.
    novelty_seconds: float = 6  # For this long before it was brought, the object was not there.
    event_seconds: float = 10
    min_event_seconds: float = 3

    min_confidence: float = 0.8  # A less confident detection may be of the left object itself.
    max_lingering_speed: float = 0.4  # Half of a walking pace.
    min_lingering_seconds: float = 1  # Putting something down takes this long.
    max_carrier_distance: float = 0.25
    max_attendant_distance: float = 0.75
    min_attendant_height: float = 0.6  # That of a seated person.
    max_elevation: float = 0.6  # Of the object's base above the carrier's feet: a table's height.

    min_area_pixels: int = 6
    min_size: float = 0.12  # The object's longer side.
    max_size: float = 0.8
    max_area: float = 0.25  # That of its box. A person's is about 0.35.
    max_elongation: float = 4
    min_fill_fraction: float = 0.4  # Of its box.
    min_overlap: float = 0.3  # The IoU with a detection of it, and the fraction that must persist.
    min_part_iou: float = 0.15  # Only a part of a bag may contrast with the background.
    max_displacement: float = 1.5  # If something as large has vanished this near, it was moved.

    bag_score: float = 0.85
    object_score: float = 0.75


LEFT_OBJECT = LeftObjectConstants()


@dataclass(frozen=True)
class _Candidate:
    """A region that differs between the images `before` its arrival and `after` the departure.

    `background_snippet` is the oldest snippet that `before` has in the region.
    """

    background_snippet: int
    arrival_snippet: int
    departure_snippet: int
    before: Array
    after: Array
    mask: Array
    box: Array

    @property
    def evidence_range(self) -> tuple[int, int]:
        """The snippets on which the decision depends. They may extend beyond the shot."""
        return (
            self.background_snippet - count_nominal_snippets(LEFT_OBJECT.novelty_seconds),
            self.departure_snippet + count_nominal_snippets(LEFT_OBJECT.unattended_seconds),
        )


def find_left_objects(footage: Footage, tracklets: list[Tracklet]) -> list[Finding]:
    """Return a finding for each object that is left in one shot."""
    if not any(tracklet.category == Category.PERSON for tracklet in tracklets):
        return []
    finder = _LeftObjectFinder(footage.outputs[GRAYSCALE_OUTPUT], tracklets)
    return _merge_duplicates(finder.find_all())


def _merge_duplicates(findings: list[Finding]) -> list[Finding]:
    """Merge the findings of one object, whose parts may come into view one by one."""
    merged: list[Finding] = []
    for finding in sorted(findings, key=lambda finding: finding.start):
        for index, earlier in enumerate(merged):
            is_continued = earlier.stop >= finding.start and earlier.reason == finding.reason
            if is_continued and not compute_box_gaps(earlier.boxes, finding.boxes):
                box = enclose_boxes(np.array([earlier.boxes, finding.boxes]))
                merged[index] = replace(earlier, stop=max(earlier.stop, finding.stop), boxes=box)
                break
        else:
            merged.append(finding)
    return merged


class _LeftObjectFinder:
    """Tests each change of the background of one shot, with the cheapest tests first."""

    def __init__(self, images: Array, tracklets: list[Tracklet]) -> None:
        self._images = images
        self._box_scale = np.tile([tracklets[0].aspect_ratio, 1], 2)  # To frame heights.
        people = [tracklet for tracklet in tracklets if tracklet.category == Category.PERSON]
        self._people = DetectionTable.from_tracklets(people, interpolates=True)
        self._occluders = self._people[self._people.confidences >= LEFT_OBJECT.min_confidence]
        self._objects = DetectionTable.from_tracklets(
            [
                tracklet
                for tracklet in tracklets
                if tracklet.category not in (Category.PERSON, Category.UNCLASSIFIED)
            ]
        )

    def find_all(self) -> list[Finding]:
        changes = iter_background_changes(
            self._images, lambda index: self._occluders.slice_snippets(index, index + 1).boxes
        )
        candidates = filter(None, map(self._build_candidate, changes))
        return list(filter(None, map(self._build_finding, candidates)))

    def _build_candidate(self, change: BackgroundChange) -> _Candidate | None:
        """Return the whole region of `change` as it is once unattended, if a person brought it."""
        arrival = change.snippet_index
        seed_box = compute_mask_box(change.mask)
        background_snippet = int(change.observed_snippets[change.mask].min())
        carriers = self._find_carriers(seed_box, background_snippet, arrival)
        if not len(carriers):
            return None
        departure = self._find_departure(seed_box, arrival, _measure_body_height(carriers))
        if departure is None:
            return None
        after_stop = departure + count_nominal_snippets(LEFT_OBJECT.min_unattended_seconds)
        images = np.asarray(self._images[departure:after_stop])
        after = np.median(images[self._find_unoccluded(seed_box, departure, after_stop)], 0)
        is_observed = change.observed_snippets != UNOBSERVED
        exposure_gain = np.median((after + 1)[is_observed] / (change.background + 1)[is_observed])
        before = np.where(is_observed, exposure_gain * (change.background + 1) - 1, after)
        # Under a cloud, the gain is wrong for some surfaces.
        is_changed = _find_changed_pixels(before, after)
        is_changed &= _find_changed_pixels(change.background, after)
        regions = iter_connected_regions(is_changed, LEFT_OBJECT.min_area_pixels)
        mask = max(regions, key=lambda region: (region & change.mask).sum(), default=None)
        if mask is None or mask[change.mask].mean() < LEFT_OBJECT.min_overlap:
            return None
        background_snippet = min(background_snippet, int(change.observed_snippets[mask].min()))
        box = compute_mask_box(mask)
        return _Candidate(background_snippet, arrival, departure, before, after, mask, box)

    def _build_finding(self, candidate: _Candidate) -> Finding | None:
        start, stop = _select_event_range(candidate, len(self._images))
        if stop - start < count_nominal_snippets(LEFT_OBJECT.min_event_seconds):
            return None
        label = self._classify_object(candidate)
        is_bag = get_category(label) == Category.BAG
        carriers = self._find_carriers(
            candidate.box, candidate.background_snippet, candidate.arrival_snippet
        )
        if not len(carriers) or not (is_bag or _has_lingered(carriers)):
            return None
        body_height = _measure_body_height(carriers)
        if not (
            _is_portable_class(label)
            and self._has_portable_shape(candidate, body_height)
            and not self._is_carrier_itself(candidate, carriers)
            and _has_appeared(candidate)
            and self._is_new_and_lasting(candidate)
            and (is_bag or not self._was_displaced(candidate, body_height))
        ):
            return None
        score, reason = (
            (LEFT_OBJECT.bag_score, BAG_REASON)
            if is_bag
            else (LEFT_OBJECT.object_score, OBJECT_REASON)
        )
        return Finding(start, stop, score, candidate.box, reason, label)

    def _find_carriers(self, box: Array, start: int, stop: int) -> DetectionTable:
        """Return the people of the snippets [`start`, `stop`) who could reach down to `box`."""
        people = self._people.slice_snippets(start, stop)
        elevations = (people.boxes[:, 3] - box[3]) / _compute_heights(people)
        is_near = self._compute_distances(people, box) <= LEFT_OBJECT.max_carrier_distance
        return people[is_near & (elevations <= LEFT_OBJECT.max_elevation)]

    def _find_departure(self, box: Array, arrival: int, body_height: float) -> int | None:
        """Return the first snippet from which `box` is unattended. Passers-by do not attend it."""
        window = count_nominal_snippets(LEFT_OBJECT.unattended_seconds)
        stop = min(
            arrival + 2 * count_nominal_snippets(LEFT_OBJECT.context_seconds), len(self._images)
        )
        people = self._people.slice_snippets(arrival, stop)
        is_person = _compute_heights(people) >= LEFT_OBJECT.min_attendant_height * body_height
        is_person |= people.confidences >= LEFT_OBJECT.min_confidence
        people = people[is_person]
        people = people[self._compute_distances(people, box) <= LEFT_OBJECT.max_attendant_distance]
        attendants = _select_lingering(people)
        snippets = np.arange(arrival, stop)
        is_free = self._find_unoccluded(box, arrival, stop)
        is_free &= ~np.isin(snippets, attendants.snippet_indices)
        is_free &= snippets <= stop - count_nominal_snippets(LEFT_OBJECT.min_unattended_seconds)
        for start in snippets[is_free]:
            visitors = attendants.slice_snippets(start, start + window).tracklet_indices
            longest_visit = np.unique_counts(visitors).counts.max(initial=0)
            if longest_visit <= LEFT_OBJECT.max_attended_fraction * min(window, stop - start):
                return int(start)
        return None

    def _classify_object(self, candidate: _Candidate) -> str:
        """Return the class of the object, or of a vehicle that it is a part of, or ""."""
        objects = self._objects.slice_snippets(*candidate.evidence_range)
        categories = np.array([get_category(label) for label in objects.labels], object)
        ious = compute_box_ious(candidate.box[None], objects.boxes)[0]
        coverages = compute_box_coverages(candidate.box[None], objects.boxes)[0]
        is_match, is_inside = (
            ious >= LEFT_OBJECT.min_overlap,
            coverages > 1 - LEFT_OBJECT.min_overlap,
        )
        is_part = is_inside & (ious >= LEFT_OBJECT.min_part_iou)
        bags = objects[(is_match | is_part) & (categories == Category.BAG)]
        if bags.confidences.sum() >= LEFT_OBJECT.min_confidence:
            return bags.find_majority_label()
        is_match |= is_inside & (categories == Category.VEHICLE)
        is_match &= objects.snippet_indices >= candidate.arrival_snippet
        return objects[
            is_match & (objects.confidences >= LEFT_OBJECT.min_confidence)
        ].find_majority_label()

    def _has_portable_shape(self, candidate: _Candidate, body_height: float) -> bool:
        sides = compute_box_sizes(candidate.box * self._box_scale) / body_height
        fill_fraction = candidate.mask.mean() / compute_box_sizes(candidate.box).prod()
        return bool(
            LEFT_OBJECT.min_size
            <= sides.max()
            <= min(LEFT_OBJECT.max_size, LEFT_OBJECT.max_elongation * sides.min())
            and sides.prod() <= LEFT_OBJECT.max_area
            and fill_fraction >= LEFT_OBJECT.min_fill_fraction
        )

    def _is_carrier_itself(self, candidate: _Candidate, carriers: DetectionTable) -> bool:
        """Return whether the carrier was last seen as the region, having sat or lain down there."""
        people = self._people.slice_snippets(*candidate.evidence_range)
        owner = carriers.tracklet_indices[_compute_heights(carriers).argmax()]
        last_box = people.boxes[people.tracklet_indices == owner][-1:]
        return bool(compute_box_ious(last_box, candidate.box[None]) >= LEFT_OBJECT.min_overlap)

    def _is_new_and_lasting(self, candidate: _Candidate) -> bool:
        """Return whether the object was not merely uncovered, and is not taken away again."""
        start, stop = candidate.evidence_range
        was_absent = self._differs_throughout(
            candidate, candidate.after, max(start, 0), candidate.background_snippet + 1
        )
        return was_absent and self._differs_throughout(
            candidate, candidate.before, candidate.departure_snippet, min(stop, len(self._images))
        )

    def _differs_throughout(
        self, candidate: _Candidate, image: Array, start: int, stop: int
    ) -> bool:
        """Return whether the region differs from `image` in each unoccluded snippet of a range."""
        images = np.asarray(self._images[start:stop])
        pixels = images[self._find_unoccluded(candidate.box, start, stop)][:, candidate.mask]
        changed_fractions = _find_changed_pixels(pixels, image[candidate.mask]).mean(1)
        return bool((changed_fractions >= LEFT_OBJECT.min_overlap).all())

    def _find_unoccluded(self, box: Array, start: int, stop: int) -> Array:
        """Return a mask of the snippets [`start`, `stop`) in which no person covers `box`."""
        people = self._occluders.slice_snippets(start, stop)
        is_covering = compute_box_coverages(box[None], people.boxes)[0] > LEFT_OBJECT.min_overlap
        return ~np.isin(np.arange(start, stop), people.snippet_indices[is_covering])

    def _was_displaced(self, candidate: _Candidate, body_height: float) -> bool:
        """Return whether something of about its size has vanished nearby, as when a chair moves."""
        is_changed = _find_changed_pixels(candidate.before, candidate.after) & ~candidate.mask
        for mask in iter_connected_regions(is_changed, candidate.mask.sum() / 2):
            boxes = np.array([candidate.box, compute_mask_box(mask)]) * self._box_scale
            is_near = compute_box_gaps(*boxes) <= LEFT_OBJECT.max_displacement * body_height
            outline_ratio = compute_outline_ratio(candidate.after, candidate.before, mask)
            if is_near and outline_ratio >= BACKGROUND_CHANGE.min_outline_ratio:
                return True
        return False

    def _compute_distances(self, people: DetectionTable, box: Array) -> Array:
        """Return the gap between `box` and each of `people`, in that person's body heights."""
        gaps = compute_box_gaps(people.boxes * self._box_scale, box * self._box_scale)
        return gaps / _compute_heights(people)


def _select_event_range(candidate: _Candidate, snippet_count: int) -> tuple[int, int]:
    """Return the snippets nearest to the departure that have all the evidence in their context."""
    context, length = map(
        count_nominal_snippets, (LEFT_OBJECT.context_seconds, LEFT_OBJECT.event_seconds)
    )
    evidence_start, evidence_stop = candidate.evidence_range
    stop = min(candidate.departure_snippet + length, evidence_start + context)
    return max(stop - length, evidence_stop - context, 0), min(stop, snippet_count)


def _has_appeared(candidate: _Candidate) -> bool:
    """Return whether the change is an added object, and neither a removed one nor light."""
    images_and_mask = candidate.before, candidate.after, candidate.mask
    has_outline = compute_outline_ratio(*images_and_mask) >= BACKGROUND_CHANGE.min_outline_ratio
    return has_outline and not is_illumination_change(*images_and_mask)


def _is_portable_class(label: str) -> bool:
    is_self_propelled = get_category(label) in (Category.VEHICLE, Category.ANIMAL)
    return not is_self_propelled and label not in FURNITURE_LABELS


def _find_changed_pixels(image: Array, other_image: Array) -> Array:
    return np.abs(image - other_image) > BACKGROUND_CHANGE.min_change_intensity


def _select_lingering(people: DetectionTable) -> DetectionTable:
    return people[people.relative_speeds <= LEFT_OBJECT.max_lingering_speed]


def _has_lingered(people: DetectionTable) -> bool:
    return len(_select_lingering(people)) >= count_nominal_snippets(
        LEFT_OBJECT.min_lingering_seconds
    )


def _compute_heights(people: DetectionTable) -> Array:
    return np.maximum(compute_box_sizes(people.boxes)[:, 1], MIN_SIZE)


def _measure_body_height(carriers: DetectionTable) -> float:
    """Return the greatest height, because a person bends to put something down."""
    return float(_compute_heights(_select_lingering(carriers) or carriers).max())
