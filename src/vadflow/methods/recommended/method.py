"""The `recommended` method, which selects one of three detectors from the training data."""

from vadflow.methods.interface import Fitted, Scorer, Training
from vadflow.methods.recommended.one_class.embedding_detector import (
    EmbeddingDetector,
    fit_embedding_detector,
)
from vadflow.methods.recommended.options import Options
from vadflow.methods.recommended.weakly_supervised.detector import (
    WeaklySupervisedDetector,
    fit_weakly_supervised_detector,
)
lazy from vadflow.methods.recommended.one_class.cell_detector import (  # SciPy is slow to import.
    CellDetector,
    fit_cell_detector,
)
lazy from vadflow.methods.recommended.one_class.schedule.detector import (
    ScheduleDetector,
    fit_schedule_detector,
)


def fit(options: Options, training: Training) -> Fitted:
    if options.uses_cell_detector(training.recipe, training.classes):
        fit_detector = fit_schedule_detector if options.objects else fit_cell_detector
        return fit_detector(options, training)
    if len(training.classes) > 1:
        return fit_weakly_supervised_detector(options, training)
    return fit_embedding_detector(options, training)


def load(options: Options, fitted: Fitted, classes: list[str], device: str) -> Scorer:
    if "cameras" in fitted.facts:
        detector_class = ScheduleDetector if options.objects else CellDetector
        return detector_class(options, fitted)
    if len(classes) > 1:
        return WeaklySupervisedDetector(options, fitted, classes)
    return EmbeddingDetector(options, fitted)
