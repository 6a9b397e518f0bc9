// Laying out videos and events on the timeline's axes.
//
// A segment, {video, videoStart, axisStart, axisEnd}, is a gap-free part of a video that starts at
// the video time `videoStart`. A marker is {event, axisStart, axisEnd}. Axis values are in seconds:
// wall times, or for undated videos, offsets in the concatenation of a camera's videos.

import { compareNatural } from "report/text.js";
import { SECONDS_PER_DAY } from "report/time-format.js";
import {
  fromWallTime,
  getContiguousSpans,
  TIME_TOLERANCE_SECONDS,
  toWallTime,
} from "report/video-time.js";

const compareAxisStart = (a, b) => a.axisStart - b.axisStart;

/**
 * Return a {day, segments, markers} group per day, newest first. `day` counts days since 1970.
 * Videos without a wall time form a last group, whose `day` is null.
 */
export function computeDayGroups(videos, events) {
  const eventsByVideo = Map.groupBy(events, (event) => event.video);
  const datedSegments = splitVideosAtMidnight(videos.filter((video) => video.wallStart !== null));
  const groups = [...Map.groupBy(datedSegments, (segment) => segment.day)]
    .map(([day, segments]) => ({
      day,
      segments,
      markers: computeMarkers(segments, eventsByVideo).sort(compareAxisStart),
    }))
    .sort((a, b) => b.day - a.day);
  const segments = concatenateVideosByCamera(videos.filter((video) => video.wallStart === null));
  if (segments.length)
    groups.push({ day: null, segments, markers: computeMarkers(segments, eventsByVideo) });
  return groups;
}

/** Return the videos' segments in time order. Each lies within one `day`. */
function splitVideosAtMidnight(videos) {
  const segments = [];
  for (const video of videos) {
    for (const [start, end] of getContiguousSpans(video)) {
      const wallEnd = toWallTime(video, end);
      let axisStart = toWallTime(video, start);
      while (axisStart < wallEnd) {
        const day = Math.floor(axisStart / SECONDS_PER_DAY);
        const axisEnd = Math.min(wallEnd, (day + 1) * SECONDS_PER_DAY);
        const videoStart = fromWallTime(video, axisStart);
        segments.push({ video, day, videoStart, axisStart, axisEnd });
        axisStart = axisEnd;
      }
    }
  }
  return segments.sort(compareAxisStart);
}

/** Return segments that put each camera's videos end to end, in the order of their names. */
function concatenateVideosByCamera(videos) {
  const sortedVideos = videos.toSorted(
    (a, b) => compareNatural(a.camera, b.camera) || compareNatural(a.name, b.name),
  );
  const axisEndByCamera = new Map();
  const segments = [];
  for (const video of sortedVideos) {
    for (const [start, end] of getContiguousSpans(video)) {
      const axisStart = axisEndByCamera.get(video.camera) ?? 0;
      const axisEnd = axisStart + end - start;
      axisEndByCamera.set(video.camera, axisEnd);
      segments.push({ video, videoStart: start, axisStart, axisEnd });
    }
  }
  return segments;
}

/** Return a marker for each event that starts in one of `segments`, or after its video's end. */
function computeMarkers(segments, eventsByVideo) {
  return segments.flatMap(({ video, videoStart, axisStart, axisEnd }) => {
    const videoEnd = videoStart + (axisEnd - axisStart) / video.clockRate;
    const isLastSegment = videoEnd > video.end - TIME_TOLERANCE_SECONDS;
    const startsInSegment = (event) => {
      const time = event.start + TIME_TOLERANCE_SECONDS;
      return videoStart <= time && (time < videoEnd || isLastSegment);
    };
    const toAxis = (time) => axisStart + (time - videoStart) * video.clockRate;
    return (eventsByVideo.get(video) ?? [])
      .filter(startsInSegment)
      .sort((a, b) => a.start - b.start)
      .map((event) => ({
        event,
        axisStart: Math.min(toAxis(event.start), axisEnd),
        // An event can continue in the next part of the recording.
        axisEnd: video.next ? toAxis(event.end) : Math.min(toAxis(event.end), axisEnd),
      }));
  });
}
