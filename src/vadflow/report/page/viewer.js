// The pane around the player: the selected event's details and box, and Next and Previous.

import { createElement, getElement, preserveFocus, replaceChangedChildren } from "report/dom.js";
import { findFile, toPreciseWallTime } from "report/files.js";
import { matchesAllFilters } from "report/filters.js";
import { clamp } from "report/math.js";
import {
  formatScore,
  getActiveLists,
  getAllEvents,
  getEventTitle,
  getPlaybackVideo,
  hasDuration,
  hasScore,
  model,
  PARTIAL_VIDEO_WARNING,
} from "report/model.js";
import { createBoxOverlay, createStatusBadge } from "report/overlays.js";
import { player } from "report/player.js";
import { publish, subscribe, Topic } from "report/pubsub.js";
import { createScorePlot } from "report/score-plot.js";
import { getAdjacentEvent, isSelected, selection } from "report/selection.js";
import { capitalize, formatInteger, formatPercent, joinWithDots } from "report/text.js";
import {
  formatInterval,
  formatLongDate,
  formatPreciseTimecode,
  formatTimeOfDay,
} from "report/time-format.js";
import { isViewerOverlayOpen, openViewerOverlay } from "report/url-state.js";
import { getParts, getPlaybackStart, toRecordedTime } from "report/video-time.js";

// A box is accurate only at the event's peak, so it is visible for this long before and after it.
const BOX_VISIBLE_SECONDS = 0.75;
const MIN_SWIPE_PIXELS = 60;
const MAX_TAP_PIXELS = 10;
const DETAIL_LABELS = { raised_by: "Raised by", closest: "Looks like", expected: "Expected" };
const POSITION_PREFIXES = { misses: "miss", nearMisses: "other moment" };

// A {peak, element} for each box in the selected video.
let boxOverlays = [];
// The name of the file at the playhead, as the details list has it.
let displayedFileName = null;

/** Select and play `event`. With `isAutomatic`, it stays paused and the list stays in view. */
export function openEvent(event, { isAutomatic = false, scrollToCard = !isAutomatic } = {}) {
  if (!isAutomatic) openViewerOverlay();
  restoreSelection({ event, isPaused: isAutomatic });
  highlightSelectedEvent({ scrollToCard });
  if (!isAutomatic) publish(Topic.SELECTED_BY_USER);
}

/** Play `video` from the video time `time`, with no event selected. */
export function openVideoAt(video, time) {
  openViewerOverlay();
  restoreSelection({ video, time, isPaused: false });
  publish(Topic.SELECTED_BY_USER);
}

/** Select and load an `event`, or else a `video`. An event's `time` defaults to its lead-in. */
export function restoreSelection({ event = null, video, time, isPaused = true }) {
  selection.event = event;
  selection.video = event ? getPlaybackVideo(event) : video;
  renderViewer();
  time ??= getPlaybackStart(event, selection.video);
  player.open(selection.video, time, { event, isPaused });
  highlightSelectedEvent({ scrollToCard: false });
}

/** Open the next (`step` 1) or previous (`step` -1) event, if there is one. */
export function openAdjacentEvent(step) {
  const event = getAdjacentEvent(step);
  if (event) openEvent(event);
}

/**
 * Highlight the selected event's card and markers. `scrollToCard` may extend a paginated list, and
 * moves the focus to the card unless it is in a control outside the list.
 */
export function highlightSelectedEvent({ scrollToCard }) {
  if (scrollToCard && !findSelectedItem() && selection.orderedEvents.some(isSelected)) {
    selection.isRevealing = true;
    publish(Topic.RENDER_REQUESTED);
    selection.isRevealing = false;
  }
  for (const element of document.querySelectorAll("[data-id]")) {
    element.classList.toggle("selected", element.dataset.id === selection.event?.id);
  }
  if (!scrollToCard || isViewerOverlayOpen()) return;
  findSelectedItem()?.scrollIntoView({ block: "nearest" });
  if (document.activeElement.matches("body, #list *, #viewer")) focusSelectedItem();
}

