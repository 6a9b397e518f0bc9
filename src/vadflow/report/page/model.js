// The videos and events that report/page_data.py serializes, with derived properties.
// A video is one file, or up to an hour of a recording's consecutive files.

import { loadFiles } from "report/files.js";
import { findMax, findMin } from "report/math.js";
import { parseWallTime } from "report/time-format.js";
import { toWallTime } from "report/video-time.js";

const DEFAULT_ASPECT_RATIO = 1.6;
// Scores that span less than this are displayed with a third decimal.
const NARROW_SCORE_RANGE = 0.1;
const PLAYBACK_MARGIN_SECONDS = 3;
const MAX_STATE_CHANGE_SECONDS = 1.01;
const MAX_JOIN_ERROR_SECONDS = 0.05;
// Pauses between files make the recorder's clock drift. A larger difference is a clock change.
const MAX_CLOCK_DRIFT = 0.75;

export const PARTIAL_VIDEO_WARNING = "damaged, read in part";

export const model = {
  /** The videos by name. */
  videos: new Map(),
  /** The scan's event lists, as `loadEventLists` returns them. It is null until data is loaded. */
  scanLists: null,
  /** A search's event lists and serialized `videos`, displayed instead of `scanLists`, or null. */
  searchLists: null,
  /** The [min, max] of all videos' scores and thresholds, by query. */
  scoreRanges: new Map(),
  /** Whether the page is the review app, in which events can be given verdicts. */
  supportsVerdicts: false,
  /** The cameras, including those that have no video in the loaded dates. */
  cameras: [],
  /** The first date that the app loaded if it chose to omit earlier ones, else "". */
  defaultFirstDate: "",
  /** The id of the event that the server found for the page's link, or "". */
  linkedEventId: "",
  /** The id in a link, by the id of the event that it was merged into. */
  mergedEventIds: new Map(),
};

// An update leaves most serialized videos unchanged. Their objects keep the files that were loaded.
const videosByData = new WeakMap();

/** Load the page's JSON data. With `hasSameEvents`, the event objects are kept. */
export function loadModel(data, hasSameEvents) {
  model.videos = new Map();
  addVideos([...data.videos, ...(model.searchLists?.videos ?? [])]);
  model.scoreRanges = computeScoreRanges(data.videos);
  model.defaultFirstDate = data.defaultFirstDate ?? "";
  model.linkedEventId = data.linkedEventId ?? "";
  if (!hasSameEvents) model.scanLists = loadEventLists(data);
  for (const event of [model.scanLists, model.searchLists].filter(Boolean).flatMap(getAllEvents))
    event.video = model.videos.get(event.video.name) ?? event.video;
  const cameras = data.cameras ?? model.videos.values().map((video) => video.camera);
  model.cameras = [...new Set(cameras)].filter(Boolean);
}

/** Add the videos that the model lacks, and link each video to its neighbors in its recording. */
export function addVideos(videos) {
  for (const data of videos) {
    if (model.videos.has(data.name)) continue;
    if (!videosByData.has(data)) videosByData.set(data, loadVideo(data));
    const unlinked = { previous: undefined, next: undefined, clips: [...(data.clips ?? [])] };
    model.videos.set(data.name, Object.assign(videosByData.get(data), unlinked));
  }
  const recordings = Map.groupBy(model.videos.values(), (video) => video.recording ?? video);
  for (const parts of recordings.values()) {
    parts.sort((a, b) => a.start - b.start);
    for (const [index, part] of parts.entries()) {
      const next = parts[index + 1];
      if (!next || Math.abs(next.start - part.end) > MAX_JOIN_ERROR_SECONDS) continue;
      part.next = next;
      next.previous = part;
    }
  }
}

function loadVideo(data) {
  const video = { start: 0, annotatedSpans: [], camera: "", fileCount: 1, ...data };
  const { name, start, isPlayable, originalUrl, version } = video;
  const { wallTime: wallStart, zoneSuffix } = parseWallTime(video.startTime);
  const gaps = (video.gaps ?? []).map((gap) => gap.map((time) => start + time));
  const end = gaps.reduce((total, gap) => total + gap[1] - gap[0], start + video.duration);
  const clockRate = video.clockSeconds / (end - start);
  return Object.assign(video, {
    gaps,
    end,
    wallStart,
    zoneSuffix,
    clockRate: Math.abs(clockRate - 1) < MAX_CLOCK_DRIFT ? clockRate : 1,
    aspectRatio: video.width ? video.width / video.height : DEFAULT_ASPECT_RATIO,
    files:
      video.fileCount === 1
        ? [{ name, start, end, wallStart, isPlayable, originalUrl, version }]
        : video.files && loadFiles(video.files),
  });
}

