"""Routes that list and change the areas of a camera's image."""

from http import HTTPStatus

from flask import Blueprint, Response, abort, send_file
from pydantic import ConfigDict, Field

from vadflow.cameras.rules import MaskPolygon
from vadflow.report.page_data import JsonObject
from vadflow.review.area_changes import AreaChanges, CameraAreas
from vadflow.review.service import ReviewService
from vadflow.server.schemas import RequestSchema
from vadflow.video import previews


class CameraRequest(RequestSchema):
    camera: str


class PreviewMasksRequest(CameraRequest):
    polygons: list[MaskPolygon]
    event_ids: list[str]


class SaveAreasRequest(CameraRequest):
    # Every change is optional, so a misspelled key would otherwise save nothing without an error.
    model_config = ConfigDict(extra="forbid")

    added_masks: tuple[MaskPolygon, ...] = ()
    removed_masks: tuple[MaskPolygon, ...] = ()
    added_zones: dict[str, MaskPolygon] = Field(default_factory=dict)
    removed_zones: dict[str, MaskPolygon] = Field(default_factory=dict)


def create_area_blueprint(service: ReviewService) -> Blueprint:
    blueprint = Blueprint("area", __name__)

    @blueprint.get("/areas")
    def get_areas() -> JsonObject:
        return {"cameras": [_serialize_areas(*item) for item in service.areas.get_areas().items()]}

    @blueprint.post("/areas")
    def save_areas() -> JsonObject:
        body = SaveAreasRequest.parse_request()
        service.areas.save_changes(body.camera, AreaChanges(**body.model_dump(exclude={"camera"})))
        return {}

    @blueprint.get("/areas/image")
    def get_camera_image() -> Response:
        """Return a recent frame to draw on."""
        camera = CameraRequest.parse_request().camera
        index = service.areas.find_latest_video_index(camera)
        paths = previews.get_or_create_snapshots({camera: index}, [(camera, 0)]) if index else {}
        if not paths:
            abort(HTTPStatus.NOT_FOUND, f"There is no recent footage of {camera}.")
        return send_file(paths[camera, 0])

    @blueprint.post("/masks/preview")
    def preview_masks() -> JsonObject:
        body = PreviewMasksRequest.parse_request()
        ids = service.areas.find_events_hidden_by_masks(body.camera, body.polygons, body.event_ids)
        return {"hiddenEventIds": ids}

    return blueprint


def _serialize_areas(camera: str, areas: CameraAreas) -> JsonObject:
    rules_by_key = {name.casefold(): rules for name, rules in areas.rules_by_zone.items()}
    zones = [
        {
            "name": name,
            "polygon": polygon,
            "isConfigured": is_configured,
            "rules": rules_by_key.get(name.casefold(), []),
        }
        for is_configured, polygons in [(True, areas.configured_zones), (False, areas.zones)]
        for name, polygon in polygons.items()
    ]
    return {"camera": camera, "masks": areas.masks, "zones": zones}
