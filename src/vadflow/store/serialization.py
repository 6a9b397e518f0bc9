"""The stored form of each record. Every key is a literal, so renaming a field changes no format.

Changing a key here needs a migration in `migrations.py`.
"""

import io
import json
from collections.abc import Mapping
from compression import zstd
from typing import Any

import numpy as np
import safetensors.numpy

from vadflow.cameras.masks import MaskPolygons, freeze_polygons
from vadflow.core.events import Event
from vadflow.core.tracks import Array, Timeline, Track
from vadflow.events.score_curve import ScoreCurve
from vadflow.methods.interface import Footage
from vadflow.store.records import NO_OBJECT_FEATURES, EventDescriptor, ScoreTracks, SourceFile
from vadflow.video.index import SamplingPhase
from vadflow.video.metadata import VideoMetadata

EMBEDDING_TENSOR_NAME = ""
OBJECT_TENSOR_NAME, PEAK_OBJECTS_TENSOR_NAME = "object", "peak objects"
OUTPUT_TENSOR_PREFIX = "output "
COMPRESSION_LEVEL = 1  # A still scene repeats its snippets, which the fastest level removes.


def serialize_source(source: SourceFile) -> str:
    return json.dumps(
        {
            "path": source.path,
            "relative_path": source.relative_path,
            "stat_signature": source.stat_signature,
            "content_hashes": source.content_hashes,
            "cache_key": source.cache_key,
            "fallback_fps": source.fallback_fps,
            "mask_polygons": source.mask_polygons,
            "sampling_phase": source.sampling_phase,
            "prefix_snippet_count": source.prefix_snippet_count,
            "prefix_hash": source.prefix_hash,
        }
    )


def deserialize_source(text: str) -> SourceFile:
    stored = json.loads(text)
    return SourceFile(
        path=stored["path"],
        relative_path=stored["relative_path"],
        stat_signature=stored["stat_signature"],
        content_hashes=stored["content_hashes"],
        cache_key=stored["cache_key"],
        fallback_fps=stored["fallback_fps"],
        mask_polygons=freeze_polygons(stored["mask_polygons"]),
        sampling_phase=SamplingPhase(*stored["sampling_phase"]),
        prefix_snippet_count=stored["prefix_snippet_count"],
        prefix_hash=stored["prefix_hash"],
    )


def serialize_video_metadata(metadata: VideoMetadata) -> str:
    return json.dumps(
        {
            "duration": metadata.duration,
            "gaps": metadata.gaps,
            "is_partial": metadata.is_partial,
            "camera": metadata.camera,
            "start_time": metadata.start_time,
            "path": metadata.path,
            "content_hash": metadata.content_hash,
            "width": metadata.width,
            "height": metadata.height,
            "is_browser_playable": metadata.is_browser_playable,
            "assumed_fps": metadata.assumed_fps,
        }
    )


def deserialize_video_metadata(text: str) -> VideoMetadata:
    stored = json.loads(text)
    return VideoMetadata(
        duration=stored["duration"],
        gaps=stored["gaps"],
        is_partial=stored["is_partial"],
        camera=stored["camera"],
        start_time=stored["start_time"],
        path=stored["path"],
        content_hash=stored["content_hash"],
        width=stored["width"],
        height=stored["height"],
        is_browser_playable=stored["is_browser_playable"],
        assumed_fps=stored["assumed_fps"],
    )


def serialize_curves(curves: Mapping[str, ScoreCurve]) -> str:
    return json.dumps(
        {
            query: [curve.min_score, curve.max_score, curve.quantized_scores]
            for query, curve in curves.items()
        }
    )


def deserialize_curves(text: str) -> dict[str, ScoreCurve]:
    return {
        query: ScoreCurve(min_score=min_score, max_score=max_score, quantized_scores=quantized)
        for query, (min_score, max_score, quantized) in json.loads(text).items()
    }


def serialize_event(event: Event) -> str:
    """Omit the video's name, which is stored with the video and changes when it is renamed."""
    return json.dumps(
        {
            "id": event.id,
            "label": event.label,
            "start": event.start,
            "end": event.end,
            "score": event.score,
            "peak": event.peak,
            "frame": event.frame,
            "rows": event.rows,
            "box": event.box,
            "why": event.why,
            "camera": event.camera,
            "partial": event.partial,
            "details": event.details,
            "time": event.time,
        }
    )


def deserialize_event(text: str, video_name: str) -> Event:
    stored = json.loads(text)
    return Event(
        video=video_name,
        id=stored["id"],
        label=stored["label"],
        start=stored["start"],
        end=stored["end"],
        score=stored["score"],
        peak=stored["peak"],
        frame=stored["frame"],
        rows=tuple(stored["rows"]),
        box=tuple(stored["box"]) if stored["box"] else None,
        why=stored["why"],
        camera=stored["camera"],
        partial=stored["partial"],
        details=stored["details"],
        time=stored["time"],
    )


