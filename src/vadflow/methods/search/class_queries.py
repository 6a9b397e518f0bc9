"""Which of a detector's classes a text prompt names, if it names nothing else."""

import re

from vadflow.tracking.categories import Category, get_category

DETERMINERS = frozenset("a an the any some".split())
# Classes that nearly every detector has.
COMMON_LABELS = "person car truck bus train bicycle motorcycle dog cat suitcase backpack".split()
CATEGORIES_BY_NOUN = {
    **dict.fromkeys(
        "person people human pedestrian someone somebody anyone anybody".split(), Category.PERSON
    ),
    "vehicle": Category.VEHICLE,
    "animal": Category.ANIMAL,
    "bag": Category.BAG,
    "luggage": Category.BAG,
}
LABELS_BY_NOUN = {
    "bike": ("bicycle", "motorcycle"),
    "motorbike": ("motorcycle",),
    "lorry": ("truck",),
    "lorries": ("truck",),
}
# A two-wheeler that moves has a rider.
MOVING_LABELS_BY_NOUN = {
    "cyclist": ("bicycle",),
    "bicyclist": ("bicycle",),
    "motorcyclist": ("motorcycle",),
    "biker": ("bicycle", "motorcycle"),
}


def names_class(prompt: str, label: str, is_moving: bool = False) -> bool:
    """Return whether an object of the class `label` satisfies `prompt`, whatever it looks like.

    "people" and "a vehicle" name classes. "a red car" and "a person running" name none.
    """
    words = re.findall(r"\w+", prompt.casefold())
    phrase = " ".join(words[1:] if words and words[0] in DETERMINERS else words)
    singulars = {phrase, phrase.removesuffix("s"), re.sub(r"(?<=[shx])es$", "", phrase)}
    return any(
        noun == " ".join(re.findall(r"\w+", label))
        or label in LABELS_BY_NOUN.get(noun, ())
        or (is_moving and label in MOVING_LABELS_BY_NOUN.get(noun, ()))
        or get_category(label) is CATEGORIES_BY_NOUN.get(noun)
        for noun in singulars - {""}
    )


def names_different_classes(prompt: str, other_prompt: str) -> bool:
    """Return whether both prompts name common classes, and none of them the same."""
    labels, other_labels = (
        {label for label in COMMON_LABELS if names_class(text, label, is_moving=True)}
        for text in (prompt, other_prompt)
    )
    return bool(labels and other_labels) and labels.isdisjoint(other_labels)
