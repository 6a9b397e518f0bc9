// Marking an interval of video as an incident, and choosing what the verdict form is about.
// A position is {video, seconds, description}, in the time of the file `video`.

import { getElement } from "report/dom.js";
import { findFile, toPreciseWallTime } from "report/files.js";
import { player } from "report/player.js";
import { subscribe, Topic } from "report/pubsub.js";
import { selection } from "report/selection.js";
import {
  formatDuration,
  formatInterval,
  formatPreciseTimecode,
  formatTimeOfDay,
} from "report/time-format.js";
import { getParts } from "report/video-time.js";
import { openEvent } from "report/viewer.js";
import { listLoadedEvents } from "server/verdict-cache.js";
import { moveDrafts, restoreAsDrafts } from "server/verdict-drafts.js";
import { saveIncident } from "server/verdict-requests.js";
import { PersistentMap } from "server/verdict-storage.js";

// Without a start, Real marks this much on each side of the current frame.
const MOMENT_RADIUS_SECONDS = 2;
const MAX_INTERVAL_DIFFERENCE_SECONDS = 0.5;

/** The form's target while no event is selected, or while an interval is being marked. */
export const NEW_INCIDENT = Object.freeze({ id: "new incident", details: {} });

// A {start, end, selectionKey} by camera. `end` is set only if saving has failed.
const marks = new PersistentMap("mark");
// The {incident, selectionKey, videoName} that was just saved, until the review lists its event.
let savedIncident = null;

function getMarkKey() {
  return selection.video?.camera ?? "";
}

function getMark() {
  return selection.video ? marks.get(getMarkKey()) : undefined;
}

function getSelectionKey() {
  return selection.event?.id ?? "";
}

/** Return what the label, the note and Real apply to, or null if no video is open. */
export function getFormTarget() {
  if (!selection.video) return null;
  if (getMark()?.selectionKey === getSelectionKey()) return NEW_INCIDENT;
  const isInSameVideo = savedIncident?.videoName === selection.video.name;
  if (isInSameVideo && savedIncident.selectionKey === getSelectionKey())
    return savedIncident.incident;
  return selection.event ?? NEW_INCIDENT;
}

function getPosition(offsetSeconds = 0) {
  const { video } = selection;
  const time = Math.min(Math.max(player.time + offsetSeconds, video.start), video.end);
  const parts = getParts(video);
  // A part is named after its first file, so it can stand in for files that are not loaded.
  const file = findFile(video, time) ?? parts.findLast(({ start }) => start <= time) ?? parts[0];
  const seconds = Math.max(time - file.start, 0);
  const description =
    video.wallStart === null
      ? `${formatPreciseTimecode(seconds)} in ${file.name}`
      : formatTimeOfDay(toPreciseWallTime(video, time));
  return { video: file.name, seconds, description };
}

export function hasMark() {
  return Boolean(getMark());
}

export function markStart() {
  marks.set(getMarkKey(), { start: getPosition(), selectionKey: getSelectionKey() });
}

export function cancelMark() {
  marks.delete(getMarkKey());
}

/** Save the interval from the marked start to the current frame. */
export function markEndAndSave() {
  const mark = { ...getMark(), end: getPosition(), selectionKey: getSelectionKey() };
  marks.set(getMarkKey(), mark);
  return saveMark(mark);
}

/** Save the marked interval, or if there is none, the moment around the current frame. */
export function saveNewIncident() {
  const mark = getMark();
  if (mark) return mark.end ? saveMark(mark) : markEndAndSave();
  const start = getPosition(-MOMENT_RADIUS_SECONDS);
  return saveMark({ start, end: getPosition(MOMENT_RADIUS_SECONDS) });
}

async function saveMark({ start, end }) {
  const [markKey, selectionKey, wasMarked] = [getMarkKey(), getSelectionKey(), hasMark()];
  const videoName = selection.video.name;
  const interval = {
    video: start.video,
    start: start.seconds,
    endVideo: end.video,
    end: end.seconds,
  };
  const incident = await saveIncident(interval, NEW_INCIDENT, (texts) => {
    savedIncident = null;
    restoreAsDrafts(NEW_INCIDENT, texts);
    // The start is restored, so that a wrong end can be corrected.
    if (wasMarked) marks.set(markKey, { start, selectionKey: getSelectionKey() });
  });
  marks.delete(markKey);
  moveDrafts(NEW_INCIDENT, incident);
  savedIncident = { incident, selectionKey, videoName };
}

/** Replace the saved incident with its event, if the review lists that. */
function openIncidentEvent() {
  const incident = savedIncident?.incident;
  const event =
    incident && listLoadedEvents().find(({ verdict }) => verdict?.rowKey === incident.id);
  if (!event) return;
  const isStillTarget = getFormTarget() === incident;
  savedIncident = null;
  moveDrafts(incident, event);
  if (isStillTarget) openEvent(event, { isAutomatic: true });
}

function describeMarkedInterval(target) {
  const { start, end } = getMark() ?? {};
  if (end) return `${start.description} to ${end.description} is not saved yet. Real saves it.`;
  if (start) return `The incident starts at ${start.description}. Play or seek, then mark its end.`;
  const { verdict, inFile } = target;
  if (!verdict) return "";
  const duration = verdict.end - verdict.start;
  const isWider = duration - (inFile.end - inFile.start) > MAX_INTERVAL_DIFFERENCE_SECONDS;
  if (!isWider) return "";
  const interval = `${formatInterval(verdict)} in ${verdict.video}`;
  return `This verdict covers ${formatDuration(duration)}: ${interval}.`;
}

export function renderMarkControls(target) {
  getElement("mark-start").setAttribute("aria-pressed", hasMark());
  getElement("mark-end").disabled = !hasMark();
  getElement("cancel-mark").hidden = !hasMark();
  const status = getElement("incident-status");
  const text = describeMarkedInterval(target);
  if (status.textContent !== text) status.textContent = text;
  status.hidden = !text;
}

// The timeout lets the page render the new data first.
subscribe(Topic.DATA_LOADED, () => setTimeout(openIncidentEvent));
