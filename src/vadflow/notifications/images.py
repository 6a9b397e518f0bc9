"""The image of a message: a snapshot with its bounding box, or a grid of several."""

import io
import math
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

from vadflow.core.events import Event
from vadflow.events.media import EventMedia
from vadflow.store.event_store import EventStore

MAX_SNAPSHOT_SIZE = 960, 720
TILE_SIZE = 480, 300
GRID_COLUMN_COUNT = 2
JPEG_QUALITY = 80
BOX_COLOR = 255, 48, 48
BOX_LINE_FRACTION = 1 / 200  # Of the image's width.
FONT_SIZE = 28


def render_event_image(store: EventStore, events: Sequence[Event]) -> bytes | None:
    """Return one JPEG file, because some services send each attachment as a separate message.

    Several snapshots are numbered by their position in `events`. Return None if none is saved.
    """
    images = enumerate((_load_snapshot(store, event) for event in events), start=1)
    snapshots = {position: image for position, image in images if image is not None}
    if not snapshots:
        return None
    return _encode_jpeg(snapshots[1] if len(events) == 1 else _arrange_grid(snapshots))


def render_test_image() -> bytes:
    image = Image.linear_gradient("L").resize(TILE_SIZE).convert("RGB")
    width, height = image.size
    draw = ImageDraw.Draw(image)
    draw.rectangle((width / 5, height / 4, width * 4 / 5, height * 3 / 4), "black", BOX_COLOR, 3)
    font = ImageFont.load_default(FONT_SIZE)
    draw.text((width / 2, height / 2), "vadflow test", "white", font, anchor="mm")
    return _encode_jpeg(image)


def _load_snapshot(store: EventStore, event: Event) -> Image.Image | None:
    media = EventMedia.from_event_id(store.output_directory, event.id, (event.start, event.end))
    try:
        with Image.open(media.snapshot_path) as file:
            image = file.convert("RGB")
    except OSError:
        return None
    image.thumbnail(MAX_SNAPSHOT_SIZE)
    record = store.videos.get_record(event.video)
    if event.box and record and record.metadata.width and record.metadata.height:
        scales = [image.width / record.metadata.width, image.height / record.metadata.height] * 2
        box = [side * scale for side, scale in zip(event.box, scales, strict=True)]
        line_width = math.ceil(image.width * BOX_LINE_FRACTION)
        ImageDraw.Draw(image).rectangle(box, outline=BOX_COLOR, width=line_width)
    return image


def _arrange_grid(snapshots: dict[int, Image.Image]) -> Image.Image:
    tile_width, tile_height = TILE_SIZE
    column_count = min(len(snapshots), GRID_COLUMN_COUNT)
    row_count = math.ceil(len(snapshots) / column_count)
    grid = Image.new("RGB", (column_count * tile_width, row_count * tile_height))
    draw, font = ImageDraw.Draw(grid), ImageFont.load_default(FONT_SIZE)
    for index, (position, snapshot) in enumerate(snapshots.items()):
        row, column = divmod(index, column_count)
        left, top = column * tile_width, row * tile_height
        grid.paste(ImageOps.pad(snapshot, TILE_SIZE), (left, top))
        draw.text(
            (left + 8, top + 4), str(position), "white", font, stroke_width=3, stroke_fill="black"
        )
    return grid


def _encode_jpeg(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=JPEG_QUALITY)
    return buffer.getvalue()