/** Focus the selected event's card or, in the Videos view, its video. */
export function focusSelectedItem() {
  const item = findSelectedItem();
  (item?.querySelector(".video-name") ?? item)?.focus({ preventScroll: true });
}

function findSelectedItem() {
  if (!selection.event) return null;
  const hasId = `[data-id="${CSS.escape(selection.event.id)}"]`;
  return document.querySelector(`.card${hasId}, .video-panel:has(${hasId})`);
}

export function renderViewer() {
  const { video, event } = selection;
  renderEventNavigation();
  getElement("viewer").classList.toggle("idle", !video);
  if (!video) return;

  displayedFileName = null;
  const visibleEvents = getVisibleEvents(video);
  renderNotice(event);
  preserveFocus(() => renderScrubber(video, visibleEvents));
  renderBoxes(visibleEvents);
  renderTime(player.time);
  publish(Topic.VIEWER_RENDERED);
}

/** Explain why the event is not the one that a link named, or why it is not in the list. */
function renderNotice(event) {
  const mergedId = model.mergedEventIds.get(event?.id);
  const sentences = [
    mergedId && `The linked event ${mergedId} was merged into this one.`,
    event?.isUnlisted &&
      "This event is not listed: it was dismissed with a similar one, lies in an ignored area, or " +
        "no longer passes the threshold.",
  ].filter(Boolean);
  const notice = getElement("event-notice");
  notice.hidden = !sentences.length;
  replaceChangedChildren(notice, [sentences.join(" ")]);
}

/** Update `selection.index`, the position text ("3 of 80") and the Next and Previous buttons. */
function renderEventNavigation() {
  const { event, orderedEvents } = selection;
  const index = orderedEvents.findIndex(isSelected);
  let positionText = "";
  if (index >= 0) {
    selection.index = index;
    const list = orderedEvents.filter(({ listName }) => listName === event.listName);
    const position = `${formatInteger(list.findIndex(isSelected) + 1)} of ${formatInteger(list.length)}`;
    positionText = `${POSITION_PREFIXES[event.listName] ?? ""} ${position}`;
  } else {
    selection.index = Math.min(selection.index, orderedEvents.length);
  }
  getElement("event-position").textContent = positionText;
  getElement("previous").disabled = !getAdjacentEvent(-1);
  getElement("next").disabled = !getAdjacentEvent(1);
}

/** Return the texts of the details list by label. `event` may be null, and a text may be empty. */
function getDetails(video, event, file) {
  const details = {
    Why: event && event.reason !== getEventTitle(event) ? event.reason : "",
    Annotated: event ? event.classes.join(", ") : video.label,
  };
  for (const [key, text] of Object.entries(event?.details ?? {}))
    details[DETAIL_LABELS[key] ?? capitalize(key)] = text;
  if (video.wallStart !== null) {
    const wallTime = event?.wallTime ?? toPreciseWallTime(video, file?.start ?? video.start);
    details.When = `${formatLongDate(wallTime)}, ${formatTimeOfDay(wallTime)}${video.zoneSuffix}`;
  }
  details.Camera = video.camera;
  details.Video = joinWithDots(
    event?.inFile.video ?? (file ?? video).name,
    event && hasDuration(event) && formatInterval(event.inFile),
    (event ?? video).isPartial && PARTIAL_VIDEO_WARNING,
  );
  if (event && hasScore(event)) details.Score = formatScore(event.score);
  if (event && file && file.name !== event.inFile.video) details.Playing = file.name;
  return details;
}

function renderTitleAndDetails(video, event, file) {
  const title = event
    ? [capitalize(getEventTitle(event)), createStatusBadge(event) ?? ""]
    : [(file ?? video).name];
  replaceChangedChildren(getElement("viewer-title"), title);
  const elements = Object.entries(getDetails(video, event, file))
    .filter(([, text]) => text)
    .flatMap(([label, text]) => [createElement("dt", "", label), createElement("dd", "", text)]);
  replaceChangedChildren(getElement("event-details"), elements);
}

