"""Concurrent readers and writers of history.sqlite, and the log files that they use."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from vadflow.store import database
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey


def write_notes(store, *notes):
    store.metadata.set_value(MetadataKey.NOTES, notes)


def read_notes(directory):
    return EventStore(directory).metadata.get_value(MetadataKey.NOTES)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "BUSY_TIMEOUT_SECONDS", 0)
    (tmp_path / "out #1?").mkdir()
    store = EventStore(tmp_path / "out #1?")
    write_notes(store, "original")
    return store


def test_reader_does_not_wait_for_a_writer(store):
    with closing(sqlite3.connect(store.output_directory / "history.sqlite")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        connection.execute("DELETE FROM metadata")
        assert read_notes(store.output_directory) == ["original"]


def test_writer_does_not_wait_for_a_reader(store):
    with store.begin_read():
        assert store.metadata.get_value(MetadataKey.NOTES) == ["original"]
        write_notes(EventStore(store.output_directory), "changed")
        assert store.metadata.get_value(MetadataKey.NOTES) == ["original"]
    assert read_notes(store.output_directory) == ["changed"]


def test_reused_connection_defers_the_checkpoint_and_leaves_one_complete_file(store, tmp_path):
    path = store.output_directory / "history.sqlite"
    original_bytes = path.read_bytes()
    with store.reuse_connection():
        for note in "first", "second":
            write_notes(store, note)
            assert read_notes(store.output_directory) == [note]
        assert path.read_bytes() == original_bytes
    assert os.listdir(store.output_directory) == ["history.sqlite"]
    shutil.copy(path, tmp_path)
    assert read_notes(tmp_path) == ["second"]


def test_reused_connection_notices_a_replaced_file(store, tmp_path):
    write_notes(EventStore(tmp_path), "restored")
    with store.reuse_connection():
        write_notes(store, "changed")
        (tmp_path / "history.sqlite").replace(store.output_directory / "history.sqlite")
        assert store.metadata.get_value(MetadataKey.NOTES) == ["restored"]


def test_reader_without_write_access_creates_no_log_and_sees_a_live_writer(store, monkeypatch):
    directory, reader = store.output_directory, EventStore(store.output_directory)
    # Permissions do not restrict root, which often runs tests.
    monkeypatch.setattr(reader._database, "_is_writable", lambda: False)
    with reader.begin_read():
        assert reader.metadata.get_value(MetadataKey.NOTES) == ["original"]
        assert os.listdir(directory) == ["history.sqlite"]
    with store.reuse_connection():
        write_notes(store, "changed")
        assert reader.metadata.get_value(MetadataKey.NOTES) == ["changed"]
