"""The schemas of the page's requests. Field names are camelCase in JSON."""

from datetime import date
from typing import Annotated, Self

from flask import request
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class RequestSchema(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)

    @classmethod
    def parse_request(cls) -> Self:
        """Validate the current request: the query string of a GET or HEAD, else the JSON body."""
        if request.method in ("GET", "HEAD"):
            return cls.model_validate(request.args.to_dict())
        return cls.model_validate(request.get_json())


class ReviewRequest(RequestSchema):
    """Without a date or `all_dates`, the server chooses the range."""

    first_date: date | None = None
    last_date: date | None = None
    all_dates: bool = False
    event_id: str = ""
    cursor: str = ""


class SeenRequest(RequestSchema):
    event_ids: list[str]
    is_seen: bool = True


class VideoRequest(RequestSchema):
    video: str


class QuantizedScoresRequest(RequestSchema):
    videos: list[str]


class IntervalRequest(VideoRequest):
    start: Seconds
    end: Seconds
