"""The class signal: an object of a category that is rare on its camera."""

from collections.abc import Iterator, Sequence

import numpy as np

from vadflow.core.tracks import Array
from vadflow.methods.recommended.one_class.objects.constants import OBJECTS
from vadflow.methods.recommended.one_class.objects.findings import Finding
from vadflow.methods.recommended.one_class.objects.traffic import (
    TRAFFIC_CATEGORIES,
    TrafficBaseline,
    compute_traffic_credibility,
)
from vadflow.methods.recommended.one_class.objects.wording import PLURAL_NAMES, add_article
from vadflow.tracking.tracklet import Tracklet


def find_rare_objects(
    tracklets: Sequence[Tracklet], baseline: TrafficBaseline, is_in_baseline: bool
) -> Iterator[Finding]:
    """Yield a finding for each object whose category has a small share of the camera's traffic.

    The share is smoothed toward equal shares, so nothing is rare until many objects have passed.
    With `is_in_baseline`, an object is left out of the counts that it is judged by.
    """
    for tracklet in tracklets:
        credibility = compute_traffic_credibility(tracklet)
        if not credibility:
            continue
        category_index = TRAFFIC_CATEGORIES.index(tracklet.category)
        counts = baseline.counts + OBJECTS.rarity_prior_count
        counts[category_index] -= credibility * is_in_baseline
        shares = counts / counts.sum()
        surprisal = np.log(OBJECTS.max_rare_share / shares[category_index])
        surprisal *= np.interp(
            baseline.counts[category_index], OBJECTS.recurring_count_range, (1, 0)
        )
        if surprisal > 0:
            indices = tracklet.get_observed_range()
            yield Finding(
                int(indices[0]),
                int(indices[-1]) + 1,
                scores=credibility * surprisal,
                boxes=tracklet.interpolate_boxes(indices),
                reason=_format_reason(tracklet.label, shares),
                label=tracklet.label,
            )


def _format_reason(label: str, shares: Array) -> str:
    frequent_names = [
        PLURAL_NAMES[category]
        for category, share in zip(TRAFFIC_CATEGORIES, shares, strict=True)
        if share >= OBJECTS.max_rare_share
    ]
    return f"{add_article(label)} where there are usually only {' and '.join(frequent_names)}"
