"""JSON routes that search the footage."""

from datetime import date
from typing import Annotated

from flask import Blueprint
from pydantic import StringConstraints

from vadflow.report.page_data import JsonObject, serialize_page
from vadflow.review.page_builder import build_search_page
from vadflow.review.search import SearchResults
from vadflow.review.search_scope import SearchScope
from vadflow.review.service import ReviewService
from vadflow.review.state import Review
from vadflow.server.schemas import RequestSchema, Seconds
from vadflow.server.verdict_routes import serialize_verdicts
from vadflow.store.overview import DateRange


class SearchRequest(RequestSchema):
    camera: str = ""
    first_date: date | None = None
    last_date: date | None = None

    @property
    def scope(self) -> SearchScope:
        return SearchScope(self.camera, DateRange(self.first_date, self.last_date))


class TextSearchRequest(SearchRequest):
    prompt: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class SimilarSearchRequest(SearchRequest):
    video: str
    time: Seconds


def create_search_blueprint(service: ReviewService) -> Blueprint:
    blueprint = Blueprint("search", __name__)

    @blueprint.post("/search/text")
    def search_text() -> JsonObject:
        body = TextSearchRequest.parse_request()
        results = service.search.search_text(body.prompt, body.scope)
        return _serialize_search_results(service.get_review(), results)

    @blueprint.post("/search/similar")
    def search_similar() -> JsonObject:
        body = SimilarSearchRequest.parse_request()
        added_events = service.get_review().feedback.missed_events
        results = service.search.search_similar(body.video, body.time, body.scope, added_events)
        return _serialize_search_results(service.get_review(), results)

    return blueprint


def _serialize_search_results(review: Review, results: SearchResults) -> JsonObject:
    events, near_misses = results
    page = build_search_page(review, events, near_misses)
    data = serialize_page(page, include_quantized_scores=False)
    return {
        **{key: data[key] for key in ("videos", "events", "nearMisses")},
        "verdicts": serialize_verdicts(review.find_verdicts([*events, *near_misses])),
    }
