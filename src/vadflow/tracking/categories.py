"""The category of a detector's class. The classes of one category are easily confused."""

from enum import StrEnum

from vadflow.encoders.objects.records import UNCLASSIFIED_LABEL


class Category(StrEnum):
    PERSON = "person"
    VEHICLE = "vehicle"
    TWO_WHEELER = "two-wheeler"  # Anything that one person rides, including a skateboard.
    ANIMAL = "animal"
    BAG = "bag"
    OTHER = "other"
    UNCLASSIFIED = "unclassified"


# The names in COCO, Objects365, Open Images and VisDrone.
LABELS_BY_CATEGORY = {
    Category.PERSON: "person, people, pedestrian, man, woman, boy, girl",
    Category.VEHICLE: "car, truck, bus, train, van, suv, taxi, pickup truck, sports car, vehicle",
    Category.TWO_WHEELER: "bicycle, motorcycle, motorbike, motor, scooter, skateboard, tricycle",
    Category.ANIMAL: "dog, cat, bird, horse, sheep, cow, bear, deer, fox, elephant, zebra, giraffe",
    Category.BAG: "backpack, handbag, suitcase, briefcase, luggage, handbag/satchel",
    Category.UNCLASSIFIED: UNCLASSIFIED_LABEL,
}
CATEGORIES_BY_LABEL = {
    label: category
    for category, labels in LABELS_BY_CATEGORY.items()
    for label in labels.split(", ")
}


def get_category(label: str) -> Category:
    return CATEGORIES_BY_LABEL.get(label, Category.OTHER)
