"""JSON routes for the events and videos that the page lists, and for the cameras' health."""

import time
from dataclasses import asdict

from flask import Blueprint

from vadflow.feedback.ranking import MAX_NEAR_MISSES_PER_QUERY
from vadflow.report.page_data import JsonObject, serialize_file, serialize_page
from vadflow.review.feed import FeedQuery, FeedUpdate
from vadflow.review.page_builder import MAX_LATEST_PARTS, format_omitted_part_notes
from vadflow.review.service import ReviewService
from vadflow.server import schemas
from vadflow.server.verdict_routes import serialize_verdicts
from vadflow.store.overview import DateRange


def create_review_blueprint(service: ReviewService) -> Blueprint:
    blueprint = Blueprint("review", __name__)

    @blueprint.get("/review")
    def get_review() -> JsonObject:
        """Return the page's data, or what changed since `cursor`, or {} if nothing did."""
        request = schemas.ReviewRequest.parse_request()
        dates = DateRange(request.first_date, request.last_date)
        has_dates = any(dates) or request.all_dates
        query = FeedQuery(dates if has_dates else None, request.event_id, request.cursor.strip())
        update = service.get_feed_update(query)
        return _serialize_update(update) if update else {}

    @blueprint.get("/health")
    def get_health() -> JsonObject:
        """Return the report of `vadflow status --json`, and the POSIX time that it describes."""
        now = time.time()
        return {"now": now, "report": asdict(service.get_health_report(now))}

    @blueprint.post("/seen")
    def set_events_seen() -> JsonObject:
        request = schemas.SeenRequest.parse_request()
        service.set_events_seen(request.event_ids, request.is_seen)
        return {}

    @blueprint.post("/quantized-scores")
    def get_quantized_scores() -> JsonObject:
        """Return the curves' points by video and query. Unknown videos are omitted."""
        names = schemas.QuantizedScoresRequest.parse_request().videos
        return {
            name: {query: curve.quantized_scores for query, curve in curves.items()}
            for name, curves in service.get_part_curves(names).items()
        }

    @blueprint.get("/files")
    def get_files() -> JsonObject:
        """Return the files of one of the page's videos."""
        files = service.get_part_files(schemas.VideoRequest.parse_request().video)
        return {"files": [serialize_file(name, file) for name, file in files.items()]}

    return blueprint


def _serialize_update(update: FeedUpdate) -> JsonObject:
    review, page, changes = update.review, update.page, update.changes
    history = review.history
    data = serialize_page(page, include_quantized_scores=False)
    for event in [*data["events"], *data["nearMisses"]]:
        if event["id"] in update.unseen_ids:
            event["isUnseen"] = True
        if event["id"] in update.unlisted_ids:
            event["isUnlisted"] = True
    if changes:
        data["changes"] = {"eventIds": [*changes.event_ids], "partKeys": [*changes.part_keys]}
    else:
        is_truncated = len(page.videos) >= MAX_LATEST_PARTS
        total_count = history.totals.part_count if is_truncated else 0
        data["rangeNotes"] = format_omitted_part_notes(len(page.videos), total_count)
        data["defaultFirstDate"] = str(update.default_first_date or "")
    return data | {
        "cursor": update.cursor,
        "linkedEventId": update.linked_id,
        "cameras": history.totals.cameras,
        "maxNearMisses": MAX_NEAR_MISSES_PER_QUERY * len(history.scoring.queries),
        "verdicts": serialize_verdicts(review.find_verdicts([*page.events, *page.near_misses])),
        "savedClipSpans": {event_id: media.span for event_id, media in page.media.items()},
        "verdictErrors": review.feedback.errors,
    }
