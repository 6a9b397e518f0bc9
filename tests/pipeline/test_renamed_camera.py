"""A recorder's camera that the cameras file renames, with synthetic rows on a fake clock."""

from datetime import UTC, datetime

import pytest

from tests.operations.simulated_site import SimulatedSite
from vadflow.pipeline.camera_monitor import CameraMonitor
from vadflow.storage.files import get_stat_signature


def record_minutes(site, monitor, minute_count, cameras):
    """Add a file per minute to each directory in `cameras`. Return the new events."""
    events = []
    for _ in range(minute_count):
        start = datetime.fromtimestamp(site.now, UTC)
        for directory, camera in cameras.items():
            name = f"{directory}/{start:%Y%m%d_%H%M%S}.mp4"
            site._add_video(name, camera, start, get_stat_signature(site.directory))
        site.now += 60
        events += monitor.check_cameras(site.now, (), is_source_lost=False)
    return [(event.camera, event.label) for event in events]


@pytest.mark.parametrize("is_offline", [False, True])
def test_renamed_camera_is_not_offline_and_an_unplugged_one_is(tmp_path, is_offline):
    site = SimulatedSite(tmp_path, cameras=("front", "gate", "yard"), segment_seconds=60)
    monitor = CameraMonitor(site.root, site.store, mark_pending=False)
    with site.store.reuse_connection():
        record_minutes(site, monitor, 1, {"front": "front", "yard": "yard"})
        events = record_minutes(site, monitor, 7 if is_offline else 0, {"yard": "yard"})
        assert events == ([("front", "camera offline")] if is_offline else [])
        assert record_minutes(site, monitor, 7, {"front": "gate"}) == [("yard", "camera offline")]
    assert not site.store.camera_health.get_cameras()["front"].is_offline
