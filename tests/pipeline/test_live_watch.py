"""A watch on a real RTSP server, polled by the test. The video is synthetic."""

import logging
import math
import time
from contextlib import contextmanager

import pytest

import vadflow
from tests.pipeline.recorder_support import read_event_rows, run_command
from tests.pipeline.watch_support import wait_until
from tests.streams.rtsp_support import RtspServer, requires_mediamtx
from tests.support import run_ffmpeg
from vadflow.core.backoff import Backoff
from vadflow.core.errors import logger
from vadflow.operations.retention import RetentionPolicy
from vadflow.pipeline import background_outputs
from vadflow.pipeline.live_loop import LiveWatchLoop
from vadflow.pipeline.watch_source import WatchOptions, resolve_watch_source
from vadflow.review.service import ReviewService
from vadflow.store.event_store import EventStore
from vadflow.streams import connection, recorder
from vadflow.streams.recorder_group import RecorderGroup

pytestmark = requires_mediamtx

SECRET = "hunter2"
PASSWORD = f"{SECRET}@/#%$"
CAMERA = "Tür 1/a"
OFFLINE, ONLINE = "camera offline", "camera online"
SPEED = 8
NO_OUTAGE_SECONDS = 3600


class LiveWatch:
    """Runs the recorders of `watch`, and polls its loop on request."""

    def __init__(self, directory, server, model_path):
        cameras_path = directory / "cameras.yaml"
        url = server.format_url("gate", "${GATE_PASSWORD}")
        cameras_path.write_text(f"{CAMERA}:\n  url: {url}\n  timezone: Asia/Kolkata")
        self.store, self.clock_offset = EventStore(directory / "out"), 0
        self._options = WatchOptions(cameras=cameras_path, model=model_path)

    @contextmanager
    def start_recorders(self):
        source = resolve_watch_source(None, self._options, self.store.output_directory, once=False)
        with RecorderGroup(source.live_cameras) as self.recorders:
            arguments = self._options, source.directory, self.store, None, RetentionPolicy()
            self.loop = LiveWatchLoop(*arguments, self.recorders, self._get_time)
            self.loop._runner.get_or_create_scanner()
            yield
        self.loop._output_writer.finish_writing()

    def poll_until(self, condition):
        def poll_and_check():
            self.loop.poll_once()
            return condition()

        wait_until(poll_and_check)

    def poll_until_new_video(self):
        self.loop.poll_once()
        count = len(self.store.videos.get_sources())
        self.poll_until(lambda: len(self.store.videos.get_sources()) > count)

    def poll_until_status_labels(self, *labels):
        self.poll_until(lambda: len(self.list_status_events()) >= len(labels))
        assert tuple(event.label for event in self.list_status_events()) == labels
        return self.list_status_events()[-1]

    def list_status_events(self):
        events = [item.event for item in self.store.events.get_events_and_top_near_misses()]
        return [event for event in events if event.label in (OFFLINE, ONLINE)]

    def _get_time(self):
        return time.time() + self.clock_offset


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Paths by name. The H.264 video has G.711 audio, which MP4 cannot hold."""
    directory = tmp_path_factory.mktemp("streams")
    paths = {"h264": directory / "h264.mkv", "mjpeg": directory / "mjpeg.mkv"}
    video, audio = ("-f", "lavfi", "-i", "testsrc=r=10:d=4"), ("-f", "lavfi", "-i", "sine=d=4")
    h264 = "-s", "128x96", "-g", "10", "-pix_fmt", "yuv420p", "-c:a", "pcm_mulaw", "-ar", "8000"
    run_ffmpeg(*video, *audio, *h264, paths["h264"])
    mjpeg = "-c:v", "mjpeg", "-huffman", "default", "-force_duplicated_matrix", "1"
    run_ffmpeg(*video, "-s", "192x128", "-pix_fmt", "yuvj420p", *mjpeg, paths["mjpeg"])
    return paths


@pytest.fixture
def server(tmp_path):
    with RtspServer(tmp_path, PASSWORD) as running_server:
        yield running_server


@pytest.fixture
def watch(tmp_path, server, gray_scene, monkeypatch, caplog):
    """No outage is long enough for an event, until a test lowers `MIN_OUTAGE_SECONDS`."""
    monkeypatch.setenv("GATE_PASSWORD", PASSWORD)
    caplog.set_level(logging.DEBUG, logger.name)
    monkeypatch.setattr(recorder, "MIN_OUTAGE_SECONDS", NO_OUTAGE_SECONDS)
    for name in "RECONNECT_BACKOFF", "AUTHENTICATION_BACKOFF":
        monkeypatch.setattr(recorder, name, Backoff(0.1, 0.1))
    monkeypatch.setattr(connection, "READ_TIMEOUT_SECONDS", 1)
    return LiveWatch(tmp_path, server, gray_scene.model_path)


@contextmanager
def report_outages(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(recorder, "MIN_OUTAGE_SECONDS", 0.2)
        yield


def test_killed_and_stalled_server_give_one_pair_of_events_each(watch, server, videos, monkeypatch):
    server.publish_file(videos["h264"], "gate", SPEED)
    with watch.start_recorders():
        watch.poll_until_new_video()
        server.kill_server()
        watch.poll_until(lambda: "refused" in watch.store.streams.list_states()[0].reason)
        watch.loop.poll_once()
        assert watch.list_status_events() == []
        with report_outages(monkeypatch):
            offline = watch.poll_until_status_labels(OFFLINE)
            watch.loop.poll_once()
        assert (offline.camera, offline.why) == (CAMERA, "it refused the connection")
        assert offline.time.endswith("+05:30")
        assert (watch.store.output_directory / f"kept/{offline.id}.jpg").exists()

        server.start_server()
        server.publish_file(videos["mjpeg"], "gate", SPEED)
        online = watch.poll_until_status_labels(OFFLINE, ONLINE)
        assert watch.store.videos.get_record(online.video).metadata.width == 192

        server.stall_server()
        with report_outages(monkeypatch):
            offline = watch.poll_until_status_labels(OFFLINE, ONLINE, OFFLINE)
        assert offline.why == "it is not responding"
        server.kill_server()
        server.start_server()
        server.publish_file(videos["h264"], "gate", SPEED)
        watch.poll_until_status_labels(OFFLINE, ONLINE, OFFLINE, ONLINE)
    watch.loop.poll_once()
    segments_directory = watch.store.output_directory / "segments"
    paths = segments_directory.rglob("*.mp4")
    records = watch.store.videos.get_records()
    assert {path.relative_to(segments_directory).as_posix() for path in paths} == set(records)
    assert {record.metadata.camera for record in records.values()} == {CAMERA}


def test_rejected_password_is_reported_once_without_video_and_leaks_nowhere(
    watch, server, videos, monkeypatch, caplog, capfd, tmp_path
):
    output_directory = watch.store.output_directory
    server.publish_file(videos["h264"], "gate", SPEED)
    monkeypatch.setenv("GATE_PASSWORD", f"{SECRET}wrong")
    for _ in range(2):
        with report_outages(monkeypatch), watch.start_recorders():
            watch.poll_until(watch.recorders.recorders[0].get_outage)
            offline = watch.poll_until_status_labels(OFFLINE)
    assert offline.why == "it rejected the user name or password"
    assert [row["camera"] for row in read_event_rows(output_directory)] == [CAMERA]
    assert offline.id in ReviewService(output_directory).get_review().history.candidates

    monkeypatch.setenv("GATE_PASSWORD", PASSWORD)
    monkeypatch.setattr(background_outputs, "EVENT_OUTPUT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(background_outputs, "MAX_OUTPUT_TIME_FRACTION", math.inf)
    with watch.start_recorders():
        online = watch.poll_until_status_labels(OFFLINE, ONLINE)
        watch.poll_until(lambda: ONLINE in (output_directory / "events.csv").read_text())
    vadflow.export(output_directory, output_directory / "export", [online.id])
    status = run_command("status", output_directory, "--json")
    assert "rejected" in caplog.text
    files = [path for path in output_directory.rglob("*") if path.is_file()]
    outputs = [caplog.text, *capfd.readouterr(), status.output, repr(files)]
    outputs += [path.read_bytes().decode("latin-1") for path in files]
    assert not any(SECRET in text for text in outputs)


def test_backlog_is_logged_and_scored_as_one_recording(watch, server, videos, caplog):
    server.publish_file(videos["h264"], "gate", 4 * SPEED)
    with watch.start_recorders():
        wait_until(lambda: len(watch.recorders.list_unscored_segments()) >= 2)
    segment_count = len(watch.recorders.list_unscored_segments())
    watch.clock_offset = 120
    names = watch.loop.poll_once().videos
    assert "behind the cameras" in caplog.text
    assert "caught up" not in caplog.text
    watch.loop.poll_once()
    assert "caught up" in caplog.text
    assert len(names) == segment_count
    assert len({watch.store.recordings.get_position(name).recording for name in names}) == 1
