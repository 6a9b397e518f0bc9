"""Routes for images and video. A request names a video or an event, and never a file path."""

import io
from http import HTTPStatus
from typing import Annotated

from flask import Blueprint, Response, abort, send_file
from pydantic import Field

from vadflow.review.service import ReviewService
from vadflow.server.schemas import Seconds, VideoRequest
from vadflow.server.transcoding import SegmentTranscoder
from vadflow.video import previews
from vadflow.video.index import VideoIndex


class FileRequest(VideoRequest):
    """`version` is a prefix of the file's content hash, since a recorder may reuse its name."""

    version: str = ""


class SegmentRequest(FileRequest):
    start: Seconds


class SnapshotRequest(FileRequest):
    frame: Annotated[int, Field(ge=0)]


def create_media_blueprint(service: ReviewService) -> Blueprint:
    blueprint = Blueprint("media", __name__)
    transcoder = SegmentTranscoder()

    def require_video_index(video: str, version: str) -> VideoIndex:
        index = service.find_video_index(video, version)
        if index is None:
            abort(HTTPStatus.NOT_FOUND, f"{video} no longer exists, or has changed since its scan.")
        return index

    @blueprint.get("/original")
    def get_original() -> Response:
        query = FileRequest.parse_request()
        index = require_video_index(query.video, query.version)
        if not index.is_browser_playable:
            abort(HTTPStatus.NOT_FOUND, f"Browsers cannot play the format of {query.video}.")
        return send_file(index.path.absolute(), download_name=f"video{index.path.suffix.lower()}")

    @blueprint.get("/segment")
    def get_segment() -> Response:
        query = SegmentRequest.parse_request()
        index = require_video_index(query.video, query.version)
        return send_file(io.BytesIO(transcoder.get_segment(index, query.start)), "video/mp4")

    @blueprint.get("/snapshot")
    def get_snapshot() -> Response:
        query = SnapshotRequest.parse_request()
        video, frame = service.locate_frame(query.video, query.frame)
        index = require_video_index(video, query.version if video == query.video else "")
        if frame >= index.frame_count:
            abort(HTTPStatus.NOT_FOUND, f"{query.video} has no frame {query.frame}.")
        key = (video, frame)
        path = previews.get_or_create_snapshots({video: index}, [key]).get(key)
        if path is None:
            abort(HTTPStatus.NOT_FOUND, f"Frame {query.frame} of {query.video} cannot be decoded.")
        return send_file(path)

    @blueprint.get("/events/<event_id>/<any(snapshot, clip):media_type>")
    def get_saved_media(event_id: str, media_type: str) -> Response:
        media = service.get_review().history.find_media(event_id)
        paths = {"snapshot": media.snapshot_path, "clip": media.clip_path} if media else {}
        path = paths.get(media_type)
        if path is None or not path.is_file():
            abort(HTTPStatus.NOT_FOUND, f"Event {event_id} has no saved {media_type}.")
        return send_file(path.absolute())

    return blueprint
