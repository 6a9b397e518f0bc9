"""The stored format of a video index, which must stay compatible with release 0.3.0."""

import json
from pathlib import Path

import numpy as np

from vadflow.video.index_cache import deserialize_index, serialize_index

METADATA = {
    "content": "abc123",
    "size": 4096,
    "stream": 1,
    "others": [[2, 32, 24]],
    "codec": "h264",
    "width": 64,
    "height": 48,
    "turn": 3,
    "partial": True,
    "playable": False,
    "fps": 25.0,
    "assumed": True,
    "gaps": [[1, 5.0]],
    "created": "2026-01-03T14:00:10Z",
}
ARRAYS = {
    "times": np.array([0, 5.04, 5.08]),
    "stamps": np.array([0, 5040]),
    "keyframes": np.array([0]),
    "packets": np.array([[900, 7], [80, 9]], np.uint32),
}


def test_serialize_index_round_trips_the_stored_keys():
    index = deserialize_index(Path("a.mp4"), "signature", METADATA | ARRAYS)
    metadata, arrays = serialize_index(index)
    assert json.dumps(metadata) == json.dumps(METADATA)
    np.testing.assert_equal(arrays, ARRAYS)


def test_cache_key_matches_release_0_3_0():
    index = deserialize_index(Path("a.mp4"), "signature", METADATA | ARRAYS)
    assert index.cache_key == "b523ae31b0961ab797f3ca87"
