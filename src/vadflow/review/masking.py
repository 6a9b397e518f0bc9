"""Finding the events inside masks that were drawn after their videos were scored."""

from collections.abc import Mapping, Sequence
from functools import cache

from vadflow.cameras.masks import MaskPolygons, is_box_masked, rasterize_polygons
from vadflow.core.events import Event
from vadflow.feedback.loading import Feedback
from vadflow.store.event_store import EventStore


def find_masked_event_ids(
    store: EventStore,
    events: Sequence[Event],
    masks: Mapping[str, MaskPolygons],
    feedback: Feedback,
) -> set[str]:
    """Return the ids of the events that `masks`, by camera, hide.

    An event that is marked real stays. So does one that was detected with the mask applied: the
    encoder did not see the masked pixels, so the cause lies outside, whatever its box covers.
    """
    events = [event for event in events if event.box and masks.get(event.camera)]
    if not events:
        return set()
    rasterize = cache(rasterize_polygons)
    masked_ids = set()
    with store.begin_read():
        videos = store.overview.get_videos(event.video for event in events)

        def is_inside(event: Event, polygons: MaskPolygons) -> bool:
            if event.box is None or event.video not in videos:
                return False
            metadata = videos[event.video].metadata
            return is_box_masked(event.box, metadata.width, metadata.height, rasterize(polygons))

        for event in events:
            polygons = masks[event.camera]
            if not is_inside(event, polygons):
                continue
            verdict, source = feedback.find_verdict(event), store.videos.get_source(event.video)
            if source is None or (verdict and verdict.is_true_positive):
                continue
            new_polygons = tuple(item for item in polygons if item not in source.mask_polygons)
            if new_polygons and is_inside(event, new_polygons):
                masked_ids.add(event.id)
    return masked_ids
