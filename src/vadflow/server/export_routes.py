"""The export download."""

import tempfile
from pathlib import Path

from flask import Blueprint, Response, send_file

from vadflow.review.export import export
from vadflow.review.service import ReviewService
from vadflow.server.schemas import RequestSchema

EXPORT_FILENAME = "vadflow-export.zip"


class ExportRequest(RequestSchema):
    """An empty `event_ids` selects everything that is marked real."""

    event_ids: tuple[str, ...] = ()


def create_export_blueprint(service: ReviewService) -> Blueprint:
    blueprint = Blueprint("export", __name__)

    @blueprint.post("/export")
    def export_events() -> Response:
        event_ids = ExportRequest.parse_request().event_ids
        with tempfile.TemporaryDirectory(prefix="vadflow-") as temporary_directory:
            path = export(service.directory, Path(temporary_directory, EXPORT_FILENAME), event_ids)
            # The open file outlives its directory, and is closed once it has been sent.
            return send_file(path.open("rb"), as_attachment=True, download_name=EXPORT_FILENAME)

    return blueprint
