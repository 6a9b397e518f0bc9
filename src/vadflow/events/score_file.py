"""Reading and writing score files, from vadflow or from other tools.

A score file is a Parquet or CSV table with one row per snippet, and at least the columns `video`,
`start_frame`, `end_frame` and `score`.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from vadflow.core.errors import VadflowError, format_truncated_list, logger
from vadflow.core.tracks import BOX_SIDES, Array, Timeline, Track
from vadflow.storage import number_parser
from vadflow.storage.csv import normalize_column_name, read_raw_table
from vadflow.storage.files import check_format_version
from vadflow.storage.parquet import write_parquet

FORMAT_VERSION = 1
METADATA_KEY = "vadflow"
CLASS_PREFIX = "score_"
FRAME_COLUMNS = ["start_frame", "end_frame"]
TIME_COLUMNS = ["start", "end"]
REQUIRED_COLUMNS = ["video", *FRAME_COLUMNS, "score"]
RESERVED_COLUMNS = [*REQUIRED_COLUMNS, *TIME_COLUMNS, *BOX_SIDES, "partial"]
# Details also become columns of events.csv, which reserves these additional names.
RESERVED_EVENT_COLUMNS = ["label", "id", "camera", "time", "peak", "frame", "rows", "box"]
# A pause of up to this length between two rows is a rounding error, not a gap.
MAX_ROUNDING_PAUSE_SECONDS = 1
DECIMAL_SEPARATOR_SAMPLE_ROWS = 1000


def write_scores(path: Path, tracks: Mapping[str, Track]) -> None:
    """Write the tracks, keyed by video name, to a Parquet score file."""
    write_score_table(path, build_score_table(tracks), {})


def build_score_table(tracks: Mapping[str, Track]) -> pl.DataFrame:
    """Return the rows of a score file."""
    if len({frozenset(track.classes) for track in tracks.values()}) > 1:
        raise VadflowError("The method must score the same classes in every video.")
    video_tables = [pl.DataFrame(_build_columns(video, track)) for video, track in tracks.items()]
    table = pl.concat(video_tables, how="diagonal_relaxed")
    # Dividing a very short video into equal snippets can leave some without a frame.
    table = table.filter(pl.col("end_frame") > pl.col("start_frame"))
    nullable_columns = [name for name in TIME_COLUMNS + BOX_SIDES if name in table]
    table = table.with_columns(pl.col(nullable_columns).fill_nan(None))
    if table["start"].is_null().all():
        table = table.drop(TIME_COLUMNS)
    return table


def write_score_table(path: Path, table: pl.DataFrame, extra_metadata: Mapping[str, str]) -> None:
    version = json.dumps({"format_version": FORMAT_VERSION})
    write_parquet(path, table, {METADATA_KEY: version, **extra_metadata})


def is_vadflow_score_file(path: Path) -> bool:
    """Return whether `path` is a Parquet file with vadflow's metadata."""
    try:
        with path.open("rb") as file:
            return METADATA_KEY in pl.read_parquet_metadata(file)
    except OSError, pl.exceptions.PolarsError:
        return False


def read_scores(path: Path) -> dict[str, Track]:
    """Return the track of each video in a score file.

    The rows of a video must cover it from frame 0, with no gap or overlap.
    """
    table, delimiter = _read_score_table_and_delimiter(path)
    numeric_names = _select_numeric_columns(path, table)
    videos = table["video"].cast(pl.String).str.strip_chars()
    if table.is_empty() or videos.is_null().any():
        raise VadflowError(f"{path} has no scores, or a row with an empty video column.")
    columns = _parse_numeric_columns(path, table.select(numeric_names), videos, delimiter)
    detail_columns = [table[name] for name in table.columns if _is_detail_column(name)]
    partial_column = table.get_column("partial", default=None)

    tracks = {}
    videos_with_invalid_times = []
    for video, row_indices in _group_rows_by_video(videos, columns["start_frame"]).items():
        video_columns = {name: values[row_indices] for name, values in columns.items()}
        timeline = _build_timeline(path, video, video_columns)
        if timeline.times is None and _has_any_time(video_columns):
            videos_with_invalid_times.append(video)
        details = [column.gather(row_indices) for column in detail_columns]
        is_partial = (
            partial_column is not None
            and str(partial_column[int(row_indices[0])]).lower() == "true"
        )
        tracks[video] = _build_track(timeline, video_columns, details, is_partial)
    if videos_with_invalid_times:
        logger.warning(
            "Warning: %s: the start and end times of %s are ignored, because some are missing or "
            "do not increase.",
            path,
            format_truncated_list(videos_with_invalid_times),
        )
    return tracks