/** Return the video in which `event` plays: its own, joined to the neighbors that it reaches. */
export function getPlaybackVideo({ video, start, end }) {
  const parts = [video];
  while (parts[0].previous && start - PLAYBACK_MARGIN_SECONDS < parts[0].start)
    parts.unshift(parts[0].previous);
  while (parts.at(-1).next && end + PLAYBACK_MARGIN_SECONDS > parts.at(-1).end)
    parts.push(parts.at(-1).next);
  return parts.length > 1 ? joinVideos(parts) : video;
}

function joinVideos(parts) {
  return {
    ...parts[0],
    parts,
    end: parts.at(-1).end,
    next: parts.at(-1).next,
    duration: parts.reduce((total, part) => total + part.duration, 0),
    gaps: parts.flatMap((part) => part.gaps),
    clips: parts.flatMap((part) => part.clips),
    isPlayable: parts.every((part) => part.isPlayable),
  };
}

function computeScoreRanges(videos) {
  const ranges = new Map();
  for (const video of videos) {
    for (const [query, { minScore, maxScore, threshold }] of Object.entries(video.curves)) {
      const [min, max] = ranges.get(query) ?? [minScore, maxScore];
      ranges.set(query, [Math.min(min, minScore), Math.max(max, maxScore, threshold ?? maxScore)]);
    }
  }
  return ranges;
}

/** Return {events, misses, nearMisses, scoreDecimals}. Each event's `video` becomes an object. */
export function loadEventLists(data) {
  const loadList = (listName) =>
    (data[listName] ?? [])
      .filter((event) => model.videos.has(event.part ?? event.video))
      .map((event, index) => loadEvent(event, listName, index));
  const lists = {
    events: loadList("events"),
    misses: loadList("misses"),
    nearMisses: loadList("nearMisses"),
  };
  const scores = getAllEvents(lists)
    .filter(hasScore)
    .map((event) => event.score);
  const isRangeNarrow = scores.length > 1 && findMax(scores) - findMin(scores) < NARROW_SCORE_RANGE;
  return { ...lists, scoreDecimals: isRangeNarrow ? 3 : 2 };
}

/**
 * Return the event in video times. `inFile` has the name of the file in which it starts, and its
 * times in that file, by which the server and the user know it.
 * Its camera and wall time are copied to its video, if that has none.
 */
function loadEvent(data, listName, index) {
  const video = model.videos.get(data.part ?? data.video);
  const { fileStart = 0, start, end, peak } = data;
  const { wallTime, zoneSuffix } = parseWallTime(data.time);
  video.camera ||= data.camera ?? "";
  if (video.wallStart === null && wallTime !== null) {
    video.wallStart = wallTime - (fileStart + start - video.start);
    video.zoneSuffix = zoneSuffix;
  }
  return {
    details: {},
    classes: [],
    objects: [],
    ...data,
    video,
    fileStart,
    start: fileStart + start,
    end: fileStart + end,
    peak: fileStart + peak,
    inFile: { video: data.video, start, end, peak },
    wallTime: wallTime ?? toWallTime(video, fileStart + start),
    listName,
    rank: listName === "events" ? index + 1 : null,
  };
}

export function getActiveLists() {
  return model.searchLists ?? model.scanLists;
}

export function getAllEvents({ events, misses, nearMisses }) {
  return [...events, ...misses, ...nearMisses];
}

export function findEventById(id) {
  return getAllEvents(getActiveLists()).find((event) => event.id === id);
}

/** Return false for the events of cameras' states and of rules, whose scores are only nominal. */
export function hasScore(event) {
  return !event.isStatus && !event.isRule;
}

/** Return whether the event has neither been seen, on any device, nor been given a verdict. */
export function isNewEvent(event) {
  return Boolean(event.isUnseen) && !event.verdict;
}

export function formatScore(score) {
  return score.toFixed(getActiveLists().scoreDecimals);
}

/** Return "real" or "false" for a verdict, else the outcome, else "open" (to review) or "". */
export function getEventStatus(event) {
  if (event.verdict) return event.verdict.isTruePositive ? "real" : "false";
  return event.outcome ?? (model.supportsVerdicts ? "open" : "");
}

/** Return false for a change of state such as going offline, whose interval is only nominal. */
export function hasDuration({ isStatus, start, end }) {
  return !isStatus || end - start > MAX_STATE_CHANGE_SECONDS;
}

/** Return the verdict's label, else the event's label. The reason replaces a generic "anomaly". */
export function getEventTitle(event) {
  if (event.verdict?.label) return event.verdict.label;
  return event.label === "anomaly" && event.reason ? event.reason : event.label;
}
