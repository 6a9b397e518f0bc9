"""The table of recorders' layouts, and the start time and camera that a path states.

The comment above each entry names what it was checked against. "Third-party" means that the
recorder is closed source, and that the evidence is other programs that read its files.
"""

from datetime import datetime
from functools import lru_cache
from pathlib import Path

from vadflow.video.filename_cameras import parse_filename_camera
from vadflow.video.filename_timestamps import parse_filename_timestamp
from vadflow.video.layout_patterns import Layout, LayoutMatch

MATCH_CACHE_SIZE = 4096
DASHCAM_DIRECTIONS = {"F": "front", "R": "rear", "B": "rear", "I": "interior", "T": "telephoto"}
ZONEMINDER_VIDEO_REGEX = r"(?:\d+-video|incomplete)(?:\.\w+)?"

# vadflow.streams.segments.
SEGMENT_LAYOUT = Layout("vadflow", r"segments/%N/\d{4}-\d\d-\d\d/\d\d/%Y-%m-%dT%X")

# The first entry that matches a path applies.
LAYOUTS = (
    SEGMENT_LAYOUT,
    # Frigate's docs/configuration/record.md and frigate/record/maintainer.py.
    Layout(
        "Frigate",
        r"%Y-%m-%d/%H/%N(?P<substream>@sub)?/%M\.%S",
        is_utc=True,
        main_globs=("../../../%Y-%m-%d/%H/{camera}/*",),
        segment_seconds=10,
    ),
    # frigate/output/preview.py.
    Layout(
        "Frigate previews",
        r"clips/(?P<preview>previews)/%N/%s(?:\.\d+)?-[\d.]+",
        recordings_directory="../../../recordings",
    ),
    # The recording maintainer of the releases that had a directory per month and used local time.
    Layout("Frigate, early releases", r"%F/%H/%N/%M\.%S"),
    # ZoneMinder::Event::RelativePath. An event saved as images is a directory.
    Layout(
        "ZoneMinder, deep storage",
        r"(?:(?P<camera>\d+)/)?%y/%m/%d/%H/%M/%S(?:/[^/]+|$)",
        camera_format="monitor {}",
    ),
    # The number in these names is the event's ID, however much it resembles a time.
    Layout(
        "ZoneMinder, medium storage",
        rf"(?P<camera>\d+)/\d{{4}}-\d\d-\d\d/\d+(?:/{ZONEMINDER_VIDEO_REGEX}|$)",
        camera_format="monitor {}",
    ),
    Layout(
        "ZoneMinder, shallow storage",
        rf"(?:(?P<camera>\d+)/\d+/)?{ZONEMINDER_VIDEO_REGEX}",
        camera_format="monitor {}",
    ),
    # viseron/domains/camera/fragmenter.py.
    Layout("Viseron", r"%N/%s\.m4s"),
    # ex_nvr's docs/domain/recording.md.
    Layout(
        "ex_nvr",
        r"%N/(?:hi|(?P<substream>lo))_quality/\d{4}/\d\d/\d\d/%s\d{6}",
        main_globs=("../../../../hi_quality/%Y/%m/%d/*",),
        segment_seconds=60,
        sidecar_suffixes=(".bif",),
    ),
    # Moonfire's server/src/web/view.rs, which names downloads. Its own storage is not video files.
    Layout(
        "Moonfire NVR",
        r"%Y%m%d%H%M%S-%N-(?:main|(?P<substream>sub))",
        main_globs=("%Y%m%d*-main.*",),
    ),
    # The default `recordPath` in MediaMTX's docs/2-usage/07-record.md.
    Layout("MediaMTX", r"%D/%Y-%m-%d_%H-%M-%S-\d{6}"),
    # The default `movie_filename` in motionEye's source. The directory's name is unverified.
    Layout("motionEye", r"(?P<camera>Camera\d+)/%Y-%m-%d/%H-%M-%S", sidecar_suffixes=(".thumb",)),
    # The segment muxer's arguments in Shinobi's source. The directories are group and monitor.
    Layout("Shinobi", r"videos/\w+/%D/%Y-%m-%dT%H-%M-%S"),
    # The defaults of the recorder page in thingino's web interface.
    Layout("thingino", r"%D/records/\d{8}/\d\d/%Y%m%dT%H%M%S"),
    # Unverified.
    Layout(
        "Agent DVR",
        r"video/[^/]+/(?P<camera>\d+)_%Y-%m-%d_%H-%M-%S_\d{3}",
        camera_format="device {}",
    ),
    # Blue Iris's help, under "Recording and Clips". The Z that marks UTC is unverified.
    Layout("Blue Iris", r"(?P<camera>[^/.]+)\.%Y%m%d_%X[^/]*"),
    # Third-party. The digits after RecM or RecS are not a channel.
    Layout(
        "Reolink, SD card",
        r"(?:Mp4Record_[-\d]+_)?Rec(?:M|(?P<substream>S))\w\w_(?:DST)?%Y%m%d_%H%M%S_%E_\w+",
        main_globs=("*RecM*%Y%m%d_*", "../%Y-%m-%d/RecM*"),
    ),
    # Third-party.
    Layout("Reolink, FTP", r"\d{4}/\d\d/\d\d/%N_(?:00|(?P<channel>\d\d))_%Y%m%d%H%M%S"),
    # Third-party. A name that ends in an underscore is still being uploaded.
    Layout(
        "Dahua and Amcrest, FTP",
        r"(?:%D/)?%Y-%m-%d/(?:001|(?P<channel>\d{3}))/dav/\d\d/%H\.%M\.%S-%E\[[^/]*",
        sidecar_suffixes=(".idx", ".dav_", ".mp4_"),
    ),
    # Third-party for `main` and `extra`. `sub` is unverified.
    Layout(
        "Dahua and similar, export",
        r"(?P<camera>(?:[^/]+_)?(?i:ch)\d+)_(?:main|(?P<substream>sub|extra)\d?)"
        r"_%Y%m%d%H%M%S(?:_\d{8}%E)?",
        main_globs=("*_main_%Y%m%d*",),
    ),
    # Third-party for names with an IP address. Names such as ch01 are unverified.
    Layout(
        "Hikvision",
        r"(?P<camera>ch\d+|\d+(?:\.\d+){3}_\d\d)_%Y%m%d%H%M%S(?:\d{3})?(?:_[A-Z_]+)?",
    ),
    # Third-party. The date is month-first. A zone such as EST is ambiguous, so it is ignored.
    Layout("UniFi Protect", r"%N(?: -)? (?P<month>\d\d?)-(?P<day>\d\d?)-%Y, %X(?: [^/]*)?"),
    # Third-party.
    Layout(
        "Synology Surveillance Station",
        r"%N-%Y%m%d-%H%M%S-\d{10}(?:\d{3})?(?:-\d+)?",
        sidecar_directories=("@SSRECMETA", "@eaDir"),
    ),
    # Third-party.
    Layout("Wyze", r"%F/%H/%M"),
    # Third-party.
    Layout(
        "Tesla",
        r"%Y-%m-%d_%H-%M-%S-(?P<camera>front|back|(?:left|right)_(?:repeater|pillar))",
    ),
    # Third-party.
    Layout(
        "BlackVue",
        r"%Y%m%d_%H%M%S_[A-Z](?P<camera>[FRI])",
        camera_aliases=DASHCAM_DIRECTIONS,
        sidecar_suffixes=(".gps", ".3gf", ".thm"),
    ),
    # Third-party.
    Layout(
        "Viofo",
        r"%Y_%m%d_%H%M%S_\d+[PE]?(?P<camera>[FRIT])",
        camera_aliases=DASHCAM_DIRECTIONS,
    ),
    # Unverified.
    Layout(
        "70mai",
        r"(?:NO|EV|PA|LA)%Y%m%d-%H%M%S-\d+(?P<camera>[FRBI])?",
        camera_aliases=DASHCAM_DIRECTIONS,
    ),
    # Unverified.
    Layout(
        "Thinkware",
        r"[A-Z]{3}_%Y_%m_%d_%H_%M_%S_(?P<camera>[FR])",
        camera_aliases=DASHCAM_DIRECTIONS,
    ),
)