def _build_columns(video: str, track: Track) -> dict[str, object]:
    """Return the score file columns of one video. Unknown times are NaN."""
    timeline = track.timeline
    nan_if_untimed = np.full(len(timeline), np.nan if timeline.times is None else 0)
    columns: dict[str, object] = {
        "video": video,
        "start_frame": timeline.edges[:-1],
        "end_frame": timeline.edges[1:],
        "start": timeline.seconds[:-1] + nan_if_untimed,
        "end": timeline.end_times + nan_if_untimed,
        "score": track.score,
    }
    for label, scores in track.classes.items():
        columns[CLASS_PREFIX + label] = scores
    if track.boxes is not None:
        columns.update(zip(BOX_SIDES, track.boxes.T.astype(float), strict=True))
    for name in track.details:
        columns[name] = _build_detail_column(name, track)
    columns["partial"] = np.full(len(track.score), track.partial)
    return columns


def _build_detail_column(name: str, track: Track) -> Array | pl.Series:
    if not _is_detail_column(name) or name in RESERVED_EVENT_COLUMNS:
        reserved_names = ", ".join(RESERVED_COLUMNS + RESERVED_EVENT_COLUMNS)
        raise VadflowError(
            f"The method has a detail named {name!r}. Rename it: {reserved_names} and "
            f"{CLASS_PREFIX}<class> are reserved column names."
        )
    values = np.asarray(track.details[name])
    expected_shape = (len(track.score),)
    if values.shape != expected_shape:
        raise VadflowError(
            f"The method's detail {name!r} must have one value for each score: "
            f"expected shape {expected_shape}, got {values.shape}."
        )
    return pl.Series(values.tolist(), strict=False) if values.dtype == object else values


def _is_detail_column(name: str) -> bool:
    return name not in RESERVED_COLUMNS and not name.startswith(CLASS_PREFIX)


def _read_score_table_and_delimiter(path: Path) -> tuple[pl.DataFrame, str]:
    """Return the table at `path` and its field delimiter, which is a comma for Parquet."""
    delimiter = ","
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            table = _read_parquet_table(path)
        else:
            table, delimiter = _read_csv_table(path)
    except pl.exceptions.PolarsError as error:
        raise VadflowError(f"{path} cannot be read: {str(error).splitlines()[0]}") from None
    missing_columns = [name for name in REQUIRED_COLUMNS if name not in table.columns]
    if missing_columns:
        raise VadflowError(f"{path} needs the columns {', '.join(missing_columns)}.")
    return table, delimiter


def _read_parquet_table(path: Path) -> pl.DataFrame:
    with path.open("rb") as file:
        metadata = pl.read_parquet_metadata(file).get(METADATA_KEY)
        if metadata:
            check_format_version(path, json.loads(metadata)["format_version"], FORMAT_VERSION)
        file.seek(0)
        table = pl.read_parquet(file)
    # The class columns that vadflow wrote contain labels, whose spelling must be preserved.
    return table if metadata else table.rename(normalize_column_name)


