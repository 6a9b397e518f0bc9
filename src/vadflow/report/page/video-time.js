// Arithmetic on a video's timestamps, in seconds.
// A video time counts from the start of the recording, of which a video may be a later part. It
// includes the gaps, where the timestamps jump ahead. A recorded time counts from `video.start`,
// and excludes them.

export const TIME_TOLERANCE_SECONDS = 0.002;
const START_LEAD_SECONDS = 1;
const PEAK_LEAD_SECONDS = 5;
const MAX_START_TO_PEAK_SECONDS = 10;

/** Return the videos that `joinVideos` has made `video` of, or else `video` itself. */
export function getParts(video) {
  return video.parts ?? [video];
}

/** Return the wall time at the video time `time`, or null if it is unknown. */
export function toWallTime(video, time) {
  const parts = getParts(video);
  const { wallStart, start, clockRate } = parts.findLast((part) => part.start <= time) ?? parts[0];
  return wallStart === null ? null : wallStart + (time - start) * clockRate;
}

/** Return the video time at `wallTime`. The video must have a wall time. */
export function fromWallTime(video, wallTime) {
  const parts = getParts(video);
  const part = parts.findLast(({ wallStart }) => wallStart <= wallTime) ?? parts[0];
  return part.start + (wallTime - part.wallStart) / part.clockRate;
}

export function toRecordedTime(video, videoTime) {
  let recordedTime = videoTime - video.start;
  for (const [start, end] of video.gaps)
    recordedTime -= Math.max(Math.min(videoTime, end) - start, 0);
  return recordedTime;
}

export function toVideoTime(video, recordedTime) {
  let videoTime = video.start + recordedTime;
  for (const [start, end] of video.gaps) {
    if (videoTime >= start) videoTime = videoTime + end - start;
  }
  return videoTime;
}

/** Return the end of the gap that contains `time`, or `time` itself if it is in no gap. */
export function skipGap(video, time) {
  const gap = video.gaps.find(
    ([start, end]) => start - TIME_TOLERANCE_SECONDS <= time && time < end,
  );
  return gap ? gap[1] : time;
}

/** Return the [start, end] intervals between the video's gaps. */
export function getContiguousSpans(video) {
  const edges = [video.start, ...video.gaps.flat(), video.end];
  const spans = [];
  for (let index = 0; index < edges.length; index += 2)
    spans.push([edges[index], edges[index + 1]]);
  return spans;
}

/** Return the last contiguous span that starts at or before `time`. */
export function findContiguousSpan(video, time) {
  return getContiguousSpans(video).findLast(([start]) => start <= time + TIME_TOLERANCE_SECONDS);
}

/**
 * Return where an event plays from in `video`: just before its start, or before its peak if that is
 * late. An event after the end, such as a camera going offline, plays the last seconds.
 */
export function getPlaybackStart(event, video) {
  const isPeakLate = event.peak - event.start > MAX_START_TO_PEAK_SECONDS;
  let time = isPeakLate ? event.peak - PEAK_LEAD_SECONDS : event.start - START_LEAD_SECONDS;
  if (Math.max(time, event.start) > video.end - TIME_TOLERANCE_SECONDS)
    time = video.end - PEAK_LEAD_SECONDS;
  const [spanStart] = findContiguousSpan(video, event.start) ?? [video.start];
  return Math.max(time, spanStart);
}
