"""The entry points of the `search` method."""

from vadflow.core.thresholds import DEFAULT_THRESHOLD_KEY, MIN_THRESHOLD_KEY
from vadflow.methods.interface import Fitted, Training
from vadflow.methods.search.constants import SCORE_THRESHOLD
from vadflow.methods.search.options import Options
from vadflow.methods.search.queries import encode_queries
from vadflow.methods.search.scorer import SearchScorer


def fit(options: Options, training: Training) -> Fitted:
    """Encode the queries. The training examples are not used."""
    arrays = encode_queries(options, training.recipe, training.device)
    metadata = {MIN_THRESHOLD_KEY: SCORE_THRESHOLD, DEFAULT_THRESHOLD_KEY: SCORE_THRESHOLD}
    return Fitted(arrays, metadata)


def load(options: Options, fitted: Fitted, classes: list[str], device: str) -> SearchScorer:
    return SearchScorer(options, fitted.arrays)
