"""Looking up a zone by name, and testing whether an object stands in it."""

from collections.abc import Mapping, Sequence

from vadflow.cameras.rules import Polygon

# A box that the frame cuts off ends on the frame's edge, which a drawn zone may not quite reach.
EDGE_MARGIN = 0.01


def find_zone(name: str, *zone_sets: Mapping[str, Polygon]) -> Polygon | None:
    """Return the first polygon in `zone_sets` with this `name`, in any letter case."""
    for zones in zone_sets:
        for zone_name, polygon in zones.items():
            if zone_name.casefold() == name.casefold():
                return polygon
    return None


def is_box_in_zone(box: Sequence[float], polygon: Polygon) -> bool:
    """Return whether `polygon` contains the bottom center of `box`. Both are in frame fractions."""
    left, _, right, bottom = box
    x, y = (min(max(value, EDGE_MARGIN), 1 - EDGE_MARGIN) for value in ((left + right) / 2, bottom))
    crossing_count = sum(
        (y1 > y) != (y2 > y) and x < x1 + (y - y1) / (y2 - y1) * (x2 - x1)
        for (x1, y1), (x2, y2) in zip(polygon, (*polygon[1:], polygon[0]), strict=True)
    )
    return crossing_count % 2 == 1
