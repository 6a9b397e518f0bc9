"""Whether the objects that a signal depends on are in view."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d

from vadflow.core.tracks import Array
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.recommended.one_class.objects.constants import OBJECTS
from vadflow.tracking.categories import Category
from vadflow.tracking.tracklet import Tracklet

# The words with which a prompt names its subject.
LYING_PATTERN = re.compile(r"\bperson (lying|falling)\b")
PERSON_PATTERN = re.compile(r"\b(person|people|robbery)\b")
VEHICLE_PATTERN = re.compile(r"\bcar\b")


def find_traffic(tracklets: Sequence[Tracklet], snippet_count: int) -> Array:
    """Return a mask of the snippets in which a person is seen, or a vehicle is seen moving."""
    mask = np.zeros(snippet_count, bool)
    for tracklet in _select_confident(tracklets, Category.PERSON):
        mask[tracklet.snippet_indices] = True
    for tracklet in _select_confident(tracklets, Category.VEHICLE):
        mask[tracklet.snippet_indices[tracklet.relative_speeds >= OBJECTS.min_moving_speed]] = True
    return mask


def find_absent_subjects(prompts: Array, tracklets: Sequence[Tracklet]) -> Array:
    """Return a mask of the snippets whose entry in `prompts` names an object that is not there."""
    snippet_count = len(prompts)
    presences = {
        LYING_PATTERN: _find_low_people(tracklets, snippet_count),
        PERSON_PATTERN: _find_presence(tracklets, Category.PERSON, snippet_count),
        VEHICLE_PATTERN: _find_presence(tracklets, Category.VEHICLE, snippet_count),
    }
    window = count_nominal_snippets(OBJECTS.presence_seconds)
    is_absent = np.zeros(snippet_count, bool)
    for pattern, presence in presences.items():
        matching_prompts = [prompt for prompt in set(prompts) if pattern.search(prompt)]
        is_absent |= np.isin(prompts, matching_prompts) & ~maximum_filter1d(presence, window)
    # Without a detector, or in a still image, an absence means nothing.
    is_classified = np.zeros(snippet_count, bool)
    for tracklet in tracklets:
        is_classified[tracklet.snippet_indices] |= tracklet.category != Category.UNCLASSIFIED
    return is_absent & maximum_filter1d(is_classified, window)


def _select_confident(tracklets: Sequence[Tracklet], category: Category) -> list[Tracklet]:
    return [
        tracklet
        for tracklet in tracklets
        if tracklet.category == category
        and tracklet.detections.confidences.max() >= OBJECTS.min_person_confidence
    ]


def _find_presence(tracklets: Sequence[Tracklet], category: Category, snippet_count: int) -> Array:
    mask = np.zeros(snippet_count, bool)
    for tracklet in _select_confident(tracklets, category):
        mask[tracklet.start : tracklet.stop] = True
    return mask


def _find_low_people(tracklets: Sequence[Tracklet], snippet_count: int) -> Array:
    """Return a mask of the snippets in which a person is not upright."""
    mask = np.zeros(snippet_count, bool)
    for tracklet in tracklets:
        if tracklet.category == Category.PERSON:
            widths, heights = tracklet.sizes.T
            is_low = widths > OBJECTS.max_upright_aspect_ratio * heights
            is_low &= tracklet.detections.confidences >= OBJECTS.confidence_range[0]
            durations = np.diff(tracklet.snippet_indices, append=tracklet.stop)
            mask[tracklet.start : tracklet.stop] |= is_low.repeat(durations)
    return mask
