"""The words for objects in an event's `why`."""

from vadflow.methods import speed_baseline
from vadflow.methods.recommended.one_class.signal_extraction import APPEARANCE_REASON
from vadflow.tracking.categories import Category, get_category

PLURAL_NAMES = {
    Category.PERSON: "people",
    Category.VEHICLE: "vehicles",
    Category.TWO_WHEELER: "two-wheelers",
    Category.ANIMAL: "animals",
}
# What a cell signal's reason says of the object in that cell.
PREDICATES_BY_REASON = {
    speed_baseline.OVERSPEED_REASON: "moving faster than usual here",
    speed_baseline.DIRECTION_REASON: "moving in an unusual direction here",
    speed_baseline.STATIC_CELL_REASON: "where there is usually no movement",
    APPEARANCE_REASON: "that looks unusual here",
}


def add_article(label: str) -> str:
    return f"an {label}" if label.startswith(tuple("aeiou")) else f"a {label}"


def is_about_object(reason: str, label: str) -> bool:
    """Return whether a cell signal's `reason` can refer to an object of the class `label`.

    A fire, for example, is not about the person who stands in front of it.
    """
    is_about_person = "a person" in reason and get_category(label) == Category.PERSON
    return is_about_person or reason in PREDICATES_BY_REASON


def add_subject(reason: str, label: str) -> str:
    """Return a cell signal's `reason` as a statement about an object of the class `label`."""
    predicate = PREDICATES_BY_REASON.get(reason)
    return f"{add_article(label)} {predicate}" if predicate else reason
