// Predicates that apply the URL's filters to events and videos.

import {
  formatScore,
  getActiveLists,
  getEventStatus,
  hasScore,
  isNewEvent,
  model,
} from "report/model.js";
import { normalizeForSearch } from "report/text.js";
import { parseIsoDate, SECONDS_PER_DAY } from "report/time-format.js";
import { urlState } from "report/url-state.js";
import { toWallTime } from "report/video-time.js";

export const EMPTY_FILTERS = {
  status: "",
  label: "",
  object: "",
  camera: "",
  firstDate: "",
  lastDate: "",
  videoName: "",
  minScore: "",
};

/** The events that stay in the list of new ones while they are watched, until a filter changes. */
export const retainedNewIds = new Set();

export function hasActiveFilter() {
  return Object.keys(EMPTY_FILTERS).some((key) => urlState[key]);
}

/** Return the event's label, its annotated classes and its verdict's label. */
export function getEventLabels(event) {
  return [event.label, ...event.classes, event.verdict?.label].filter(Boolean);
}

export function matchesLabelFilter(event) {
  return !urlState.label || getEventLabels(event).includes(urlState.label);
}

function matchesObjectFilter(event) {
  return !urlState.object || event.objects.includes(urlState.object);
}

function matchesCameraFilter(video) {
  return !urlState.camera || video.camera === urlState.camera;
}

function matchesNameFilter(name) {
  const { videoName } = urlState;
  return !videoName || normalizeForSearch(name).includes(normalizeForSearch(videoName));
}

/** Return the date filter as wall times [start, end). A side without a valid date is infinite. */
export function getDateBounds(firstDate = urlState.firstDate) {
  const end = (parseIsoDate(urlState.lastDate) ?? Infinity) + SECONDS_PER_DAY;
  return [parseIsoDate(firstDate) ?? -Infinity, end];
}

/** Return whether `wallTime` is in the date range. An unknown time is in no range. */
function matchesDateFilter(wallTime) {
  const [start, end] = getDateBounds();
  if (wallTime === null) return start === -Infinity && end === Infinity;
  return start <= wallTime && wallTime < end;
}

/** Return whether wall times overlap the date range, or else the app's default range. */
export function overlapsDisplayedDates(wallStart, wallEnd) {
  const [start, end] = getDateBounds(urlState.firstDate || model.defaultFirstDate);
  return wallStart < end && wallEnd > start;
}

function isVideoInDateRange(video) {
  if (video.wallStart === null) return matchesDateFilter(null);
  return overlapsDisplayedDates(video.wallStart, toWallTime(video, video.end));
}

/**
 * Return the videos that match the filters. The page knows a video of several files by the names of
 * its first and its last, and by those of the already filtered `events`.
 */
export function getFilteredVideos(events) {
  const videosWithEvents = new Set(events.map((event) => event.video));
  return [...model.videos.values()].filter(
    (video) =>
      videosWithEvents.has(video) ||
      (matchesCameraFilter(video) &&
        isVideoInDateRange(video) &&
        (matchesNameFilter(video.name) || matchesNameFilter(video.lastFileName ?? ""))),
  );
}

/** Compare the score as it is displayed, so that the slider never hides the value that it shows. */
export function matchesScoreFilter(score) {
  return urlState.minScore === "" || Number(formatScore(score)) >= Number(urlState.minScore);
}

export function matchesFiltersExceptStatus(event) {
  return (
    !event.isUnlisted &&
    matchesLabelFilter(event) &&
    matchesObjectFilter(event) &&
    (!hasScore(event) || matchesScoreFilter(event.score)) &&
    matchesCameraFilter(event.video) &&
    matchesDateFilter(event.wallTime) &&
    matchesNameFilter(event.inFile.video)
  );
}

export function matchesAllFilters(event) {
  if (!matchesFiltersExceptStatus(event)) return false;
  if (urlState.status === "new") return isNewEvent(event) || retainedNewIds.has(event.id);
  return !urlState.status || getEventStatus(event) === urlState.status;
}

export function getFilteredLists() {
  const { events, misses, nearMisses } = getActiveLists();
  return {
    events: events.filter(matchesAllFilters),
    misses: misses.filter(matchesAllFilters),
    nearMisses: nearMisses.filter(matchesAllFilters),
  };
}

/** Return the query that the label filter selects, or else all of the video's queries. */
export function getVisibleQueries(video) {
  return Object.hasOwn(video.curves, urlState.label) ? [urlState.label] : Object.keys(video.curves);
}
