"""Which of a detector's classes a rule's `objects` names."""

import json
from functools import lru_cache

from vadflow.cameras.rules import Rule
from vadflow.core.errors import VadflowError
from vadflow.encoders.objects import detector_files
from vadflow.encoders.settings import DEFAULT_DETECTOR
from vadflow.methods.search.class_queries import names_class
from vadflow.tracking.categories import Category, get_category

# What a rule matches if it has neither `objects` nor `find`.
DEFAULT_CATEGORIES = Category.PERSON, Category.VEHICLE, Category.TWO_WHEELER, Category.ANIMAL
CATEGORY_NAMES = [category.value for category in (*DEFAULT_CATEGORIES, Category.BAG)]
# The default detector's classes. With this list, a cameras file is validated before any download.
COCO_LABELS = (
    "person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, "
    "fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, "
    "bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, "
    "sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, "
    "bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, "
    "carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, "
    "tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, "
    "refrigerator, book, clock, vase, scissors, teddy bear, hair drier, toothbrush"
).split(", ")


def list_detector_labels(detector: str) -> list[str]:
    """Return the sorted lowercase classes of `detector`, a hub repository or a directory."""
    if detector == DEFAULT_DETECTOR:
        return sorted(COCO_LABELS)
    config_path = detector_files.fetch_detector(detector) / detector_files.CONFIG_FILENAME
    labels = json.loads(config_path.read_bytes()).get("id2label", {})
    return sorted({label.lower() for label in labels.values()})


@lru_cache(4096)
def is_name_of_label(name: str, label: str) -> bool:
    """Return whether `name` is the class `label`, its category, or a plural or synonym of one."""
    is_category = name.removesuffix("s").replace(" ", "-") == get_category(label)
    return is_category or names_class(name, label, is_moving=True)


def matches_label(rule: Rule, label: str) -> bool:
    """Return whether `rule` applies to an object of the class `label`."""
    if rule.objects:
        return any(is_name_of_label(name, label) for name in rule.objects)
    return bool(rule.find) or get_category(label) in DEFAULT_CATEGORIES


def validate_object_names(camera_name: str, rule: Rule, detector: str) -> None:
    """Raise `VadflowError` if one of the rule's `objects` names no class of `detector`."""
    labels = list_detector_labels(detector) if rule.objects else []
    for name in rule.objects:
        if not any(is_name_of_label(name, label) for label in labels):
            raise VadflowError(
                f"The rule {rule.name!r} of {camera_name} has the unknown object {name!r}. "
                f"Valid categories: {', '.join(CATEGORY_NAMES)}. "
                f"Valid classes of {detector}: {', '.join(labels)}. "
                "For anything else, use `find`."
            )
