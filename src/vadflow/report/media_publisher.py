"""Giving the report's media their URLs, and writing those that it needs to report_files/."""

import os
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from vadflow.core.names import REPORT_FILES_DIRECTORY
from vadflow.storage.files import hash_file, hash_values

FILENAME_PREFIX = "vadflow-"
KEY_LENGTH = 16


def compute_media_key(*values: object) -> str:
    """Return the key of the media that `values` determine."""
    return hash_values(*values)[:KEY_LENGTH]


class MediaPublisher:
    """Provides URLs that are relative to the report's final location, `output_directory`.

    A file is named after a key that determines its content. The next report can thus reuse it
    without opening the video, and even after the video has been deleted.
    """

    def __init__(self, staging_directory: Path, output_directory: Path) -> None:
        self._staging_directory, self._output_directory = staging_directory, output_directory
        self._suffixes_by_key: dict[str, list[str]] = defaultdict(list)
        with suppress(FileNotFoundError):
            for filename in sorted(os.listdir(output_directory / REPORT_FILES_DIRECTORY)):
                text = filename.removeprefix(FILENAME_PREFIX)
                self._suffixes_by_key[text[:KEY_LENGTH]].append(text[KEY_LENGTH:])

    def find_urls(self, key: str) -> dict[str, str]:
        """Return the URLs of the published files that have `key`, by suffix."""
        return {suffix: _build_url(key, suffix) for suffix in self._suffixes_by_key.get(key, ())}

    def publish_bytes(self, key: str, suffix: str, data: bytes) -> str:
        """Write `data` to report_files/, and return its URL."""
        url = _build_url(key, suffix)
        (self._staging_directory / url).write_bytes(data)
        self._suffixes_by_key[key].append(suffix)
        return url

    def publish_file(self, path: Path) -> str:
        """Copy `path` to report_files/ under its content hash, and return the copy's URL."""
        return self.publish_bytes(hash_file(path)[:KEY_LENGTH], path.suffix, path.read_bytes())

    def get_relative_urls(self, paths: Collection[str]) -> dict[str, str]:
        """Return the URL of each file that is linked and not copied.

        Only the paths' common directory is resolved, so no file is accessed.
        """
        if not paths:
            return {}
        working_directory = os.getcwd()
        absolute_paths = {path: os.path.join(working_directory, path) for path in paths}
        root = os.path.commonpath({os.path.dirname(path) for path in absolute_paths.values()})
        relative_root = os.path.relpath(os.path.realpath(root), self._output_directory.resolve())
        prefix = "./" if relative_root == "." else f"./{relative_root}/"
        return {
            path: quote(os.fsencode(prefix + absolute_path.removeprefix(root).lstrip("/")))
            for path, absolute_path in absolute_paths.items()
        }


def _build_url(key: str, suffix: str) -> str:
    return f"{REPORT_FILES_DIRECTORY}/{FILENAME_PREFIX}{key}{suffix}"
