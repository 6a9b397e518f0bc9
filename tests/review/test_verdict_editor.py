"""What a verdict applies to, on a synthetic recording of five 5 s files with one event."""

import csv
import shutil
from dataclasses import replace

import pytest

import vadflow
from tests.review.recording_support import get_filename
from vadflow.core.events import RULE_DETAIL
from vadflow.feedback.loading import load_feedback
from vadflow.feedback.real_footage import find_real_footage
from vadflow.feedback.scopes import add_search_detail
from vadflow.feedback.time_of_day import resolve_time_of_day
from vadflow.feedback.verdicts import read_valid_verdicts, read_verdicts
from vadflow.review.service import ReviewService
from vadflow.review.verdict_editor import VerdictEdit
from vadflow.store.event_store import EventStore
from vadflow.store.records import RULE_QUERY
from vadflow.video.metadata import VideoMetadata

HEADER = "video,start,end,verdict,label,note,content\n"
NAMES = [get_filename(index) for index in range(5)]


@pytest.fixture
def service(recording_root, tmp_path):
    service = ReviewService(shutil.copytree(recording_root / "mp4_out", tmp_path / "out"))
    yield service
    service.evidence_preserver.wait_until_idle()


@pytest.fixture
def store(service):
    return EventStore(service.directory)


@pytest.fixture
def path(service):
    return service.directory / "verdicts.csv"


@pytest.fixture
def event(store):
    """The scan's event, from 0.5 s to 7 s of `NAMES[2]`."""
    (event,) = store.events.get_video_events(NAMES[2])
    return event


def edit_verdict(service, event, search="", row_key="", expected=None, **values):
    edit = VerdictEdit(values, expected or {}, row_key)
    return service.verdicts.edit_event_verdict(
        event.video, event.start, event.end, event.id, search, edit
    )


