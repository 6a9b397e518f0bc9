"""What a video's path states about its camera."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vadflow.cameras.directories import (
    has_class_word,
    is_generic_name,
    remove_times,
    select_camera_directories,
)
from vadflow.core.names import NORMAL_LABEL, strip_video_suffix
from vadflow.video.layouts import infer_camera_name, parse_path_timestamp
from vadflow.video.metadata import VideoMetadata
from vadflow.video.source_files import split_stream_suffix

# A word with an optional counter. Letters in a hash, a random id or a timestamp do not match.
NAME_WORD_PATTERN = re.compile(r"(?<![^\W_])([^\W\d_]{3,})\d{0,4}(?![^\W_])")


@dataclass(frozen=True)
class VideoSource:
    """The origin of a series of files. Its paths are without dates, hours and event numbers.

    Attributes:
        directory: The absolute directory of the files.
        base_directory: The directory that was scanned or watched.
        camera_directories: The names between those two that may be a camera's.
        channel: The camera name in the recorder's layout or file name, or "".
        stream_suffix: `#2` for the second stream of a file, and "" for its main stream.
        name_pattern: What the file names have in common, unless `has_own_channel`.
        is_timed: Whether the path has a time, as a recorder's do.
        has_own_channel: Whether `channel` by itself identifies a camera in `directory`.
        is_conclusive: Whether the files are one camera's whatever they show, unless they overlap.
    """

    directory: str
    base_directory: str
    camera_directories: tuple[str, ...]
    channel: str
    stream_suffix: str
    name_pattern: str
    is_timed: bool
    has_own_channel: bool
    is_conclusive: bool

    @cached_property
    def key(self) -> tuple[str, ...]:
        """Equal for the files of one series, from whichever directory they were scanned."""
        return self.directory, self.channel.casefold(), self.stream_suffix, self.name_pattern

    @property
    def is_loose(self) -> bool:
        """Whether the files are clips whose paths have neither a time nor their own channel."""
        return not (self.is_timed or self.has_own_channel)

    def is_same_label(self, other: VideoSource) -> bool:
        """Return whether both name the same camera, as `today/gate` and `last-week/gate` do."""
        if self.key[1:] != other.key[1:]:
            return False
        if self.camera_directories or other.camera_directories:
            return self._nearest_name == other._nearest_name
        return self.has_own_channel or self.directory == other.directory

    def has_other_channel(self, other: VideoSource) -> bool:
        if self.directory == other.directory and self.stream_suffix != other.stream_suffix:
            return True
        return bool(self.channel and other.channel) and self.key[1] != other.key[1]

    def has_other_camera_directory(self, other: VideoSource) -> bool:
        """Return whether both are in directories that are named after different cameras."""
        names, other_names = self.camera_directories, other.camera_directories
        if not names or self.directory == other.directory:
            return False
        if self.base_directory == other.base_directory:
            return bool(other_names) and names != other_names
        if Path(other.base_directory).is_relative_to(self.base_directory):
            relative_path = Path(other.directory).relative_to(self.base_directory)
            other_names = select_camera_directories(relative_path.parts)
            return bool(other_names) and names != other_names
        # People who collect loose clips name their directories differently each time.
        if not (other_names and self.is_timed and other.is_timed):
            return False
        return any(
            name.casefold() != other_name.casefold()
            for name, other_name in zip(reversed(names), reversed(other_names), strict=False)
        )

    @property
    def _nearest_name(self) -> str:
        """The innermost camera directory, which is the base if that was scanned by itself."""
        return (self.camera_directories or Path(self.base_directory).parts)[-1].casefold()


@dataclass(frozen=True)
class RecordedVideo:
    """A video whose camera is being identified, or was identified before.

    `name` is `path` relative to the scanned directory. Both include any stream suffix.
    """

    name: str
    path: Path
    metadata: VideoMetadata

    @cached_property
    def source(self) -> VideoSource:
        file_path, stream_number = split_stream_suffix(self.path)
        channel = _escape_name(infer_camera_name(file_path))
        is_timed = parse_path_timestamp(file_path) is not None
        stem = _escape_name(strip_video_suffix(file_path.name))
        # A dataset's `fall-01-cam0` only says which of a room's cameras took the clip.
        is_dataset_channel = not is_timed and stem.casefold().find(channel.casefold()) > 0
        has_own_channel = bool(channel) and not is_dataset_channel

        directories = remove_times([_escape_name(name) for name in self.path.parent.parts])
        if channel and directories[-1].isdecimal() and stem.startswith(f"{directories[-1]}-"):
            directories[-1] = ""  # An event's number, as in ZoneMinder's `1/71/71-video.mp4`.
        base_depth = max(len(directories) - self.name.count("/"), 1)
        is_loose = not (is_timed or has_own_channel)
        camera_directories = self._select_camera_directories(directories, base_depth, is_loose)
        name_pattern = "" if channel else _extract_name_pattern(stem)
        # A recorder that names no camera but sorts its files into date directories has only one.
        has_date_directory = "" in directories[base_depth:]
        is_conclusive = has_own_channel or bool(camera_directories) or has_date_directory
        if is_loose:
            # Loose clips must also look like one camera's series, in a directory with a real name.
            name_pattern += f" {self.metadata.width}x{self.metadata.height}"
            is_labeled_clip = not channel and has_class_word(stem)
            is_conclusive = not is_labeled_clip and any(map(_is_word, camera_directories[-1:]))
        return VideoSource(
            directory=str(Path(*directories)),
            base_directory=str(Path(*directories[:base_depth])),
            camera_directories=camera_directories,
            channel=channel,
            stream_suffix=f"#{stream_number}" if stream_number else "",
            name_pattern=name_pattern,
            is_timed=is_timed,
            has_own_channel=has_own_channel,
            is_conclusive=is_conclusive,
        )

    def is_copy_of(self, other: RecordedVideo) -> bool:
        return (
            self.metadata.content_hash == other.metadata.content_hash
            and self.source.stream_suffix == other.source.stream_suffix
        )

    def is_version_of(self, earlier: RecordedVideo) -> bool:
        """Return whether this is the file `earlier`, unchanged or grown, and not its successor."""
        if self.path != earlier.path:
            return False
        is_longer = self.metadata.duration > earlier.metadata.duration
        return self.source.is_timed or is_longer or self.is_copy_of(earlier)

    def _select_camera_directories(
        self, directories: list[str], base_depth: int, is_loose: bool
    ) -> tuple[str, ...]:
        """For loose clips, a sibling of `normal` is a class directory, whatever its name."""
        parts = self.path.parts
        return select_camera_directories(
            [
                name
                for depth, name in enumerate(directories[base_depth:], base_depth)
                if not (is_loose and Path(*parts[:depth], NORMAL_LABEL).is_dir())
            ]
        )


def _extract_name_pattern(stem: str) -> str:
    words = NAME_WORD_PATTERN.findall(stem.casefold())
    return " ".join(word for word in words if not is_generic_name(word))


def _is_word(name: str) -> bool:
    return len(name) > 1 and not name.isdecimal()


def _escape_name(name: str) -> str:
    """Escape the bytes that are not UTF-8, as in a video's name."""
    return os.fsencode(name).decode(errors="backslashreplace")
