"""The cache's size limit and leases."""

import os
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from tests.support import (
    build_video_indexes,
    extract_feature_array,
    generate_scene_frames,
    write_video,
)
from vadflow.cli.commands import app
from vadflow.extraction.feature_cache import find_uncached_features
from vadflow.storage import cache
from vadflow.storage.files import get_cache_path, write_bytes_atomically

LEASE_HOLDER_SCRIPT = """
import sys
from vadflow.storage import cache, files
with cache.hold_cache_lease():
    cache.update_access_time(files.get_cache_path("features/kind/a"))
    print("ready", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def populated_cache(empty_cache, monkeypatch):
    """A 2 MB cache with 1 MB files: the weights `w`, and the evictable `a` (oldest), `b`, `c`."""
    for name in "weights/w", "features/kind/a", "media/b", "features/kind/c":
        write_bytes_atomically(get_cache_path(name), bytes(1_000_000))
        time.sleep(0.03)  # This exceeds cache.TIMESTAMP_TOLERANCE_NS.
    monkeypatch.setenv(cache.CACHE_LIMIT_ENV_VAR, "0,002")
    return empty_cache


def list_cached_names(cache_directory):
    return sorted(path.name for path in cache_directory.glob("**/[abcw]"))


def test_prune_evicts_least_recently_used_file_and_keeps_weights(populated_cache):
    cache.update_access_time(get_cache_path("features/kind/a"))
    assert "uses 3.0 MB of its limit of 2.0 MB" in CliRunner().invoke(app, ["cache"]).stdout
    assert "Evicted 1.0 MB" in CliRunner().invoke(app, ["cache", "--prune"]).stdout
    assert list_cached_names(populated_cache) == ["a", "c", "w"]


@pytest.mark.parametrize("limit", ["lots", "-1"])
def test_invalid_limit_is_reported(empty_cache, monkeypatch, limit):
    monkeypatch.setenv(cache.CACHE_LIMIT_ENV_VAR, limit)
    result = CliRunner().invoke(app, ["cache"])
    assert result.exit_code == 1
    assert f"number of gigabytes, such as 50, got '{limit}'" in result.stderr


def test_lease_protects_used_files_until_its_process_is_killed(populated_cache, monkeypatch):
    monkeypatch.setenv(cache.CACHE_LIMIT_ENV_VAR, "0")
    command = [sys.executable, "-c", LEASE_HOLDER_SCRIPT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        assert cache.prune_cache() == (2_000_000, 1_000_000)
        assert list_cached_names(populated_cache) == ["a", "w"]
        process.kill()
    assert cache.prune_cache() == (1_000_000, 0)
    assert list_cached_names(populated_cache) == ["w"]


def test_feature_extraction_does_not_list_the_cache_for_each_video(
    recipe, empty_cache, tmp_path, monkeypatch
):
    first_video, second_video = build_video_indexes(
        *(write_video(tmp_path / f"{seed}.mp4", generate_scene_frames(seed, 32)) for seed in (0, 1))
    )
    extract_feature_array(first_video, recipe)
    listed_paths, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed_paths.append(str(path)) or scandir(path))
    extract_feature_array(second_video, recipe)
    assert str(get_cache_path("features")) not in listed_paths


def test_small_reservations_add_up_to_an_eviction(populated_cache, monkeypatch):
    monkeypatch.setenv(cache.CACHE_LIMIT_ENV_VAR, "0.0031")
    for number in range(12):
        cache.reserve_cache_space(10_000)
        write_bytes_atomically(get_cache_path(f"features/kind/{number}"), bytes(10_000))
    assert list_cached_names(populated_cache) == ["b", "c", "w"]


def test_lower_limit_applies_to_the_next_reservation(populated_cache, monkeypatch):
    monkeypatch.setenv(cache.CACHE_LIMIT_ENV_VAR, "1")
    cache.reserve_cache_space(1)
    monkeypatch.setenv(cache.CACHE_LIMIT_ENV_VAR, "0.0015")
    cache.reserve_cache_space(1)
    assert list_cached_names(populated_cache) == ["c", "w"]


def test_feature_extraction_evicts_older_entries(recipe, empty_cache, tmp_path, monkeypatch):
    monkeypatch.setenv(cache.CACHE_LIMIT_ENV_VAR, "0")
    old_video, new_video = build_video_indexes(
        write_video(tmp_path / "old.mp4", generate_scene_frames(0, 32)),
        write_video(tmp_path / "new.mp4", generate_scene_frames(1, 32)),
    )
    extract_feature_array(old_video, recipe)
    time.sleep(0.05)  # This exceeds cache.TIMESTAMP_TOLERANCE_NS.
    extract_feature_array(new_video, recipe)
    uncached = find_uncached_features([old_video, new_video], [recipe])
    assert [video for video, _ in uncached] == [old_video]
