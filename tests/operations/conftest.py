"""The fixtures of the retention and status tests."""

import pytest

from tests.operations.simulated_site import SimulatedSite
from vadflow.operations import health, segment_selection
from vadflow.operations.disk import DiskSpace
from vadflow.store import database


@pytest.fixture(autouse=True)
def _skip_database_sync(monkeypatch):
    """Simulated weeks have thousands of commits, and no test here cuts the power."""

    def enable_write_ahead_log(connection):
        connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL")

    monkeypatch.setattr(database, "_enable_durable_write_ahead_log", enable_write_ahead_log)


@pytest.fixture(autouse=True)
def set_disk_space(monkeypatch):
    """A function that replaces `measure_disk_space`. By default, the disk is large and empty."""

    def replace_function(function):
        for module in health, segment_selection:
            monkeypatch.setattr(module, "measure_disk_space", function)

    replace_function(lambda _: DiskSpace(10**12, 10**12))
    return replace_function


@pytest.fixture
def site(tmp_path):
    return SimulatedSite(tmp_path / "history")
