// The app's media: original files, segments that are transcoded on demand, and saved event media.

import { getElement } from "report/dom.js";
import { findFile } from "report/files.js";
import { getPlaybackVideo, model } from "report/model.js";
import { subscribe, Topic } from "report/pubsub.js";
import { selection } from "report/selection.js";
import { findContiguousSpan, getPlaybackStart, TIME_TOLERANCE_SECONDS } from "report/video-time.js";
import { buildUrl } from "server/api.js";
import { isConnectionError, probeUrl } from "server/connection.js";
import { fetchMissingFiles } from "server/file-loader.js";
import { getQuantizedScores } from "server/score-loader.js";
import { loadSnapshotLazily } from "server/snapshot-loader.js";

const { segmentSeconds } = JSON.parse(getElement("config").textContent);
const MAX_RECENT_SEGMENTS = 30;
const MIN_REMAINING_SEGMENT_SECONDS = 0.5;
const NOT_FOUND_STATUS = 404;

// The segments that were requested last, newest first. The server still has them cached.
const recentSegments = [];
// The [start, end] of each clip that `watch` saved, in seconds of the event's file, by event id.
let savedClipSpans = {};
let prefetchedEventId = null;

/** Browsers cache media by URL, and recorders reuse names, so the URL has the file's version. */
function buildFileUrl(path, { name, version = "" }, parameters = {}) {
  return buildUrl(path, { video: name, version, ...parameters });
}

/** The saved media of an event are rewritten when it grows, and when a rescan reuses its id. */
function buildSavedMediaUrl({ id, fileVersion }, mediaType) {
  return buildUrl(`events/${id}/${mediaType}`, { version: [fileVersion, ...savedClipSpans[id]] });
}

/** Return a recent segment of `file` that contains `time`, or else one that starts exactly there. */
function getOrCreateSegment(video, file, time) {
  const recentSegment = recentSegments.find(
    ({ fileName, version, fileStart, start, end }) =>
      fileName === file.name &&
      version === file.version &&
      fileStart === file.start &&
      start - TIME_TOLERANCE_SECONDS <= time &&
      time < end - MIN_REMAINING_SEGMENT_SECONDS,
  );
  if (recentSegment) return recentSegment;
  const [, spanEnd] = findContiguousSpan(video, time);
  const offset = Number(Math.max(time - file.start, 0).toFixed(3));
  const start = file.start + offset;
  const segment = {
    fileName: file.name,
    version: file.version,
    fileStart: file.start,
    start,
    end: Math.min(start + segmentSeconds, spanEnd, file.end),
    url: buildFileUrl("segment", file, { start: offset }),
  };
  recentSegments.unshift(segment);
  recentSegments.splice(MAX_RECENT_SEGMENTS);
  return segment;
}

/** @type {import("report/media-provider.js").MediaProvider} */
export const serverMediaProvider = {
  getSources(video, time) {
    const file = findFile(video, time);
    if (!file || !video.hasFile) return [];
    const segment = getOrCreateSegment(video, file, time);
    if (!file.isPlayable) return [segment];
    const { start, end, version } = file;
    return [{ start, end, version, url: buildFileUrl("original", file), isOriginal: true }, segment];
  },

  async getPlaybackError(video, _time, failedUrl) {
    if (!video.hasFile) return "There is no footage of this event.";
    if (!failedUrl) return "There is no footage at this time.";
    try {
      await probeUrl(failedUrl);
      return "This browser cannot play the video.";
    } catch (error) {
      const hasOnlyClips = error.status === NOT_FOUND_STATUS && video.clips.length > 0;
      return hasOnlyClips ? `${error.message} Its events play from saved clips.` : error.message;
    }
  },

  getSnapshotUrl(event) {
    if (savedClipSpans[event.id]) return buildSavedMediaUrl(event, "snapshot");
    if (!event.video.hasFile) return undefined;
    const file = { name: event.inFile.video, version: event.fileVersion };
    return buildFileUrl("snapshot", file, { frame: event.frame });
  },

  fetchMissingFiles,
  probeUrl,
  isConnectionError,
  getQuantizedScores,
  loadSnapshotLazily,
};

function attachSavedClips(data) {
  savedClipSpans = data.savedClipSpans;
  const events = model.scanLists.events.filter(({ id }) => savedClipSpans[id]);
  for (const [video, videoEvents] of Map.groupBy(events, (event) => event.video)) {
    video.clips = videoEvents.map((event) => {
      const [start, end] = savedClipSpans[event.id].map((time) => event.fileStart + time);
      return { start, end, url: buildSavedMediaUrl(event, "clip") };
    });
  }
}

/** Make the server transcode the first segment of the next unreviewed event. */
async function prefetchNextEvent() {
  const event = selection.orderedEvents.slice(selection.index + 1).find(({ verdict }) => !verdict);
  if (!event?.video.hasFile || event.video.isPlayable || event.id === prefetchedEventId) return;
  prefetchedEventId = event.id;
  const video = getPlaybackVideo(event);
  const time = getPlaybackStart(event, video);
  try {
    await fetchMissingFiles(video, time);
    await probeUrl(getOrCreateSegment(video, findFile(video, time), time).url);
  } catch {
    // The player reports a failure when it gets there.
  }
}

subscribe(Topic.DATA_LOADED, attachSavedClips);
subscribe(Topic.PLAYER_READY, prefetchNextEvent);
