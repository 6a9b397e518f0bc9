"""Transactions, locking and migration of history.sqlite."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.released.fixtures import RELEASE_0_3_0, read_json
from vadflow import VadflowError
from vadflow.review.service import ReviewService
from vadflow.store import database, migrations
from vadflow.store.event_store import EventStore
from vadflow.store.metadata import MetadataKey

EVENT_IDS_0_3_0 = [event[0] for event in read_json(RELEASE_0_3_0 / "expected.json")["events"]]


@pytest.fixture
def store(tmp_path):
    store = EventStore(tmp_path)
    store.metadata.set_value(MetadataKey.NOTES, ["original"])
    return store


@pytest.fixture
def old_history_path(tmp_path):
    """A copy of a history that 0.3.0 wrote."""
    shutil.copy(RELEASE_0_3_0 / "verdicts.csv", tmp_path)
    return Path(shutil.copy(RELEASE_0_3_0 / "history.sqlite", tmp_path))


def read_format_version(path):
    with closing(sqlite3.connect(path)) as connection:
        return migrations.read_format_version(connection)


def read_event_ids(output_directory):
    return [event.id for event in ReviewService(output_directory).get_review().events]


def test_missing_file_reads_as_empty_and_is_not_created(tmp_path):
    assert EventStore(tmp_path).videos.get_records() == {}
    assert os.listdir(tmp_path) == []


def test_write_inside_read_transaction_raises(store):
    with pytest.raises(VadflowError, match="readonly database"), store.begin_read():
        store.metadata.set_value(MetadataKey.NOTES, ["changed"])
    assert store.metadata.get_value(MetadataKey.NOTES) == ["original"]


def test_exception_rolls_back_nested_writes(store):
    def write_and_raise():
        with store.begin_write():
            store.metadata.set_value(MetadataKey.NOTES, ["changed"])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_raise()
    assert store.metadata.get_value(MetadataKey.NOTES) == ["original"]


def test_locked_database_error_says_busy(store, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "BUSY_TIMEOUT_SECONDS", 0)
    with closing(sqlite3.connect(tmp_path / "history.sqlite")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        with pytest.raises(VadflowError, match=r"history\.sqlite is busy") as error:
            store.metadata.increment_revision()
    assert "move it away" not in str(error.value)
    assert store.metadata.get_value(MetadataKey.NOTES) == ["original"]


def test_writable_0_3_0_history_is_migrated_in_place(old_history_path, tmp_path):
    assert read_format_version(old_history_path) == 1
    assert read_event_ids(tmp_path) == EVENT_IDS_0_3_0
    assert read_format_version(old_history_path) == migrations.FORMAT_VERSION


def test_read_only_0_3_0_history_opens_without_modification(
    old_history_path, tmp_path, monkeypatch
):
    expected_bytes, original_access = old_history_path.read_bytes(), os.access

    def deny_history_writes(
        path, mode
    ):  # Permissions do not restrict root, which often runs tests.
        return (Path(path), mode) != (old_history_path, os.W_OK) and original_access(path, mode)

    old_history_path.chmod(0o444)
    monkeypatch.setattr(os, "access", deny_history_writes)
    assert read_event_ids(tmp_path) == EVENT_IDS_0_3_0
    assert old_history_path.read_bytes() == expected_bytes
    assert sorted(os.listdir(tmp_path)) == ["history.sqlite", "verdicts.csv"]


def test_failed_migration_leaves_the_old_format_intact(old_history_path, tmp_path, monkeypatch):
    expected_bytes = old_history_path.read_bytes()
    last_migration = migrations.MIGRATIONS[migrations.FORMAT_VERSION]

    def migrate_and_fail(connection):
        last_migration(connection)
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setitem(migrations.MIGRATIONS, migrations.FORMAT_VERSION, migrate_and_fail)
        with pytest.raises(VadflowError, match="disk is full"):
            read_event_ids(tmp_path)
    assert old_history_path.read_bytes() == expected_bytes
    assert read_event_ids(tmp_path) == EVENT_IDS_0_3_0
