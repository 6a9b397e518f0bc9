"""Indexing videos in parallel worker processes."""

from collections.abc import Iterable
from pathlib import Path

from vadflow.runtime.progress import create_progress_bar
from vadflow.runtime.workers import TaskFinished, stream_task_results
from vadflow.video.index import VideoIndex
from vadflow.video.index_cache import cache_index, load_cached_index
from vadflow.video.probe import probe_video
from vadflow.video.source_files import split_stream_suffix


def index_videos(
    paths: Iterable[Path], threads: int | None = None
) -> tuple[dict[Path, VideoIndex], dict[Path, str]]:
    """Return the index of each readable video, and the error message of each other path.

    Only the videos without a cached index are probed.
    """
    cached_indexes = {path: load_cached_index(path) for path in paths}
    indexes = {path: index for path, index in cached_indexes.items() if index}
    uncached_paths = [path for path in cached_indexes if path not in indexes]
    tasks = [(path,) for path in uncached_paths]
    errors = {}
    with create_progress_bar("Checking videos", len(tasks), " videos") as progress_bar:
        for task_index, result in stream_task_results(probe_video, tasks, threads):
            path = uncached_paths[task_index]
            if isinstance(result, TaskFinished):
                progress_bar.update()
                if result.error:
                    errors[path] = result.error
            else:
                indexes[path] = result
                _, stream_number = split_stream_suffix(path)
                cache_index(result, stream_number)
    return indexes, errors
