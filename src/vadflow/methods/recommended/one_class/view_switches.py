"""Finding where the whole image changes while the camera keeps its view.

Such a switch is a change between daylight and infrared, of the lighting, or a nudge.
"""

import numpy as np

from vadflow.cameras.tampering import is_covered_image
from vadflow.cameras.view_structure import detect_global_changes, has_same_geometry
from vadflow.core.tracks import Array
from vadflow.methods.durations import count_nominal_snippets
from vadflow.methods.one_class_constants import ONE_CLASS
from vadflow.methods.recommended.one_class.signal_extraction import iter_block_slices


def find_view_switches(thumbnails: Array) -> list[tuple[int, int]]:
    """Return the half-open snippet range of each switch, including its flash or dark frames.

    A change that reverts, such as the flash of an explosion, is not a switch.
    """
    steps = _find_steps(thumbnails)
    max_step_distance = count_nominal_snippets(ONE_CLASS.max_switch_pause_seconds)
    max_length = count_nominal_snippets(ONE_CLASS.max_switch_seconds)
    window = ONE_CLASS.switch_window_snippets
    switches = []
    for group in np.split(steps, np.flatnonzero(np.diff(steps) > max_step_distance) + 1):
        if not len(group) or np.ptp(group) > max_length:
            continue
        first, last = int(group[0]), int(group[-1])
        before_stop = max(first - ONE_CLASS.switch_lag_snippets, 0) + 1
        before = np.median(thumbnails[max(before_stop - window, 0) : before_stop], 0)
        after = np.median(thumbnails[last : last + window], 0)
        if _is_switch(before, after):
            is_unfinished = last == len(thumbnails) - 1
            switches.append((first - 1, last + is_unfinished))
    return switches


def _find_steps(thumbnails: Array) -> Array:
    """Return the snippets whose whole image differs from that `switch_lag_snippets` earlier."""
    lagged_indices = np.maximum(np.arange(len(thumbnails)) - ONE_CLASS.switch_lag_snippets, 0)
    is_step = np.zeros(len(thumbnails), bool)
    for snippets in iter_block_slices(1, len(thumbnails)):
        earlier = thumbnails[lagged_indices[snippets]]
        is_step[snippets] = detect_global_changes(earlier, thumbnails[snippets])
    return np.flatnonzero(is_step)


def _is_switch(before: Array, after: Array) -> bool:
    """Return whether two images differ everywhere, but show the same view or one shows none."""
    return bool(detect_global_changes(before[None], after[None])[0]) and (
        has_same_geometry(before, after)
        or is_covered_image(before, after)
        or is_covered_image(after, before)
    )