def serialize_descriptor(descriptor: EventDescriptor) -> tuple[str, bytes]:
    """Return JSON for the scalar fields, and a float16 safetensors file for the arrays."""
    arrays = {EMBEDDING_TENSOR_NAME: descriptor.embedding, **descriptor.background_residuals}
    objects = {
        OBJECT_TENSOR_NAME: descriptor.object_features,
        PEAK_OBJECTS_TENSOR_NAME: descriptor.peak_object_features,
    }
    arrays |= {name: features for name, features in objects.items() if features.size}
    tensors = {name: np.ascontiguousarray(array, np.float16) for name, array in arrays.items()}
    header = json.dumps([descriptor.camera, descriptor.encoder_id, descriptor.normalized_box])
    return header, safetensors.numpy.save(tensors)


def deserialize_descriptor(header: str, data: bytes) -> EventDescriptor:
    camera, encoder_id, normalized_box = json.loads(header)
    tensors = safetensors.numpy.load(data)
    return EventDescriptor(
        camera=camera,
        encoder_id=encoder_id,
        embedding=tensors.pop(EMBEDDING_TENSOR_NAME),
        object_features=tensors.pop(OBJECT_TENSOR_NAME, NO_OBJECT_FEATURES),
        peak_object_features=tensors.pop(PEAK_OBJECTS_TENSOR_NAME, NO_OBJECT_FEATURES),
        background_residuals=tensors,
        normalized_box=tuple(normalized_box),
    )


def serialize_tracks(tracks: ScoreTracks) -> bytes:
    """Return an .npz file. Both tracks share the raw one's timeline, details and boxes."""
    raw, timeline = tracks.raw, tracks.raw.timeline
    header = {"classes": list(raw.classes), "details": list(raw.details), "partial": raw.partial}
    arrays = {
        "edges": timeline.edges,
        "times": timeline.times,
        "gaps": timeline.gaps,
        "boxes": raw.boxes,
        "scores": _stack_scores(raw),
        "taught": _stack_scores(tracks.adjusted),
    }
    for index, values in enumerate(map(np.asarray, raw.details.values())):
        arrays[f"detail{index}"] = values.astype(str) if values.dtype == object else values
    entries: dict[str, Any] = {name: array for name, array in arrays.items() if array is not None}
    buffer = io.BytesIO()
    np.savez_compressed(buffer, facts=json.dumps(header), **entries)
    return buffer.getvalue()


def deserialize_tracks(data: bytes) -> ScoreTracks:
    with np.load(io.BytesIO(data)) as stored:
        header = json.loads(str(stored["facts"]))
        timeline = Timeline(stored["edges"], stored.get("times"), stored.get("gaps"))
        details = {name: stored[f"detail{index}"] for index, name in enumerate(header["details"])}
        boxes = stored.get("boxes")

        def build_track(scores: Array) -> Track:
            classes = dict(zip(header["classes"], scores[1:], strict=True))
            return Track(timeline, scores[0], classes, details, header["partial"], boxes)

        return ScoreTracks(build_track(stored["scores"]), build_track(stored["taught"]))


def serialize_arrays(arrays: Mapping[str, Array]) -> bytes:
    """Return a safetensors file, compressed with Zstandard."""
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return zstd.compress(safetensors.numpy.save(tensors), COMPRESSION_LEVEL)


def deserialize_arrays(data: bytes) -> dict[str, Array]:
    return safetensors.numpy.load(zstd.decompress(data))


def serialize_footage(footage: Footage) -> bytes:
    """Keep the timeline and the features of `footage`, which must have no gaps."""
    timeline = footage.timeline
    arrays = {"edges": timeline.edges, "times": timeline.seconds, "rows": footage.rows}
    arrays["aspect_ratio"] = np.array([footage.aspect_ratio])
    outputs = {OUTPUT_TENSOR_PREFIX + name: array for name, array in footage.outputs.items()}
    return serialize_arrays(arrays | outputs)


def deserialize_footage(data: bytes) -> Footage:
    arrays = deserialize_arrays(data)
    timeline, rows = Timeline(arrays.pop("edges"), arrays.pop("times")), arrays.pop("rows")
    aspect_ratio = arrays.pop("aspect_ratio").item()
    outputs = {name.removeprefix(OUTPUT_TENSOR_PREFIX): array for name, array in arrays.items()}
    return Footage(timeline, rows, outputs=outputs, stored_aspect_ratio=aspect_ratio)


def serialize_mask_setting(camera: str, polygons: MaskPolygons) -> str:
    return json.dumps([camera, polygons])


def _stack_scores(track: Track) -> Array:
    return np.array([track.score, *track.classes.values()])
