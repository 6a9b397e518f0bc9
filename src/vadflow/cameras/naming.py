"""Naming new cameras as their owner would."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count
from pathlib import Path

from vadflow.cameras.directories import select_camera_directories
from vadflow.cameras.sources import VideoSource


def choose_camera_names(
    sources: Sequence[VideoSource | None], reserved_names: Collection[str]
) -> list[str]:
    """Return a distinct name for the camera of each source, or `camera N` for None.

    Each gets its shortest name that is neither in `reserved_names` nor another one's.
    """
    # A camera's scene is its case-folded name, so `Gate` also reserves `gate`.
    taken_names = {name.casefold() for name in reserved_names}
    options = [list_possible_names(source) if source else [] for source in sources]
    use_counts = Counter(name.casefold() for names in options for name in names)
    chosen_names = [""] * len(options)
    # Numbers come last, so that they cannot take the name of a directory called `camera 1`.
    for index, names in sorted(enumerate(options), key=lambda item: not item[1]):
        unique_names = [name for name in names if use_counts[name.casefold()] == 1]
        candidates = chain(unique_names, names[:1], _generate_numbered_names(names))
        chosen_names[index] = next(
            name for name in candidates if name.casefold() not in taken_names
        )
        taken_names.add(chosen_names[index].casefold())
    return chosen_names


def list_possible_names(source: VideoSource) -> list[str]:
    """Return the names that `source` gives its camera, shortest first. There may be none."""
    channel = source.channel
    directories = [
        name for name in source.camera_directories if name.casefold() != channel.casefold()
    ]
    prefixes = ["/".join(directories[start:]) for start in reversed(range(len(directories)))]
    if source.has_own_channel:
        # A generic directory, as in `old/ch01`, may be all that tells two cameras apart.
        parent_name = Path(source.directory).name
        if not prefixes and source.directory != source.base_directory and parent_name != channel:
            prefixes = [parent_name]
        names = [channel, *(f"{prefix}/{channel}" for prefix in prefixes)]
    elif source.is_conclusive and not prefixes:
        names = list(select_camera_directories([Path(source.base_directory).name]))
    else:
        names = prefixes + [f"{prefix}/{channel}" for prefix in prefixes if channel]
    return [name + source.stream_suffix for name in names]


def _generate_numbered_names(names: Sequence[str]) -> Iterator[str]:
    prefix, first_number = (names[0], 2) if names else ("camera", 1)
    return (f"{prefix} {number}" for number in count(first_number))
