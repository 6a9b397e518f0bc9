"""Each record survives a round trip through its stored form."""

from dataclasses import MISSING, asdict, fields, replace

import numpy as np
import pytest

from vadflow.core.events import Event
from vadflow.core.tracks import Timeline, Track
from vadflow.events.score_curve import ScoreCurve
from vadflow.extraction.recipe import Recipe
from vadflow.store import serialization
from vadflow.store.event_store import EventStore
from vadflow.store.records import EventDescriptor, ScoreTracks, ScoringInfo, SourceFile
from vadflow.video.index import SamplingPhase
from vadflow.video.metadata import VideoMetadata

EVENT = Event(
    video="gate/a.mp4",
    label="fire",
    start=1.5,
    end=4.0,
    score=0.875,
    peak=2.25,
    frame=22,
    rows=(3, 8),
    box=(1, 2, 30, 40),
    why="looks like fire",
    camera="gate",
    partial=True,
    details={"closest": "a fire"},
    time="2027-01-03T14:00:01",
    id="e0123456789a",
)
METADATA = VideoMetadata(
    duration=20.5,
    gaps=[[3.0, 60.0]],
    is_partial=True,
    camera="gate",
    start_time="2027-01-03T14:00:00",
    path="/recorder/a.mp4",
    content_hash="ab12",
    width=320,
    height=240,
    is_browser_playable=True,
    assumed_fps=25.0,
)


@pytest.mark.parametrize("record", [EVENT, METADATA])
def test_example_record_has_no_default_value(record):
    """A serializer that omits a field would pass its round trip if that field had its default."""
    for field in fields(record):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        assert getattr(record, field.name) != default, field.name


def test_source_round_trips():
    source = SourceFile(
        path="/recorder/é.mp4",
        relative_path="../recorder/é.mp4",
        stat_signature="1:2:3",
        content_hashes=["aa", "bb"],
        cache_key="cc",
        fallback_fps=12.5,
        mask_polygons=(((0.0, 0.0), (1.0, 0.0), (1.0, 0.4)),),
        sampling_phase=SamplingPhase(0.3, 5),
        prefix_snippet_count=39,
        prefix_hash="dd",
    )
    assert serialization.deserialize_source(serialization.serialize_source(source)) == source


@pytest.mark.parametrize("metadata", [METADATA, replace(METADATA, is_partial=False)])
def test_video_metadata_round_trips(metadata):
    text = serialization.serialize_video_metadata(metadata)
    assert serialization.deserialize_video_metadata(text) == metadata


def test_curves_round_trip():
    curves = {"": ScoreCurve(0.125, 0.75, "00ff80"), "a dog": ScoreCurve(-2.0, 3.0, "ff00")}
    assert serialization.deserialize_curves(serialization.serialize_curves(curves)) == curves


@pytest.mark.parametrize("event", [EVENT, replace(EVENT, box=None)])
def test_event_round_trips_under_a_new_video_name(event):
    restored = serialization.deserialize_event(serialization.serialize_event(event), "b.mp4")
    assert restored == replace(event, video="b.mp4")


@pytest.mark.parametrize(
    ("embedding", "residuals"),
    [
        (np.array([0.5, -0.25]), {"vector": np.eye(2), "patches": np.arange(6).reshape(3, 2).T}),
        (np.empty(0), {}),
    ],
)
def test_descriptor_round_trips(embedding, residuals):
    descriptor = EventDescriptor("gate", "clip", embedding, residuals, (0.1, 0.2, 0.3, 0.4))
    restored = serialization.deserialize_descriptor(*serialization.serialize_descriptor(descriptor))
    np.testing.assert_equal(asdict(restored), asdict(descriptor))
    assert restored.embedding.dtype == np.float16


@pytest.mark.parametrize(
    "raw",
    [
        Track(Timeline(np.array([0, 16, 20])), np.array([0.1, 0.9])),
        Track(
            Timeline(np.array([0, 5, 10]), np.array([0, 60.5, 61]), np.array([60.0, 0])),
            np.array([0.1, 0.9]),
            classes={"fire": np.array([0.1, 0.2]), "a dog": np.array([0.0, 0.9])},
            details={"why": np.array(["", "smoke"], object), "closest": np.array(["a", "b"])},
            partial=True,
            boxes=np.array([[np.nan] * 4, [1, 2, 3, 4]]),
        ),
    ],
)
def test_tracks_round_trip(raw):
    classes = {name: scores / 2 for name, scores in raw.classes.items()}
    tracks = ScoreTracks(raw, replace(raw, score=raw.score / 2, classes=classes))
    restored = serialization.deserialize_tracks(serialization.serialize_tracks(tracks))
    np.testing.assert_equal(list(map(asdict, restored)), list(map(asdict, tracks)))
    assert list(restored.raw.classes) == list(raw.classes)


def test_scoring_info_round_trips(tmp_path):
    recipe = Recipe(seconds=0.5, skip_quiet=True)
    recipes = {"features": recipe, "thumbnail": recipe.beside("thumbnail")}
    info = ScoringInfo("“a dog”", ["a dog"], "clip", recipes, "ab12")
    EventStore(tmp_path).metadata.set_scoring_info(info)
    assert EventStore(tmp_path).metadata.get_scoring_info() == info
