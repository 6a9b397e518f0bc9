"""The review app's searches, on indexes that stay in memory."""

import threading
from collections.abc import Iterable
from contextlib import suppress

from vadflow.core.errors import VadflowError
from vadflow.extraction.recipe import Recipe
from vadflow.review import search
from vadflow.review.object_index import ObjectIndex
from vadflow.review.search import SearchResults
from vadflow.review.search_examples import find_example
from vadflow.review.search_index import SearchIndex
from vadflow.review.search_scope import ALL_FOOTAGE, SearchFilter, SearchScope
from vadflow.review.state import require_scoring_info, require_video_record
from vadflow.store.event_store import EventStore
from vadflow.store.records import Candidate

WARM_UP_PROMPT = "a person"
# Loading the search index of more video would slow the page down, perhaps for no search at all.
MAX_WARM_UP_VIDEO_SECONDS = 7 * 24 * 3600


class SearchService:
    """Searches one history. Threads may share it."""

    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._search_lock = threading.Lock()
        self._search_index = SearchIndex(store)
        self._object_index = ObjectIndex(store)

    def search_text(self, prompt: str, scope: SearchScope = ALL_FOOTAGE) -> SearchResults:
        """Search the scanned video in `scope` for a text prompt."""
        recipe = self._require_embedding_recipe()
        with self._search_lock:
            search_filter = SearchFilter(self._store, scope)
            return search.search_by_text(
                self._search_index, self._object_index, recipe, prompt, search_filter
            )

    def search_similar(
        self,
        video: str,
        seconds: float,
        scope: SearchScope = ALL_FOOTAGE,
        added_events: Iterable[Candidate] = (),
    ) -> SearchResults:
        """Search for the event of `video` that peaks at `seconds`, or else for that moment.

        `added_events` are those that verdicts have added to the history's own.
        """
        self._require_embedding_recipe()
        require_video_record(self._store, video)
        example = find_example(self._store, video, seconds, added_events)
        with self._search_lock:
            search_filter = SearchFilter(self._store, scope)
            return search.search_by_example(
                self._search_index, self._object_index, example, search_filter
            )

    def warm_up_search(self) -> None:
        """Load the text encoder and a small history's index, so that the first search is fast."""
        with suppress(VadflowError):
            recipe = self._require_embedding_recipe()
            if recipe.supports_text_similarity:
                if self._store.overview.get_totals().duration <= MAX_WARM_UP_VIDEO_SECONDS:
                    self.search_text(WARM_UP_PROMPT)
                # The search may have found its prompt in the cache, without loading the encoder.
                recipe.backend.module.encode_texts(recipe, [WARM_UP_PROMPT])

    def _require_embedding_recipe(self) -> Recipe:
        recipe = require_scoring_info(self._store).recipes.get("features")
        if recipe is None:
            raise VadflowError("This scan's model stores no embeddings, so it cannot be searched.")
        return recipe