def _read_csv_table(path: Path) -> tuple[pl.DataFrame, str]:
    """Return a table of strings without blank rows or repeated headers, and its delimiter."""
    raw_table = read_raw_table(path, REQUIRED_COLUMNS)
    table = pl.read_csv(raw_table.text.encode(), separator=raw_table.separator, infer_schema=False)
    table.columns = [name or f"unnamed_{index}" for index, name in enumerate(raw_table.columns)]
    table = table.select(pl.all().str.strip_chars().str.strip_chars('"').replace("", None))
    is_repeated_header = pl.col("score").str.to_lowercase().eq_missing("score")
    is_blank = pl.all_horizontal(pl.all().is_null())
    return table.filter(~is_blank & ~is_repeated_header), raw_table.separator


def _select_numeric_columns(path: Path, table: pl.DataFrame) -> list[str]:
    """Return the names of the frame and score columns, and of complete time and box columns."""
    names = [
        name
        for name in table.columns
        if name in FRAME_COLUMNS or name == "score" or name.startswith(CLASS_PREFIX)
    ]
    time_names = [name for name in TIME_COLUMNS if name in table]
    if time_names == TIME_COLUMNS:
        names += time_names
    elif time_names:
        logger.warning(
            "Warning: %s needs both start and end to define times. Its %s column is ignored.",
            path,
            time_names[0],
        )
    box_names = [name for name in BOX_SIDES if name in table]
    if 0 < len(box_names) < len(BOX_SIDES):
        raise VadflowError(
            f"{path} needs all of the columns {', '.join(BOX_SIDES)} to define boxes."
        )
    return names + box_names


def _parse_numeric_columns(
    path: Path, table: pl.DataFrame, videos: pl.Series, delimiter: str
) -> dict[str, Array]:
    """Return every column of `table` as floats, inferring one decimal separator for all."""
    sample = table.head(DECIMAL_SEPARATOR_SAMPLE_ROWS).select(pl.col(pl.String))
    sample_cells = (cell for column in sample for cell in column.drop_nulls())
    decimal_separator = number_parser.infer_decimal_separator(sample_cells, delimiter)
    return {
        column.name: _parse_numeric_column(path, column, videos, decimal_separator)
        for column in table
    }


def _parse_numeric_column(
    path: Path, column: pl.Series, videos: pl.Series, decimal_separator: str
) -> Array:
    """Return `column` as floats. Only times and box coordinates may be missing, and become NaN.

    A file can have millions of rows, so unambiguous numbers are cast in one vectorized step. Every
    other distinct cell value is parsed once.
    """
    if not column.dtype.is_numeric():
        column = column.cast(pl.String)
    cast_values, is_cast_valid = _cast_to_floats(column, decimal_separator)
    needs_parsing = ~is_cast_valid.fill_null(False)
    if column.name in TIME_COLUMNS or column.name in BOX_SIDES:
        needs_parsing &= column.is_not_null() & ~cast_values.is_nan().fill_null(False)

    parse_cell = _get_cell_parser(column.name)
    unparsed_cells = column.filter(needs_parsing)
    value_by_cell = {}
    for cell in unparsed_cells.unique(maintain_order=True):
        cell_separator = decimal_separator if isinstance(cell, str) else "."
        try:
            value_by_cell[cell] = float(parse_cell(str(cell), cell_separator))
        except ValueError as error:
            row_index = column.index_of(cell) or 0
            cell_text = "empty" if cell is None else repr(cell)
            # The parser's message is a suffix that starts with its punctuation.
            raise VadflowError(
                f"{path}: {column.name} is {cell_text} in row {row_index + 1} of the data "
                f"({videos[row_index]}){error}"
            ) from None
    values = cast_values.to_numpy(writable=True)
    if value_by_cell:
        parsed_values = unparsed_cells.replace_strict(value_by_cell, return_dtype=pl.Float64)
        values[needs_parsing.to_numpy()] = parsed_values
    return values