def export_rows(service):
    directory = vadflow.export(service.directory, service.directory.with_name("export"))
    with (directory / "clips.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def add_rule_event(store, event, rule):
    candidate = next(
        item for item in store.events.get_video_candidates(event.video) if item.event.id == event.id
    )
    rule_event = replace(event, id=rule, label=rule, score=1, details={RULE_DETAIL: rule})
    store.events.add_candidate(replace(candidate, event=rule_event, query=RULE_QUERY), 1, True)
    return rule_event


@pytest.mark.parametrize("verdict", ["real", "false"])
def test_search_verdict_decides_only_results_of_that_search(service, store, event, verdict):
    edit_verdict(service, event, search="People  fighting", verdict=verdict)
    feedback = load_feedback(store)
    assert feedback.find_verdict(add_search_detail(event, "people fighting"))
    assert feedback.find_verdict(add_search_detail(event, "a fall")) is None
    assert feedback.find_verdict(event) is None
    assert not feedback.rerankers[""].has_examples
    labels = {item.label for item in service.get_review().events if item.id != event.id}
    assert labels == ({"People  fighting"} if verdict == "real" else set())
    if verdict == "real":
        (row,) = export_rows(service)
        assert row["clip"]
        service.evidence_preserver.wait_until_idle()
        assert row["id"] in store.evidence.get_media(service.directory)


@pytest.mark.parametrize("verdict", ["real", "false"])
def test_rule_verdict_follows_its_event_and_affects_no_other(service, store, event, verdict):
    night, loitering = (add_rule_event(store, event, rule) for rule in ("night", "loitering"))
    edit_verdict(service, night, verdict=verdict)
    feedback = load_feedback(store)
    assert feedback.find_verdict(replace(night, end=600)).scope == "rule: night"
    assert feedback.find_verdict(loitering) is feedback.find_verdict(event) is None
    assert not feedback.rerankers[""].has_examples
    assert not feedback.missed_events
    edit_verdict(service, event, verdict=verdict)
    assert load_feedback(store).find_verdict(loitering) is None


def test_edit_checks_only_its_fields_and_reports_conflicts(service, event, path):
    key = edit_verdict(service, event, verdict="real", note="first").verdict.row_key
    stale = edit_verdict(service, event, expected={"verdict": ""}, verdict="false")
    assert (stale.conflicts, stale.verdict.note) == (["verdict"], "first")
    assert edit_verdict(service, event, row_key=key, expected={"label": ""}, label="van").changes
    retry = edit_verdict(service, event, row_key=key, expected={"label": ""}, label="van")
    assert not [*retry.changes, *retry.conflicts]
    path.unlink()
    assert edit_verdict(service, event, row_key=key, note="late").conflicts == ["verdict"]
    assert not path.exists()


def test_undo_restores_unknown_columns_and_never_deletes_newer_cells(service, event, path):
    text = f"video,start,end,verdict,who\n{NAMES[2]},0:00.5,0:07,real,Ann\n"
    path.write_text(text)
    removal = service.verdicts.remove_verdict(read_verdicts(path)[0].row_key, {})
    addition = edit_verdict(service, event, verdict="false")
    added_text = path.read_text()
    assert service.verdicts.undo_changes(removal.changes) == []
    assert path.read_text() == added_text + text.splitlines()[1] + ",\n"
    path.write_text(added_text.replace("false,", "false,Bo"))
    assert service.verdicts.undo_changes(addition.changes) == ["who"]
    assert "Bo" in path.read_text()


def test_false_dismisses_every_real_row_of_an_event(service, store, event, path):
    text = f"{HEADER}{NAMES[1]},1,19,real,,wide,\n{NAMES[3]},0,1,real,,narrow,\n"
    path.write_text(text)
    (row,) = export_rows(service)
    assert (row["source"], row["start"], row["end"]) == (NAMES[1], "1.0", "19.0")
    assert (row["id"], row["note"]) == (event.id, "wide\nnarrow")
    result = edit_verdict(service, event, verdict="false")
    assert not any(verdict.is_true_positive for verdict in read_verdicts(path))
    assert load_feedback(store).find_verdict(event).note == "narrow"
    assert service.verdicts.undo_changes(result.changes) == []
    assert path.read_text() == text


def test_real_event_does_not_confirm_a_wide_hand_written_false_row(service, event, path):
    path.write_text(f"{HEADER}{NAMES[0]},0,25,false,,,\n")
    edit_verdict(service, event, verdict="real")
    fields = [(item.start, item.end, item.is_true_positive) for item in read_verdicts(path)]
    assert fields == [(0, 25, False), (event.start, event.end, True)]


def test_undone_incident_that_overlaps_an_event_leaves_no_candidate(service, store, event):
    stored_ids = {item.event.id for item in store.events.get_events_and_top_near_misses()}
    result = service.verdicts.mark_incident(NAMES[4], 4, NAMES[3], 1, {})
    assert (result.verdict.video, result.verdict.start, result.verdict.end) == (NAMES[3], 1, 9)
    service.evidence_preserver.wait_until_idle()
    assert len(service.get_review().events) == 2
    service.verdicts.undo_changes(result.changes)
    assert {item.event.id for item in store.events.get_events_and_top_near_misses()} == stored_ids


def test_incident_across_a_gap_raises(service, store):
    position = store.recordings.get_position(NAMES[3])
    store.recordings.move_videos(position, "other", position.offset)
    with pytest.raises(vadflow.VadflowError, match="not in one continuous recording"):
        service.verdicts.mark_incident(NAMES[0], 1, NAMES[3], 1, {})


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("gate.mp4,1,2,real", "'gate.mp4' is not among the scanned videos"),
        (f"{NAMES[0]},100,110,real", "has no footage from 100 s to 110 s"),
        (f"{NAMES[0]},15:00:00,15:00:05,false", "has no footage from 3600 s"),
        (f"{NAMES[0]},1,2,real,van,red, then blue", "content is 'then blue'"),
        (f"{NAMES[0]},2:00:01 PM,2:00:05 PM,real", "start is '2:00:01 PM'"),
    ],
)
def test_inapplicable_hand_written_row_has_an_error_that_names_it(store, path, row, message):
    path.write_text(f"{HEADER}deleted.mp4,1,2,false,,,v1:0123456789abcdef\n{row}\n")
    (error,) = load_feedback(store).errors
    assert error.startswith(f"{path}, row 3: ")
    assert message in error


@pytest.mark.parametrize(
    ("start_time", "cells", "expected"),
    [
        ("14:00:00", "14:01:02,14:01:10", (62, 70)),
        ("14:00:00", "14:01,14:03", (60, 180)),
        ("14:00:00", "1:02,1:10", (62, 70)),
        ("14:00:00", "0:12:00,0:12:05", (720, 725)),
        ("14:00:00", "13:59:50,14:00:10", (-10, 10)),
        ("23:55:00", "23:59:58,00:00:04", (298, 304)),
        ("23:55:00", "00:04:00,00:04:05", (240, 245)),
    ],
)
def test_timecode_is_an_offset_or_else_a_time_of_day(tmp_path, start_time, cells, expected):
    (tmp_path / "verdicts.csv").write_text(f"{HEADER}a.mp4,{cells},real\n")
    (verdict,), _ = read_valid_verdicts(tmp_path / "verdicts.csv")
    metadata = VideoMetadata(600, [], start_time=f"2027-01-03T{start_time}+01:00")
    resolved = resolve_time_of_day(verdict, metadata)
    assert (resolved.start, resolved.end) == expected


def test_real_footage_covers_whole_events_and_their_padding(store, event, path):
    path.write_text(f"{HEADER}{NAMES[3]},14:00:16,14:00:17,real\n{NAMES[0]},0,1,false\na,b,c,d\n")
    footage = find_real_footage(store)
    assert footage.event_ids == {event.id}
    assert footage.videos == set(NAMES[1:4])
    assert len(footage.errors) == 1
