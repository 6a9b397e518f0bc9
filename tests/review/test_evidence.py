"""Whatever is marked real keeps its clip, and an exported clip crosses file boundaries."""

import errno
import shutil
import subprocess
import sys
from functools import partial

import av
import pytest
from PIL import Image

import vadflow
from tests.feedback.verdict_support import remove_verdict
from tests.review.conftest import generate_frames
from tests.review.test_export import (
    compute_sha256,
    confirm_only_event,
    read_frame_numbers,
    read_table,
)
from tests.support import decode_frame_number, write_video
from vadflow.cli.starter.project import create_project
from vadflow.feedback.verdicts import Verdict, add_verdict
from vadflow.pipeline import poller
from vadflow.review import evidence, evidence_clips
from vadflow.review.service import ReviewService
from vadflow.store.event_store import EventStore

FPS = 10
FRAMES_PER_FILE = 50
NAMES = [f"ch01_202701031400{second:02}.mp4" for second in range(0, 25, 5)]


@pytest.fixture(scope="module")
def segment_directory(tmp_path_factory):
    """A recording of 25 s in the five files of `NAMES`, with an event from 8 s to 12 s."""
    directory, frames = tmp_path_factory.mktemp("segments"), list(generate_frames(range(80, 120)))
    for name, start in zip(NAMES, range(0, len(frames), FRAMES_PER_FILE), strict=True):
        write_video(directory / name, frames[start : start + FRAMES_PER_FILE], FPS)
    return directory


class Site:
    """A recorder's directory, and the output directory of its scans or watches."""

    def __init__(self, root, segment_directory, scan_options):
        self.root, self.footage, self.output = root, root / "in", root / "out"
        self.verdicts_path = self.output / "verdicts.csv"
        self.segment_directory = segment_directory
        self.footage.mkdir()
        self.scan = partial(vadflow.scan, self.footage, self.output, **scan_options)
        self.watch = partial(vadflow.watch, self.footage, self.output, once=True, **scan_options)

    def add_files(self, names):
        for name in names:
            shutil.copy(self.segment_directory / name, self.footage)

    def delete_files(self, names=None):
        for path in [self.footage / name for name in names] if names else self.footage.iterdir():
            path.unlink()

    def mark_real(self, name, start, end):
        """Append a row as a user would write it, without a content hash."""
        add_verdict(self.verdicts_path, Verdict(name, start, end, True))

    def preserve(self):
        evidence.preserve_real_events(EventStore(self.output))

    def list_saved_clips(self):
        return sorted(self.output.glob("kept/real/*.mp4"))

    def export_row(self, event_ids=()):
        """Return the only exported row, with the numbers of its clip's frames under "frames"."""
        directory = self.root / "export"
        shutil.rmtree(directory, ignore_errors=True)
        (row,) = read_table(vadflow.export(self.output, directory, event_ids) / "clips.csv")
        return row | {"frames": read_frame_numbers(directory / row["clip"])}


@pytest.fixture
def site(tmp_path, segment_directory, scan_options, monkeypatch):
    monkeypatch.setattr(poller, "SETTLE_SECONDS", 0)
    return Site(tmp_path, segment_directory, scan_options)


@pytest.fixture
def scanned_site(site):
    site.add_files(NAMES)
    site.scan()
    return site


def format_checksums(directory, names):
    return "\n".join(f"{compute_sha256(directory / name)}  {name}" for name in names)


def test_event_across_files_is_one_clip_with_its_padding(scanned_site, segment_directory):
    event = confirm_only_event(scanned_site.output)
    row = scanned_site.export_row()
    assert row["frames"] == list(range(50, 150))
    assert (row["id"], row["source"], row["remark"]) == (event.id, NAMES[1], "")
    assert [float(row[name]) for name in ("clip_start", "start", "end", "clip_end")] == [
        0,
        3,
        7,
        10,
    ]
    assert row["source_checksums"] == format_checksums(segment_directory, NAMES[1:3])


def test_row_on_the_second_file_of_an_event_saves_and_exports_the_whole_event(scanned_site):
    site = scanned_site
    site.mark_real(NAMES[2], 0.5, 1.5)
    (event,) = ReviewService(site.output).get_review().events
    site.preserve()
    site.delete_files()
    row = site.export_row()
    assert (row["id"], row["frames"]) == (event.id, list(range(50, 150)))
    assert ReviewService(site.output).get_review().history.media[event.id].span == (0, 10)