def _cast_to_floats(column: pl.Series, decimal_separator: str) -> tuple[pl.Series, pl.Series]:
    """Return a numeric or string column as floats, and a nullable mask of the reliable values."""
    is_frame_column = column.name in FRAME_COLUMNS
    if column.dtype.is_numeric():
        values = column.cast(pl.Float64)
        if is_frame_column:
            return values, values.is_finite() & (values == values.round())
        return values, values.is_finite()
    if is_frame_column:
        values = column.cast(pl.Int64, strict=False).cast(pl.Float64)
    else:
        values = column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    has_separator = column.str.contains(decimal_separator, literal=True)
    is_ambiguous = column.str.contains(number_parser.AMBIGUOUS_NUMBER_PATTERN)
    return values, values.is_finite() & (has_separator | ~is_ambiguous)


def _get_cell_parser(column_name: str) -> Callable[[str, str], float]:
    if column_name in FRAME_COLUMNS:
        return number_parser.parse_integer
    if column_name in TIME_COLUMNS:
        return number_parser.parse_seconds
    return number_parser.parse_float


def _group_rows_by_video(videos: pl.Series, start_frames: Array) -> dict[str, Array]:
    """Return each video's row indices, sorted by start frame."""
    table = pl.DataFrame({"video": videos, "start_frame": start_frames}).with_row_index()
    groups = table.group_by("video", maintain_order=True).agg(
        pl.col("index").sort_by("start_frame")
    )
    return {video: np.array(row_indices) for video, row_indices in groups.iter_rows()}


def _build_timeline(path: Path, video: str, columns: Mapping[str, Array]) -> Timeline:
    """Return one video's timeline. It has times only if they are complete and increasing."""
    edges = _build_frame_edges(path, video, columns["start_frame"], columns["end_frame"])
    if "start" not in columns:
        return Timeline(edges)
    times = _get_edge_times(columns)
    if not (np.diff(times) > 0).all():
        return Timeline(edges)
    pauses = times[1:] - columns["end"]
    is_gap = pauses > MAX_ROUNDING_PAUSE_SECONDS
    gaps = np.where(is_gap, pauses, 0) if is_gap.any() else None
    return Timeline(edges, times, gaps)


def _get_edge_times(columns: Mapping[str, Array]) -> Array:
    return np.append(columns["start"], columns["end"][-1])


def _has_any_time(columns: Mapping[str, Array]) -> bool:
    return "start" in columns and not np.isnan(_get_edge_times(columns)).all()


def _build_frame_edges(path: Path, video: str, start_frames: Array, end_frames: Array) -> Array:
    """Return the snippet edges, or raise if the sorted rows do not tile the video from frame 0."""
    edges = np.append(0, end_frames).astype(np.int64)
    invalid_rows = np.flatnonzero((start_frames != edges[:-1]) | (end_frames <= start_frames))
    if not len(invalid_rows):
        return edges
    row_index = invalid_rows[0]
    start_frame = int(start_frames[row_index])
    expected_start_frame = edges[row_index]
    if int(end_frames[row_index]) <= start_frame:
        problem = "an empty row"
    elif start_frame > expected_start_frame:
        problem = "a gap"
    else:
        problem = "an overlap"
    raise VadflowError(
        f"{path}: {video} has {problem} at frame {min(start_frame, expected_start_frame)}. Rows "
        "must cover a video from frame 0, each starting at the previous row's end_frame."
    )


def _build_track(
    timeline: Timeline, columns: Mapping[str, Array], details: list[pl.Series], is_partial: bool
) -> Track:
    """Return one video's track. Detail columns that are entirely null are omitted."""
    classes = {
        name.removeprefix(CLASS_PREFIX): scores
        for name, scores in columns.items()
        if name.startswith(CLASS_PREFIX)
    }
    boxes = None
    if BOX_SIDES[0] in columns:
        boxes = np.stack([columns[name] for name in BOX_SIDES], 1)
    return Track(
        timeline,
        columns["score"],
        classes=classes,
        details={detail.name: _fill_empty_text(detail) for detail in details if detail.count()},
        partial=is_partial,
        boxes=boxes,
    )


def _fill_empty_text(detail: pl.Series) -> Array:
    """Return the values of `detail`. In a CSV file, empty text is read as null."""
    return (detail.fill_null("") if detail.dtype == pl.String else detail).to_numpy()
