"""JSON routes that read and change verdicts."""

from collections.abc import Mapping

from flask import Blueprint

from vadflow.core.events import Event
from vadflow.feedback.scopes import add_search_detail
from vadflow.feedback.verdict_changes import Cells, RowChange
from vadflow.feedback.verdicts import Verdict, format_verdict_value
from vadflow.report.page_data import JsonObject
from vadflow.review.service import ReviewService
from vadflow.review.verdict_editor import EditResult, VerdictEdit
from vadflow.server.schemas import IntervalRequest, RequestSchema, Seconds


class TextFields(RequestSchema):
    """An omitted field is neither changed nor checked."""

    label: str | None = None
    note: str | None = None

    def to_cells(self) -> Cells:
        cells = {"label": self.label, "note": self.note}
        return {column: text for column, text in cells.items() if text is not None}


class VerdictFields(TextFields):
    is_true_positive: bool | None = None

    def to_cells(self) -> Cells:
        cells = super().to_cells()
        if self.is_true_positive is not None:
            return {**cells, "verdict": format_verdict_value(self.is_true_positive)}
        return cells


class ExpectedFields(VerdictFields):
    """What the page displayed. An explicit null `is_true_positive` means that it had no verdict."""

    def to_cells(self) -> Cells:
        cells = super().to_cells()
        return {"verdict": "", **cells} if "is_true_positive" in self.model_fields_set else cells


class AddVerdictRequest(IntervalRequest, VerdictFields):
    event_id: str = ""
    search: str = ""
    rule: str = ""
    row_key: str = ""
    expected: ExpectedFields = ExpectedFields()


class MarkIncidentRequest(IntervalRequest, TextFields):
    """`start` is in seconds of `video`, and `end` in seconds of `end_video`."""

    end_video: str


class RemoveVerdictRequest(RequestSchema):
    row_key: str
    expected: ExpectedFields


class SerializedChange(RequestSchema):
    row_key: str
    before: dict[str, str] | None
    after: dict[str, str] | None


class UndoRequest(RequestSchema):
    """`changes` is opaque to the page, which returns what an edit's response had."""

    changes: list[SerializedChange]


class SearchResultReference(IntervalRequest):
    """The fields of a search result that determine which verdict applies to it."""

    id: str
    search: str
    peak: Seconds

    def to_event(self) -> Event:
        event = Event(
            self.video, self.search, self.start, self.end, 0, self.peak, 0, (0, 0), id=self.id
        )
        return add_search_detail(event, self.search)


class FindVerdictsRequest(RequestSchema):
    events: list[SearchResultReference]


def create_verdict_blueprint(service: ReviewService) -> Blueprint:
    blueprint = Blueprint("verdict", __name__)

    @blueprint.post("/verdicts/add")
    def add_or_update_verdict() -> JsonObject:
        body = AddVerdictRequest.parse_request()
        edit = VerdictEdit(body.to_cells(), body.expected.to_cells(), body.row_key)
        result = service.verdicts.edit_event_verdict(
            body.video, body.start, body.end, body.event_id, body.search, edit, body.rule
        )
        return _serialize_result(result)

    @blueprint.post("/verdicts/mark")
    def mark_incident() -> JsonObject:
        body = MarkIncidentRequest.parse_request()
        result = service.verdicts.mark_incident(
            body.video, body.start, body.end_video, body.end, body.to_cells()
        )
        return _serialize_result(result)

    @blueprint.post("/verdicts/remove")
    def remove_verdict() -> JsonObject:
        body = RemoveVerdictRequest.parse_request()
        return _serialize_result(
            service.verdicts.remove_verdict(body.row_key, body.expected.to_cells())
        )

    @blueprint.post("/verdicts/undo")
    def undo_changes() -> JsonObject:
        changes = [
            RowChange(**change.model_dump()) for change in UndoRequest.parse_request().changes
        ]
        return {"conflicts": service.verdicts.undo_changes(changes)}

    @blueprint.post("/verdicts/find")
    def find_verdicts() -> JsonObject:
        """Return the current verdicts on the results of an earlier search."""
        events = [reference.to_event() for reference in FindVerdictsRequest.parse_request().events]
        return serialize_verdicts(service.get_review().find_verdicts(events))

    return blueprint


def serialize_verdicts(verdicts: Mapping[str, Verdict]) -> JsonObject:
    return {event_id: _serialize_verdict(verdict) for event_id, verdict in verdicts.items()}


def _serialize_verdict(verdict: Verdict) -> JsonObject:
    return {
        "rowKey": verdict.row_key,
        "video": verdict.video,
        "start": verdict.start,
        "end": verdict.end,
        "isTruePositive": verdict.is_true_positive,
        "label": verdict.label,
        "note": verdict.note,
    }


def _serialize_result(result: EditResult) -> JsonObject:
    """A conflict is no HTTP error, because the page needs the current verdict to resolve it."""
    return {
        "verdict": _serialize_verdict(result.verdict) if result.verdict else None,
        "changes": [
            {"rowKey": change.row_key, "before": change.before, "after": change.after}
            for change in result.changes
        ],
        "conflicts": list(result.conflicts),
    }