def test_export_of_all_real_events_rejects_an_invalid_row(scanned_site):
    scanned_site.mark_real(NAMES[3], 1, 4)
    with scanned_site.verdicts_path.open("a") as file:
        file.write(f"{NAMES[0]},1,2,raelly\n")
    with pytest.raises(vadflow.VadflowError, match="raelly"):
        scanned_site.export_row()


def test_padding_reaches_into_both_neighbors(scanned_site, segment_directory):
    scanned_site.mark_real(NAMES[3], 1, 4)
    row = scanned_site.export_row()
    assert row["frames"] == list(range(130, 220))
    assert (float(row["clip_start"]), row["clip_time"]) == (-2, "2027-01-03T14:00:13")
    assert row["source_sha256"] == compute_sha256(segment_directory / NAMES[3])
    assert row["source_checksums"] == format_checksums(segment_directory, NAMES[2:])


def test_deleted_file_inside_an_interval_is_a_reported_gap(scanned_site):
    scanned_site.mark_real(NAMES[2], 3, 12)
    scanned_site.delete_files([NAMES[3]])
    row = scanned_site.export_row()
    assert row["frames"] == [*range(100, 150), *range(200, 250)]
    assert "no footage for 5 s" in row["remark"]


def test_init_cuts_a_verdict_across_files(scanned_site, tmp_path):
    scanned_site.mark_real(NAMES[1], 3, 7)
    add_verdict(scanned_site.verdicts_path, Verdict(NAMES[4], 1, 2, False))
    create_project(tmp_path / "project", None, verdict_paths=[scanned_site.output])
    row, _ = read_table(tmp_path / "project" / "videos.csv")
    assert read_frame_numbers(tmp_path / "project" / row["video"]) == list(range(80, 120))


@pytest.mark.parametrize("tuesday_name", ["ch01_20270104140000.mp4", NAMES[1]])
def test_real_event_outlives_the_next_scan_its_files_and_the_cache(
    scanned_site, scan_options, tmp_path, monkeypatch, tuesday_name
):
    site = scanned_site
    event = confirm_only_event(site.output, label="theft", note="Monday")
    tuesday_path = write_video(tmp_path / "tuesday" / tuesday_name, generate_frames(), FPS)
    vadflow.scan(tuesday_path.parent, site.output, **scan_options)
    source_row = site.export_row()
    assert (source_row["frames"], source_row["remark"]) == (list(range(50, 150)), "")

    site.delete_files()
    monkeypatch.setenv("VADFLOW_CACHE", str(tmp_path / "empty cache"))
    for event_ids in (), [event.id]:
        row = site.export_row(event_ids)
        assert "source is gone" in row["remark"]
        assert row["clip_sha256"] == compute_sha256(*site.list_saved_clips())
        for column in row.keys() - {"remark", "clip_sha256"}:
            assert row[column] == source_row[column]
        assert (row["id"], row["label"], row["note"]) == (event.id, "theft", "Monday")
        assert (row["camera"], row["time"]) == ("gate", "2027-01-03T14:00:08")


def test_scan_saves_a_hand_written_row_before_it_replaces_the_history(scanned_site):
    site = scanned_site
    site.mark_real(NAMES[3].removesuffix(".mp4").upper(), 1, 4)
    monday_paths = [path.rename(path.with_suffix(".keep")) for path in site.footage.iterdir()]
    tuesday_path = write_video(site.footage / "ch01_20270104140000.mp4", generate_frames(), FPS)
    site.scan()  # Monday's files cannot be found yet, so the next scan retries.
    for path in monday_paths:
        path.rename(path.with_suffix(".mp4"))
    vadflow.scan(tuesday_path, site.output, **site.scan.keywords)
    site.delete_files()
    assert site.export_row()["frames"] == list(range(130, 220))


def test_missed_moment_marked_in_the_app_is_saved_at_full_size(scanned_site):
    service = ReviewService(scanned_site.output)
    service.verdicts.add_verdict(NAMES[3], 1, 4, True)
    service.evidence_preserver.wait_until_idle()
    scanned_site.delete_files()
    (clip_path,) = scanned_site.list_saved_clips()
    with av.open(clip_path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.width, codec.height) == ("h264", 128, 64)
    (snapshot_path,) = scanned_site.output.glob("kept/real/*.jpg")
    assert 160 <= decode_frame_number(Image.open(snapshot_path)) < 190
    assert scanned_site.export_row()["frames"] == list(range(130, 220))


