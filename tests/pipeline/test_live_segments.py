"""Segments and placeholders in the pipeline, without a server. The video is synthetic."""

import polars as pl
import pytest
from pydantic import SecretStr

import vadflow
from tests.pipeline.recorder_support import read_event_rows
from tests.streams.segment_support import START_TIME, encode_packets, write_segments
from vadflow.pipeline import status_events
from vadflow.pipeline.placeholder_video import add_placeholder_video, create_placeholder_video
from vadflow.store.event_store import EventStore
from vadflow.streams.live_cameras import LiveCamera

pytestmark = pytest.mark.usefixtures("tiny_default_encoder")


@pytest.mark.parametrize(("codec", "find"), [("h264", ()), ("mjpeg", "a person")])
def test_every_frame_is_scored_across_a_placeholder_and_a_change_of_resolution(
    codec, find, tmp_path
):
    source_directory, store = tmp_path / "segments", EventStore(tmp_path / "out")
    camera = LiveCamera("gate", SecretStr(""), source_directory / "gate")
    cameras_path = tmp_path / "cameras.yaml"
    cameras_path.write_text('gate: {files: "gate/*"}')
    options = {"once": True, "cameras": cameras_path, "find": find, "detector": None}
    write_segments(tmp_path, codec, encode_packets(codec, range(20))[0])
    vadflow.watch(source_directory, store.output_directory, **options)

    placeholder = create_placeholder_video(store, camera, START_TIME + 3)
    add_placeholder_video(store, placeholder)
    offline = status_events.prepare_placeholder_event(store, placeholder.record, "it is off")
    status_events.add_status_event(store, offline, mark_pending=False)
    packets = encode_packets(codec, range(40, 75))[0] + encode_packets(codec, range(75, 110), 2)[0]
    write_segments(tmp_path, codec, packets)
    result = vadflow.watch(source_directory, store.output_directory, **options)

    assert (result.unreadable, result.unfinished) == ({}, [])
    scores = pl.read_parquet(store.output_directory / "scores.parquet")
    assert (scores["end_frame"] - scores["start_frame"]).sum() == 90
    assert placeholder.record.name not in scores["video"]
    assert offline.event.id in {row["id"] for row in read_event_rows(store.output_directory)}
    assert not any(record.metadata.is_partial for record in store.videos.get_records().values())