/** Return the video's events and misses that match the filters, and the selected event. */
function getVisibleEvents(video) {
  const overlapsVideo = (event) =>
    getParts(video).some(({ name }) => name === event.video.name) ||
    (video.recording &&
      video.recording === event.video.recording &&
      event.start < video.end &&
      event.end > video.start);
  return getAllEvents(getActiveLists())
    .filter(overlapsVideo)
    .filter(
      (event) => isSelected(event) || (event.listName !== "nearMisses" && matchesAllFilters(event)),
    );
}

function renderScrubber(video, events) {
  const plot = createScorePlot("scrubber", video, events, (time) => player.seek(time));
  const plotArea = plot.firstChild;
  plotArea.append(createElement("span", "playhead"));
  // Dragging seeks only in a playable file, because each seek in another would start a transcode.
  plotArea.onpointermove = (pointerEvent) => {
    if (pointerEvent.buttons && video.isPlayable) plotArea.onclick(pointerEvent);
  };
  getElement("scrubber").replaceChildren(plot);
}

function renderBoxes(events) {
  boxOverlays = events
    .filter(({ box }) => box)
    .map(({ peak, box }) => ({ peak, element: createBoxOverlay(box) }));
  getElement("boxes").replaceChildren(...boxOverlays.map(({ element }) => element));
}

/** Update the time display, the playhead and the boxes' visibility for the video time `time`. */
function renderTime(time) {
  const { video, event } = selection;
  selection.time = time;
  if (!event) renderEventNavigation();
  const file = findFile(video, time);
  if (displayedFileName !== (file?.name ?? "")) renderTitleAndDetails(video, event, file);
  displayedFileName = file?.name ?? "";
  if (video.wallStart === null) {
    getElement("primary-time").textContent = formatPreciseTimecode(time);
    getElement("secondary-time").textContent = `of ${formatPreciseTimecode(video.end)}`;
  } else {
    getElement("primary-time").textContent = formatTimeOfDay(toPreciseWallTime(video, time));
    getElement("secondary-time").textContent = file
      ? `${formatPreciseTimecode(Math.max(time - file.start, 0))} in the video`
      : "";
  }
  const progress = clamp(toRecordedTime(video, time) / video.duration, 0, 1);
  getElement("scrubber").querySelector(".playhead").style.left = formatPercent(progress);
  for (const { peak, element } of boxOverlays)
    element.hidden = Math.abs(time - peak) > BOX_VISIBLE_SECONDS;
}

/** A horizontal swipe opens the adjacent event, and a tap toggles playback. */
function handleGesture(downEvent, upEvent) {
  const deltaX = upEvent.clientX - downEvent.clientX;
  const deltaY = upEvent.clientY - downEvent.clientY;
  if (Math.abs(deltaX) > Math.max(MIN_SWIPE_PIXELS, 2 * Math.abs(deltaY)))
    openAdjacentEvent(deltaX < 0 ? 1 : -1);
  else if (Math.hypot(deltaX, deltaY) < MAX_TAP_PIXELS && downEvent.button === 0)
    player.togglePlayback();
}

subscribe(Topic.TIME_UPDATED, (time) => {
  // The player can report once more after a search has cleared the selection.
  if (selection.video) renderTime(time);
});
subscribe(Topic.VIDEO_ENDED, () => {
  const { video, event } = selection;
  if (video?.next && !event) openVideoAt(video.next, video.next.start);
});
getElement("previous").onclick = () => openAdjacentEvent(-1);
getElement("next").onclick = () => openAdjacentEvent(1);
getElement("close").onclick = () => history.back();

const surface = getElement("player-surface");
surface.onpointerdown = (downEvent) => {
  surface.onpointerup = (upEvent) => {
    surface.onpointerup = null;
    handleGesture(downEvent, upEvent);
  };
};