def test_process_saves_the_clip_before_it_exits(scanned_site):
    script = (
        "import sys; from vadflow.review.service import ReviewService\n"
        "ReviewService(sys.argv[1]).verdicts.add_verdict(sys.argv[2], 1, 4, True)"
    )
    subprocess.run([sys.executable, "-c", script, scanned_site.output, NAMES[3]], check=True)
    assert read_frame_numbers(*scanned_site.list_saved_clips()) == list(range(130, 220))


def test_watch_that_continues_a_scan_completes_the_clip_as_files_arrive(site):
    site.add_files(NAMES[:4])
    site.scan()
    site.mark_real(NAMES[3], 1, 4)
    site.watch()
    site.delete_files()
    assert site.export_row()["frames"] == list(range(130, 200))
    site.add_files(NAMES[4:])
    site.watch()
    site.delete_files()
    assert site.export_row()["frames"] == list(range(130, 220))


def test_clip_follows_an_open_event_that_is_marked_real(site):
    site.add_files(NAMES[:2])
    site.watch()
    event = confirm_only_event(site.output)
    site.add_files(NAMES[2:])
    site.watch()
    site.delete_files()
    row = site.export_row()
    assert (row["id"], row["frames"]) == (event.id, list(range(50, 150)))
    assert len(site.list_saved_clips()) == 1


def test_long_interval_is_appended_to_and_merged_once_settled(site, monkeypatch):
    monkeypatch.setattr(evidence_clips, "MAX_REENCODED_SECONDS", 0)
    site.add_files(NAMES[:2])
    site.watch()
    site.mark_real(NAMES[0], 4, 15)
    site.preserve()
    (first_path,) = site.list_saved_clips()
    site.add_files(NAMES[2:])
    site.watch()
    assert len(site.list_saved_clips()) > 1
    assert first_path.exists()
    monkeypatch.setattr(evidence, "SETTLE_SECONDS", 2)
    site.preserve()
    (merged_path,) = site.list_saved_clips()
    assert read_frame_numbers(merged_path) == list(range(10, 180))


def test_unchanged_history_opens_no_video_and_writes_nothing(scanned_site, monkeypatch):
    scanned_site.mark_real(NAMES[4], 1, 4)
    scanned_site.preserve()
    history = (scanned_site.output / "history.sqlite").read_bytes()
    monkeypatch.delattr(evidence_clips, "open_sources")
    scanned_site.preserve()
    assert (scanned_site.output / "history.sqlite").read_bytes() == history


def test_removed_verdict_deletes_nothing_and_can_be_restored(scanned_site):
    site = scanned_site
    site.mark_real(NAMES[3], 1, 4)
    site.preserve()
    site.delete_files()
    remove_verdict(site.verdicts_path, NAMES[3], 1, 4)
    site.preserve()
    with pytest.raises(vadflow.VadflowError, match="is marked real"):
        site.export_row()
    site.mark_real(NAMES[3], 1, 4)
    site.preserve()
    assert site.export_row()["frames"] == list(range(130, 220))


def test_full_disk_is_reported_and_retried(scanned_site, monkeypatch, caplog):
    def raise_no_space(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    scanned_site.mark_real(NAMES[3], 1, 4)
    with monkeypatch.context() as patch:
        patch.setattr(evidence_clips, "sync_file", raise_no_space)
        scanned_site.preserve()
    assert "No space left on device" in caplog.text
    assert not list(scanned_site.output.glob("kept/real/*"))
    scanned_site.preserve()
    assert read_frame_numbers(*scanned_site.list_saved_clips()) == list(range(130, 220))


def test_real_event_under_a_later_mask_is_exported_unmasked(watch_once, video_path, tmp_path):
    output_directory = watch_once().report.parent
    event = confirm_only_event(output_directory)
    ReviewService(output_directory).areas.set_masks("gate", [[[0, 0], [1, 0], [1, 1], [0, 1]]])
    watch_once()
    video_path.unlink()
    for name, event_ids in ("all", ()), ("one", [event.id]):
        directory = vadflow.export(output_directory, tmp_path / name, event_ids)
        (row,) = read_table(directory / "clips.csv")
        assert row["id"] == event.id
        assert read_frame_numbers(directory / row["clip"]) == list(range(50, 150))


def test_real_event_in_one_file_outlives_the_next_scan(run_scan, video_path, tmp_path):
    output_directory = run_scan().report.parent
    event = confirm_only_event(output_directory)
    write_video(video_path, generate_frames(), FPS)
    run_scan()
    directory = vadflow.export(output_directory, tmp_path / "export")
    (row,) = read_table(directory / "clips.csv")
    assert row["id"] == event.id
    assert read_frame_numbers(directory / row["clip"]) == list(range(50, 150))