SIDECAR_SUFFIXES = frozenset(suffix for layout in LAYOUTS for suffix in layout.sidecar_suffixes)
SIDECAR_DIRECTORIES = frozenset(name for layout in LAYOUTS for name in layout.sidecar_directories)


def parse_path_timestamp(path: Path) -> datetime | None:
    """Return the start time that `path` states, by its recorder's layout or in a common format.

    The result is timezone-aware only if the name or the layout determines the zone.
    """
    match = _match_layout(path.as_posix())
    if match and (match.start or not match.layout.has_time):
        return match.start
    return parse_filename_timestamp(path)


def infer_camera_name(path: Path) -> str:
    """Return the camera name that the layout or file name states, or "" if there is none."""
    match = _match_layout(path.as_posix())
    return match.camera if match else parse_filename_camera(path)


def is_live_segment(path: Path) -> bool:
    """Return whether a watch recorded `path` from a live camera."""
    match = _match_layout(path.as_posix())
    return match is not None and match.layout is SEGMENT_LAYOUT


def get_source_key(path: Path) -> str:
    """Return a string that one camera's files share, judging by the path alone.

    It is the camera's name if the path states one, and otherwise the directory without the parts
    that have no letters, such as dates.
    """
    named_parts = (part for part in path.parent.parts if any(map(str.isalpha, part)))
    return ascii(infer_camera_name(path) or "/".join(named_parts))


@lru_cache(MATCH_CACHE_SIZE)
def _match_layout(path: str) -> LayoutMatch | None:
    return next(filter(None, (layout.match_path(path) for layout in LAYOUTS)), None)
